import shutil

import pytest
from hypothesis import settings

import leafindex
from leafindex.cli.drawn import draw_collection
from tests.helpers import LEAVES_EACH, LIGHT_PROFILE

pytest_plugins = ["tests.services"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    """Six labelled folders of five drawn leaves, `0.jpg` to `4.jpg`. Do not change it."""
    folder = tmp_path_factory.mktemp("leaves")
    draw_collection(folder, LEAVES_EACH)
    return folder


def _built(folder, leaves, profile):
    with leafindex.open(folder, create=True, profile=profile, device="cpu") as index:
        index.ingest(leaves)
    return folder


@pytest.fixture(scope="session")
def standard_folder(tmp_path_factory, leaves):
    """`leaves` under the default profile. Do not change it."""
    return _built(tmp_path_factory.mktemp("standard"), leaves, "standard")


@pytest.fixture(scope="session")
def standard(standard_folder):
    with leafindex.open(standard_folder, device="cpu") as index:
        yield index


@pytest.fixture(scope="session")
def light_original(tmp_path_factory, leaves):
    return _built(tmp_path_factory.mktemp("light"), leaves, LIGHT_PROFILE)


@pytest.fixture
def light_folder(light_original, tmp_path):
    """This test's own copy of `leaves` under a profile with no networks."""
    return shutil.copytree(light_original, tmp_path / "light.index")


@pytest.fixture
def light(light_folder):
    with leafindex.open(light_folder) as index:
        yield index


@pytest.fixture
def empty(tmp_path):
    with leafindex.open(tmp_path / "empty.index", create=True, profile=LIGHT_PROFILE) as index:
        yield index

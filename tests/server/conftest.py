import shutil
from contextlib import ExitStack

import pytest

import leafindex
from tests.server.serving import serving


@pytest.fixture
def serve(light):
    """Starts a real server on this test's index, with the settings given."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(serving(light, **settings))


@pytest.fixture
def site(serve):
    """A server with no keys."""
    return serve()


@pytest.fixture
def keyed(serve, tmp_path):
    """A server with keys for `reader`, the contributors `ann` and `bob`, and `curator`."""
    return serve(keys=tmp_path / "keys.json")


@pytest.fixture(scope="session")
def unchanging(light_original, tmp_path_factory):
    """One server with no keys, for the tests that write nothing."""
    folder = shutil.copytree(light_original, tmp_path_factory.mktemp("served") / "index")
    with leafindex.open(folder) as index, serving(index) as site:
        yield site

"""However images are divided among shards, the same ones make the shortlist."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import leafindex
from leafindex.coordinator.retriever import SHORTLIST, Retrieval
from leafindex.fit.refit import refit
from tests.cluster.channels import Stripes
from tests.helpers import encoded
from tests.reliability.tiny import create

IMAGES, TOP_STRIPES = 360, 13
FILTERS = [None, {"label": "1"}]  # that label lies wholly in one shard of three


def pixels(number):
    """Many images share a top stripe, so a shortlist ends in the middle of a tie."""
    image = np.random.default_rng(number).integers(0, 256, (16, 16, 3), np.uint8)
    image[0] = np.random.default_rng(number % TOP_STRIPES).integers(0, 256, (16, 3))
    return image


QUERIES = [pixels(number) for number in range(1000, 1003)]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stripes")
    with create(folder / "index", Stripes) as index:
        for night, numbers in enumerate(np.split(np.arange(IMAGES), [250, 340])):  # three runs
            (photos := folder / f"night-{night}").mkdir()
            for number in numbers.tolist():
                (photos / f"{number:03}_{number % 3}.png").write_bytes(
                    encoded(pixels(number), "PNG")
                )
            index.ingest(photos, name_pattern="{}_{label}")
    return folder / "index"


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "index")


@pytest.fixture(params=["2 here", "3 here", "11 here", "2 on Ray"])
def sharding(request):
    count, place = request.param.split(maxsplit=1)
    ray = request.getfixturevalue("ray_address") if place == "on Ray" else None
    return {"shards": int(count), "ray": ray, "deadline": 20}


def gathered(index, depth=SHORTLIST):
    snapshot = index._snapshots.snapshot()
    with_ridge = replace(snapshot.retriever, profile=snapshot.profile.configured({"learn": True}))
    return [
        Retrieval(
            with_ridge, snapshot.catalogue.matching(where), depth, snapshot.candidates
        ).gather(index._queries.image(snapshot, query, None).descriptors(snapshot.profile.channels))
        for query in QUERIES
        for where in FILTERS
    ]


def answers(index):
    return [
        (index.search(query, top=SHORTLIST, where=where), index.identify(query, where=where))
        for query in QUERIES
        for where in FILTERS
    ]


def test_a_shortlist_is_the_nearest_of_all_and_their_ties(folder, sharding):
    with leafindex.open(folder) as whole, leafindex.open(folder, **sharding) as sharded:
        for every, found in zip(gathered(whole, IMAGES), gathered(sharded), strict=True):
            last = np.sort(every.distances)[:, [SHORTLIST - 1]]
            nearest = (every.distances <= last).any(axis=0)
            assert not nearest.all()
            np.testing.assert_array_equal(found.ordinals, every.ordinals[nearest])
            np.testing.assert_array_equal(found.distances, every.distances[:, nearest])
            np.testing.assert_array_equal(
                found.ridge["stripes/bottom"].scores, every.ridge["stripes/bottom"].scores
            )
        assert answers(sharded) == answers(whole)


def test_sketches_miss_the_same_images(folder, sharding, monkeypatch):
    monkeypatch.setattr("leafindex.fit.refit.EXACT_UP_TO", 0)
    monkeypatch.setattr("leafindex.fit.discriminant._IMAGES_PER_CELL", 30)
    with leafindex.open(folder) as whole, leafindex.open(folder, **sharding) as sharded:
        refit(whole._store, 1)
        exact = gathered(whole)
        monkeypatch.setattr("leafindex.coordinator.retriever.EXACT_UP_TO", 0)
        monkeypatch.setattr("leafindex.coordinator.retriever.SKETCHES_READ", IMAGES // 2)
        monkeypatch.setattr("leafindex.coordinator.retriever._RESCORED_PER_HIT", 2)
        lists = [
            [evidence.ordinals.tolist() for evidence in found]
            for found in (exact, gathered(whole), gathered(sharded))
        ]
        assert lists[0] != lists[1] == lists[2]
        assert answers(sharded) == answers(whole)

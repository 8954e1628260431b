"""Shards and extractors run where they were meant to, or not at all."""

import pytest

import leafindex
from leafindex.describe.networks.devices import _has_driver
from tests.helpers import leaf_bytes


@pytest.fixture
def placement(ray_address, monkeypatch):
    from leafindex.distributed import placement  # Ray must not be imported before its cluster is up

    monkeypatch.setenv("LEAFINDEX_SHARD_NODES", "2")
    return placement


def test_shards_never_settle_elsewhere_while_their_nodes_are_missing(
    placement, light_folder, ray_address, monkeypatch
):
    monkeypatch.setattr(placement, "_WAIT_SECONDS", 0)
    with (
        pytest.raises(leafindex.UnavailableError, match="0 of 2 Ray nodes"),
        leafindex.open(light_folder, ray=ray_address) as index,
    ):
        index.search(leaf_bytes())


def test_a_server_waits_for_all_the_shards_nodes(placement, monkeypatch):
    node = {"Alive": True, "Resources": {"leafindex_shards": 1}}
    sightings = [[], [node, node | {"Alive": False}], [node, node]]
    monkeypatch.setattr(placement.ray, "nodes", lambda: sightings.pop(0))
    assert "leafindex_shards" in placement.shard_resources()
    assert not sightings


def test_an_extractor_that_cannot_use_its_gpu_ends_the_ingest(ray_address, leaves, tmp_path):
    if _has_driver():
        pytest.skip("this machine may have a GPU that works")
    options = {"profile": "fast", "device": "auto", "ray": ray_address, "workers": 1}
    with leafindex.open(tmp_path / "index", create=True, **options) as index:
        with pytest.raises(leafindex.ModelError, match="holds a GPU, but torch cannot use it"):
            index.ingest(leaves)
        assert len(index) == 0

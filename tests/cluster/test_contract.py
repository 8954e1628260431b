"""One suite over both blob stores, both bucket stores and both kinds of shard."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import redis

import leafindex
from leafindex.blobs import open_blobs
from leafindex.match.stored import stored_descriptors
from tests.helpers import LIGHT_PROFILE, copy_index, eventually, leaf_bytes


@pytest.fixture(params=["folder", "s3"])
def uri(request, tmp_path):
    return (
        str(tmp_path / "index")
        if request.param == "folder"
        else request.getfixturevalue("s3_prefix")
    )


def test_a_blob_is_created_once_and_read_whole_or_in_part(uri):
    blobs, data = open_blobs(uri), bytes(range(256)) * 1000
    with pytest.raises(FileNotFoundError):
        blobs.read("segments/a")
    with pytest.raises(FileNotFoundError):
        blobs.open("segments/a")
    assert blobs.create("segments/a", data)
    assert not blobs.create("segments/a", b"other")
    assert blobs.read("segments/a") == data
    with blobs.open("segments/a") as file:
        file.seek(-3, 2)
        assert file.read() == data[-3:]
        file.seek(70_000)
        assert file.read(100_000) == data[70_000:170_000]
    assert [(blob.key, blob.size) for blob in blobs.list("segments")] == [("segments/a", len(data))]
    blobs.delete("segments/a")
    blobs.delete("segments/a")
    assert list(blobs.list("segments")) == list(blobs.list("never")) == []


def test_one_of_several_racing_creators_wins(uri):
    blobs = open_blobs(uri)
    with ThreadPoolExecutor(3) as pool:
        for key in (f"commits/{number}" for number in range(8)):
            wins = list(pool.map(blobs.create, itertools.repeat(key), [b"0", b"1", b"2"]))
            assert sum(wins) == 1
            assert int(blobs.read(key)) == wins.index(True)


def test_racing_writers_all_commit(uri):
    leafindex.open(uri, create=True, profile=LIGHT_PROFILE)

    def write(first):
        with leafindex.open(uri) as index:
            return [
                index.add(leaf_bytes(seed=seed), label="oak").id for seed in range(first, first + 6)
            ]

    with ThreadPoolExecutor(2) as pool:
        written = set(itertools.chain(*pool.map(write, [0, 4])))
    index = leafindex.open(uri)
    assert sorted(record.id for record in index.records()) == sorted(written)
    assert (len(written), index.verify()) == (10, [])


@pytest.fixture(params=["memory-process", "redis-process", "memory-ray", "redis-ray"])
def backends(request):
    buckets, shards = request.param.split("-")
    return {
        "redis": request.getfixturevalue("redis_urls") if buckets == "redis" else None,
        "ray": request.getfixturevalue("ray_address") if shards == "ray" else None,
        "shards": 2,
        "deadline": 20,
    }


def test_every_backend_gives_the_embedded_answers_through_every_change(
    uri, backends, light_original
):
    copy_index(light_original, uri)
    keys = np.random.default_rng(0).integers(0, 1 << 20, 20_000).astype(np.uint32)

    def assert_same():
        for label in ("Drawn oak", "Drawn willow"):
            assert index.search(leaf_bytes(label), top=40) == oracle.search(
                leaf_bytes(label), top=40
            )
            assert index.identify(leaf_bytes(label)) == oracle.identify(leaf_bytes(label))
        tables = [one._snapshots.snapshot().retriever.local.buckets for one in (index, oracle)]
        alive = oracle._snapshots.catalogue().alive
        found, wanted = (
            postings[alive[postings[:, 0]]] for _, postings in (one.read(keys) for one in tables)
        )
        assert len(wanted) > 100
        np.testing.assert_array_equal(found, wanted)

    with leafindex.open(uri, **backends) as index, leafindex.open(uri) as oracle:
        assert_same()
        added = index.add(leaf_bytes(), label="new")
        assert index.search(leaf_bytes(), channels=["local"]).matches[0].id == added.id
        oracle.add(leaf_bytes("Drawn willow"), label="from another writer")
        assert_same()
        oracle.remove(added.id, next(oracle.records()).id)
        oracle.compact()
        assert_same()


@pytest.mark.parametrize("buckets", ["memory", "redis"])
def test_the_hash_table_widens_as_the_collection_grows(buckets, light_folder, request, monkeypatch):
    monkeypatch.setattr(
        "leafindex.match.local.buckets.key_bits_for", lambda images: 12 if images <= 30 else 15
    )
    monkeypatch.setattr("leafindex.match.redis.buckets._HANDOVER_SECONDS", 0)
    urls = request.getfixturevalue("redis_urls") if buckets == "redis" else []

    def assert_every_code_is_under(bits):
        snapshot = index._snapshots.snapshot()
        table, ordinals = snapshot.retriever.local.buckets, snapshot.catalogue.live_ordinals()
        images = stored_descriptors(snapshot.catalogue, ordinals, snapshot.profile.local.spaces())
        wanted = sorted(
            (key % (1 << bits), ordinal)
            for ordinal, image in images.items()
            for key in image["local"]["code"][:, 0].tolist()
        )
        keys = np.arange(1 << bits, dtype=np.uint32)
        lengths, postings = table.read(keys)
        assert table.key_bits == bits
        assert sorted(zip(keys.repeat(lengths), postings[:, 0], strict=True)) == wanted

    def tables_in_redis():
        return {key.split(b":")[1] for url in urls for key in redis.from_url(url).keys("li:*")}

    with leafindex.open(light_folder, redis=urls, deadline=20) as index:
        assert_every_code_is_under(12)
        narrow = tables_in_redis()
        for seed in (100, 101):  # the first widens the table, and the second joins the wide one
            added = index.add(leaf_bytes(seed=seed))
            assert_every_code_is_under(15)
            found = index.search(leaf_bytes(seed=seed), channels=["local"])
            assert (found.missing, found.matches[0].id) == ([], added.id)
        assert len(narrow) == bool(urls)
        eventually(lambda: not narrow & tables_in_redis())

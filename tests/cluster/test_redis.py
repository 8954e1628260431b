import shutil
import signal

import numpy as np
import pytest
import redis

import leafindex
from cluster.services import redis_server
from leafindex.match.local.buckets import BUCKET_CAP
from leafindex.match.redis.partition import FULL, Mark, Partition
from tests.helpers import eventually, leaf_bytes


def posted_ordinals(urls):
    clients = [redis.Redis.from_url(url) for url in urls]
    values = [
        value
        for client in clients
        for key in [client.keys("li:*")]
        if key
        for name, value in zip(key, client.mget(key), strict=True)
        if len(name) == 18 and value and value != FULL
    ]
    return np.frombuffer(b"".join(values), np.uint32)[::3]


def test_a_step_applies_once_and_a_bucket_stops_growing(redis_urls):
    partition, key = Partition(redis_urls[0], 5), np.array([7], np.uint32)
    marks = [Mark(end, "segment") for end in range(4)]
    assert not partition.append("t:", (key, [bytes(12)]), marks[0], marks[1])
    assert partition.build("tables", "t:", [], None, marks[0])
    assert not partition.build("tables", "t:", [], None, marks[3])  # it saw no table, a moment ago
    assert [partition.append("t:", (key, [bytes(12)]), marks[0], marks[1]) for _ in range(2)] == [
        True,
        False,
    ]
    assert partition.read("t:", key) == (marks[1], [bytes(12)])
    partition.append("t:", (key, [bytes(12 * (BUCKET_CAP - 1))]), marks[1], marks[2])
    partition.append("t:", (key, [bytes(12)]), marks[2], marks[3])
    assert partition.read("t:", key) == (marks[3], [FULL])


def test_a_flush_halfway_through_a_build_leaves_no_watermark(redis_urls):
    def batches():
        yield np.array([1], np.uint32), [bytes(12)]
        redis.Redis.from_url(redis_urls[0]).flushall()
        yield np.array([2], np.uint32), [bytes(12)]

    partition = Partition(redis_urls[0], 5)
    assert not partition.build("tables", "t:", batches(), None, Mark(5, "segment"))
    assert partition.mark("t:") is None


def test_a_flushed_redis_is_noticed_and_rebuilt(light, light_folder, redis_urls):
    with leafindex.open(light_folder, redis=redis_urls) as index:
        whole = index.search(leaf_bytes())
        with index._snapshots.backends.buckets._syncing:  # keeps the repair from beating the query
            redis.Redis.from_url(redis_urls[1]).flushall()
            partial = index.search(leaf_bytes())
            with pytest.raises(leafindex.UnavailableError, match="hash table"):
                index.search(leaf_bytes(), channels=["local"])
        assert (partial.missing, partial.matches[0].label) == (["hash table"], "Drawn oak")
        eventually(lambda: index.search(leaf_bytes()) == whole)


def test_a_hanging_then_restarted_redis_costs_only_its_shortlist(light_folder, tmp_path):
    with redis_server(tmp_path) as (url, process):
        index = leafindex.open(light_folder, redis=url, deadline=0.3)
        assert index.search(leaf_bytes()).missing == []
        process.send_signal(signal.SIGSTOP)
        added = index.add(leaf_bytes(), label="new")
        found = index.search(leaf_bytes())
        assert (found.missing, found.matches[0].id) == (["hash table"], added.id)
    with redis_server(tmp_path, int(url.rpartition(":")[2])), index:
        eventually(lambda: index.search(leaf_bytes()).missing == [])
        assert index.search(leaf_bytes(), channels=["local"]).matches[0].id == added.id


def test_two_followers_post_each_code_once(light, light_folder, redis_urls):
    with (
        leafindex.open(light_folder, redis=redis_urls) as one,
        leafindex.open(light_folder, redis=redis_urls) as other,
    ):
        for index in (one, other):
            index._snapshots.follow_in_background()
        for seed in range(100, 104):
            light.add(leaf_bytes(seed=seed))
        runs = light._snapshots.snapshot().retriever.local.buckets.runs
        wanted = np.bincount(np.concatenate([run["postings"][:, 0] for run in runs])).tolist()
        eventually(lambda: np.bincount(posted_ordinals(redis_urls)).tolist() == wanted)


def test_a_table_of_another_history_is_replaced(light_folder, redis_urls, tmp_path):
    backup = shutil.copytree(light_folder, tmp_path / "backup")
    with leafindex.open(light_folder, redis=redis_urls) as index:
        index.add(leaf_bytes("Drawn willow"))
        index.search(leaf_bytes())
    shutil.rmtree(light_folder)
    backup.rename(light_folder)
    with leafindex.open(light_folder, redis=redis_urls) as index:
        index.add(leaf_bytes())
        snapshot = index._snapshots.snapshot()
        features = index._queries.image(snapshot, leaf_bytes(), None).descriptors(
            [snapshot.profile.local]
        )
        assert snapshot.retriever.local.shortlist(features["local"], snapshot.catalogue.alive, 1)[
            0
        ].tolist() == [30]


def test_compaction_erases_a_removed_image_from_redis(light_folder, redis_urls):
    with leafindex.open(light_folder, redis=redis_urls) as index:
        index.search(leaf_bytes())
        assert 0 in posted_ordinals(redis_urls)
        index.remove(next(index.records()).id)
        index.compact(purge=True)
        assert set(posted_ordinals(redis_urls)) == set(range(1, 30))


def test_eviction_is_refused_and_a_password_stays_out_of_messages(light_folder, tmp_path, caplog):
    with redis_server(tmp_path) as (url, _):
        client = redis.Redis.from_url(url)
        client.config_set("maxmemory-policy", "allkeys-lru", "requirepass", "sesame-1")
        with pytest.raises(leafindex.UsageError, match="noeviction") as refusal:
            leafindex.open(light_folder, redis=url.replace("//", "//:sesame-1@")).search(
                leaf_bytes()
            )
        with leafindex.open(light_folder, redis=url.replace("//", "//:sesame-2@")) as index:
            assert index.search(leaf_bytes()).missing == ["hash table"]
    assert "Redis at 127.0.0.1" in caplog.text
    assert "sesame" not in caplog.text + str(refusal.value)

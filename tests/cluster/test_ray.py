import os
import signal
import tarfile

import numpy as np
import pytest

import leafindex
from leafindex.store.edits import WrittenSegment
from tests.cluster.channels import POISON_WIDTH
from tests.helpers import encoded, eventually, leaf_bytes, run_cli


@pytest.fixture
def witnessed(tmp_path, ray_address):
    """Opens an index whose extractors leave a line in `described` for each image."""
    profile = tmp_path / "witness.toml"
    profile.write_text(
        f'[[channels]]\nuse = "tests.cluster.channels:Witness"\nfolder = "{tmp_path}"'
    )
    return lambda **options: leafindex.open(
        tmp_path / "index", create=True, profile=profile, ray=ray_address, **options
    )


def shard(path, widths):
    """A tar file of plain images, one for each width."""
    with tarfile.open(path, "w") as archive:
        for width in widths:
            (image := path.parent / f"{width}.png").write_bytes(
                encoded(np.full((20, width, 3), width % 256, np.uint8), "PNG")
            )
            archive.add(image, f"label-{width % 2}/{image.name}")
    return path


def described(tmp_path):
    return [line.split(" ") for line in (tmp_path / "described").read_text().splitlines()]


def test_an_address_without_a_port_is_wrong_usage(light_folder, leaves):
    done = run_cli("ingest", leaves, "--index", light_folder, "--ray", "127.0.0.1", status=2)
    assert "HOST:PORT" in done.stderr


def test_each_extractor_is_pinned_to_its_own_gpu(witnessed, tmp_path):
    shards = [shard(tmp_path / f"{first}.tar", range(first, first + 5)) for first in (20, 30)]
    assert witnessed().ingest(*shards).added == 10
    processes = dict(described(tmp_path))
    assert str(os.getpid()) not in processes
    assert sorted(processes.values()) == ["0", "1"]


def test_a_reply_lost_with_its_node_is_made_again(witnessed, tmp_path, monkeypatch):
    import ray

    get, faults = ray.get, [ray.exceptions.NodeDiedError("the node is gone")]

    def lossy(*arguments, **options):
        reply = get(*arguments, **options)
        if isinstance(reply, list) and reply and isinstance(reply[0], WrittenSegment) and faults:
            raise faults.pop()
        return reply

    monkeypatch.setattr(ray, "get", lossy)
    index = witnessed()
    assert index.ingest(shard(tmp_path / "a.tar", range(20, 24))).added == 4
    assert (faults, index.verify()) == ([], [])


def test_an_extractor_killed_mid_shard_loses_and_doubles_nothing(witnessed, tmp_path):
    (tmp_path / "kill-at-6").touch()
    index, source = witnessed(), shard(tmp_path / "a.tar", range(20, 32))
    assert (
        index.ingest(source).counts().items()
        >= {"added": 12, "unchanged": 0, "rejected": 0}.items()
    )
    assert len({pid for pid, _ in described(tmp_path)}) == 2
    assert (len(index), index.verify()) == (12, [])

    (tmp_path / "described").unlink()
    assert index.ingest(source).unchanged == 12
    assert not (tmp_path / "described").exists()


def test_an_image_that_kills_extractors_is_isolated_and_reported(witnessed, tmp_path):
    report = witnessed().ingest(shard(tmp_path / "a.tar", [20, 21, POISON_WIDTH, 22]))
    (rejection,) = report.rejections
    assert (report.added, rejection.source.endswith(f"{POISON_WIDTH}.png")) == (3, True)
    assert "crashes" in rejection.reason


def test_an_outage_is_neither_a_bad_image_nor_a_finished_shard(witnessed, tmp_path, monkeypatch):
    monkeypatch.setattr("leafindex.distributed.extractors._OUTAGE_PAUSE", 0)
    (tmp_path / "outage").touch()
    index, source = witnessed(), shard(tmp_path / "a.tar", range(20, 24))
    with pytest.raises(ConnectionError, match="the store is down"):
        index.ingest(source)
    (tmp_path / "outage").unlink()
    assert index.ingest(source).counts().items() >= {"added": 4, "rejected": 0}.items()


def test_a_reindex_runs_on_the_cluster(witnessed, tmp_path):
    index = witnessed()
    index.ingest(shard(tmp_path / "a.tar", range(20, 24)))
    before = list(index.records())
    index.reindex()
    assert len(described(tmp_path)) == 8
    assert (list(index.records()), index.verify()) == (before, [])


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_an_answer_without_a_shard_says_so_and_the_shard_comes_back(
    light_folder, ray_address, fault
):
    import ray

    with leafindex.open(light_folder, ray=ray_address, shards=2, deadline=0.5) as index:
        whole = eventually(lambda: (found := index.search(leaf_bytes())).missing == [] and found)
        actor = index._snapshots.backends.shards.actors[1]
        pid = ray.get(actor.__ray_call__.remote(lambda _: os.getpid()))
        os.kill(pid, fault)
        partial = index.search(leaf_bytes())
        assert (partial.missing, partial.matches[0].label) == (["shard 1"], "Drawn oak")
        if fault == signal.SIGSTOP:
            os.kill(pid, signal.SIGCONT)
        eventually(lambda: index.search(leaf_bytes()) == whole)

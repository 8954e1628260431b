import json

import pytest

import leafindex
from leafindex.blobs import open_blobs
from leafindex.store import log
from leafindex.store.log import Log, commit_key
from leafindex.store.state import FORMAT_VERSION, Commit, Generation, Segment
from tests.helpers import leaf_bytes


@pytest.fixture
def started(tmp_path):
    started = Log(open_blobs(str(tmp_path)))
    assert started.start(Commit(generation=Generation(profile={}, fingerprints={}, hash_model="")))
    return started


def test_only_one_writer_gets_each_number(started):
    state = started.latest()
    assert started.append(state, Commit(removed={"a": 0})).commit == 1
    assert started.append(state, Commit(removed={"b": 1})) is None
    assert started.latest().removed == {"a": 0}


def test_opening_starts_from_the_last_checkpoint(started, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "CHECKPOINT_EVERY", 4)
    state = started.latest()
    for number in range(10):
        segment = Segment.of(f"segments/{number}", [-1, number], described=True)
        state = started.append(state, Commit(segments=(segment,), finished={str(number): 1}))
    for number in range(9):
        (tmp_path / commit_key(number)).write_text("not read")
    assert started.latest() == state


def test_a_gap_or_a_flipped_byte_is_named(started, tmp_path):
    state = started.latest()
    for number in range(3):
        state = started.append(state, Commit(removed={"a": number}))
    second = tmp_path / commit_key(2)
    second.write_bytes(second.read_bytes().replace(b'"a":1', b'"a":7'))
    with pytest.raises(leafindex.StoreError, match=r"0002\.json fails its checksum"):
        started.latest()
    second.unlink()
    with pytest.raises(leafindex.StoreError, match=r"0002\.json is missing"):
        started.latest()


def test_a_newer_format_is_refused_with_the_remedy(started, tmp_path):
    started.append(started.latest(), Commit(format_version=FORMAT_VERSION + 1))
    with pytest.raises(
        leafindex.StoreError, match=rf"format version {FORMAT_VERSION + 1}.*upgrade"
    ):
        leafindex.open(tmp_path)


def test_commits_hold_nothing_that_might_need_erasing(empty):
    record = empty.add(leaf_bytes(), label="Secret orchid", contributor="someone", latitude=43.5)
    empty.relabel(record.id, "Secret lily")
    empty.remove(record.id)
    for path in (empty._store.blobs.local_folder / "commits").iterdir():
        text = path.read_text()
        assert all(json.loads(line) for line in text.splitlines())
        assert "Secret" not in text
        assert "someone" not in text


@pytest.mark.parametrize("ordinals", [[], [-1], [0, 1, 2], [5, -1, 6, 7, 9, -1]])
def test_runs_give_back_the_ordinals(ordinals):
    assert Segment.of("key", ordinals, described=True).ordinals().tolist() == ordinals

"""Work that was overtaken by a reindex, or paused until it may have been swept, is not committed."""

import time

import pytest

import leafindex
from leafindex.store.edits import UNCOMMITTED_SECONDS, StaleSegmentError
from leafindex.store.store import Store
from tests.reliability.tiny import Colour, contents, create, image
from tests.sources.helpers import write

BEFORE, AFTER = {1: "oak", 2: "oak"}, {1: "oak", 2: "oak", 3: "elm"}


@pytest.fixture
def index(tmp_path):
    with create(tmp_path / "index") as opened:
        for number, label in BEFORE.items():
            opened.add(image(number), label=label, external_id=str(number))
        yield opened


@pytest.fixture
def ingest(index, tmp_path):
    photos = write(tmp_path / "photos", {"elm/3.png": image(3)})
    return lambda: index.ingest(photos, name_pattern="{external_id}")


@pytest.fixture
def described(index, monkeypatch):
    """The images described from now on. During the first, another writer reindexes."""
    numbers, describe = [], Colour.describe

    def overtaken(self, picture, tools):
        numbers.append(int(picture.pixels[0, 0, 0]))
        if len(numbers) == 1:
            with leafindex.open(index.uri) as other:
                other.reindex()
        return describe(self, picture, tools)

    monkeypatch.setattr(Colour, "describe", overtaken)
    return numbers


def test_an_ingest_that_a_reindex_overtook_is_refused(index, ingest, described):
    with pytest.raises(StaleSegmentError, match="reindexed meanwhile"):
        ingest()
    assert contents(index) == BEFORE
    assert (ingest().added, contents(index)) == (1, AFTER)


def test_an_upload_that_a_reindex_overtook_is_described_again(index, described):
    index.add(image(3), label="elm", external_id="3")
    assert described.count(3) == 2
    assert contents(index) == AFTER


@pytest.mark.parametrize("job", ["ingest", "compact", "reindex"])
def test_a_write_that_was_paused_for_too_long_is_refused(index, ingest, job, monkeypatch):
    run, commit = ingest if job == "ingest" else getattr(index, job), Store.commit
    state = index._store.refresh().state

    def paused(store, plan):
        with monkeypatch.context() as clock:
            clock.setattr(time, "time", lambda now=time.time: now() + pause)
            return commit(store, plan)

    monkeypatch.setattr(Store, "commit", paused)
    pause = UNCOMMITTED_SECONDS + 60
    with pytest.raises(StaleSegmentError, match="paused for too long"):
        run()
    assert (index._store.refresh().state.segments, contents(index)) == (state.segments, BEFORE)
    pause = UNCOMMITTED_SECONDS - 600
    run()
    assert index._store.refresh().state.segments != state.segments
    assert contents(index) == (AFTER if job == "ingest" else BEFORE)

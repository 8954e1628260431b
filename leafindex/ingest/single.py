"""Add one image, which may exist nowhere else."""

from collections.abc import Callable
from contextlib import suppress

from leafindex.describe.extractor import Extractor
from leafindex.errors import RemovedError
from leafindex.ingest.describing import describe_image, write_images
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import (
    StaleSegmentError,
    WrittenSegment,
    add_images,
    original_key,
    refuse_if_stale,
)
from leafindex.store.state import Commit, Generation, Segment
from leafindex.store.store import Store


def add_one(
    store: Store,
    extractor_of: Callable[[Generation], Extractor],
    record: Record,
    data: bytes,
    *,
    may_merge: Callable[[Record], bool] = lambda _: True,
    check: Callable[[Catalogue], None] = lambda _: None,
) -> tuple[Record, bool]:
    """The record as stored, and whether the image was new.

    A known image stays as it is unless `may_merge` allows its record to change. `check` raises to
    refuse a write. A writer that loses a race starts over, as if it had simply come second.
    """
    while True:
        catalogue = store.refresh()
        if record.id in catalogue.state.removed:
            raise RemovedError(
                f"{record.source}: this image was removed; `leafindex restore {record.id}` lets it back in"
            )
        if (ordinal := catalogue.find(record.id)) is not None:
            (known,) = catalogue.records([ordinal])
            if not may_merge(known):
                return known, False
            check(catalogue)
            store.blobs.create(original_key(record.id), data)
            ((outcome, stored),) = add_images(store, [], [record])
            if outcome != "removed":
                return stored, False
        else:
            check(catalogue)
            generation = catalogue.state.generation
            extractor = extractor_of(generation)
            image = describe_image(extractor, record, data)
            written = write_images(store.blobs, extractor, generation.name, [image])
            store.blobs.create(original_key(record.id), data)
            with suppress(StaleSegmentError):
                if _commit_if_new(store, written, check):
                    return record, True


def _commit_if_new(
    store: Store, written: WrittenSegment, check: Callable[[Catalogue], None]
) -> bool:
    (record,), is_new = written.records, False

    def plan(now: Catalogue) -> Commit | None:
        nonlocal is_new
        is_new = now.find(record.id) is None and record.id not in now.state.removed
        if not is_new:
            return None
        if now.state.generation.name != written.generation:
            raise StaleSegmentError("the index was reindexed meanwhile")
        refuse_if_stale(written.written)
        check(now)
        return Commit(segments=(Segment.of(written.key, [now.state.next_ordinal], described=True),))

    store.commit(plan)
    return is_new

"""The changes a writer can make. Each decides afresh against the catalogue it commits on."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leafindex.errors import NotFoundError, StoreError
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue, Ordinals
from leafindex.store.segments import records_table, write_segment
from leafindex.store.state import Commit, Segment
from leafindex.store.store import Store

UNCOMMITTED_SECONDS = 6 * 3600
"""A segment must be committed this soon; later, compaction may take it for litter."""

Outcome = Literal["added", "updated", "unchanged", "outdated", "removed"]
"""`outdated`: unchanged, though its only source now says something else."""


class StaleSegmentError(StoreError):
    """The images must be described again: the index was reindexed, or too much time passed."""


@dataclass(frozen=True)
class WrittenSegment:
    """Described images that are in the store but not yet in the log."""

    key: str
    records: Sequence[Record]
    generation: str
    written: float = field(default_factory=time.time)


def refuse_if_stale(written: float) -> None:
    if time.time() - written > UNCOMMITTED_SECONDS:
        raise StaleSegmentError("the write was paused for too long: run the command again")


def original_key(id: str) -> str:
    return f"originals/{id}"


def add_images(
    store: Store,
    written: Sequence[WrittenSegment],
    seen_again: Sequence[Record] = (),
    *,
    overwrite: bool = False,
    finished: Mapping[str, int] | None = None,
) -> list[tuple[Outcome, Record]]:
    """Commit new images, and new sightings of known ones. One result for each record, in order."""
    results: list[tuple[Outcome, Record]] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        results.clear()
        batch = _Batch(catalogue, seen_again, overwrite)
        segments = []
        for segment in written:
            if segment.generation != catalogue.state.generation.name:
                raise StaleSegmentError("the index was reindexed meanwhile: run the command again")
            refuse_if_stale(segment.written)
            ordinals = []
            for record in segment.records:
                results.append(batch.merge(record) or batch.add(record))
                ordinals.append(batch.added[record.id][0] if results[-1][0] == "added" else -1)
            segments.append(Segment.of(segment.key, ordinals, described=True))
        results.extend(batch.merge(record) or ("removed", record) for record in seen_again)
        segments = [part for part in segments if part.runs] + record_segments(
            catalogue, batch.changed
        )
        return (
            Commit(segments=tuple(segments), finished=dict(finished or {}))
            if segments or finished
            else None
        )

    store.commit(plan)
    return results


class _Batch:
    def __init__(self, catalogue: Catalogue, expected: Sequence[Record], overwrite: bool) -> None:
        self._catalogue, self._overwrite = catalogue, overwrite
        found = [at for record in expected if (at := catalogue.find(record.id)) is not None]
        self._fetched = dict(zip(found, catalogue.records(found), strict=True))
        self.added: dict[str, tuple[int, Record]] = {}
        self.changed: dict[int, Record] = {}

    def add(self, record: Record) -> tuple[Outcome, Record]:
        self.added[record.id] = self._catalogue.state.next_ordinal + len(self.added), record
        return "added", record

    def merge(self, record: Record) -> tuple[Outcome, Record] | None:
        """None if the image is new."""
        if record.id in self._catalogue.state.removed:
            return "removed", record
        if record.id in self.added:
            ordinal, known = self.added[record.id]
        elif (found := self._catalogue.find(record.id)) is not None:
            ordinal, known = found, self._fetched.get(found) or self._catalogue.records([found])[0]
        else:
            return None
        known = self.changed.get(ordinal, known)
        if known == record:
            return "unchanged", known
        merged = known.merged_with(record, overwrite=self._overwrite)
        if merged != known:
            self.changed[ordinal] = merged
        if merged.fields() != known.fields():
            return "updated", merged
        behind = len(merged.origins) == 1 and merged != known.merged_with(record, overwrite=True)
        return "outdated" if behind else "unchanged", merged


def record_segments(catalogue: Catalogue, records: Mapping[int, Record]) -> list[Segment]:
    """Write new versions of records, given by ordinal: one segment, or none for no records."""
    if not records:
        return []
    ordinals = sorted(records)
    key = write_segment(catalogue.blobs, records_table([records[ordinal] for ordinal in ordinals]))
    return [Segment.of(key, ordinals, described=False)]


def current_records(catalogue: Catalogue, ordinals: NDArray[np.int64]) -> list[Segment]:
    """Like `record_segments`, for records as they already are."""
    if not len(ordinals):
        return []
    key = write_segment(catalogue.blobs, catalogue.table(ordinals))
    return [Segment.of(key, ordinals.tolist(), described=False)]


def change_records(
    store: Store, select: Callable[[Catalogue], Ordinals], change: Callable[[Record], Record]
) -> list[Record]:
    """Apply `change` to the selected records in one commit; returns them as they then are."""
    results: list[Record] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        ordinals = select(catalogue)
        before = catalogue.records(ordinals)
        results[:] = map(change, before)
        rows = zip(ordinals, before, results, strict=True)
        changed = {int(ordinal): new for ordinal, old, new in rows if new != old}
        return Commit(segments=tuple(record_segments(catalogue, changed))) if changed else None

    store.commit(plan)
    return results


def remove_images(store: Store, select: Callable[[Catalogue], Ordinals]) -> list[Record]:
    records: list[Record] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        ordinals = list(dict.fromkeys(map(int, select(catalogue))))
        records[:] = catalogue.records(ordinals)
        removed = {record.id: ordinal for record, ordinal in zip(records, ordinals, strict=True)}
        return Commit(removed=removed) if removed else None

    store.commit(plan)
    return records


def restore_images(store: Store, ids: Iterable[str]) -> Catalogue:
    """Lift tombstones. An image that is already erased can then be added again."""
    restored = tuple(dict.fromkeys(ids))

    def plan(catalogue: Catalogue) -> Commit | None:
        for id in restored:
            if id not in catalogue.state.removed:
                raise NotFoundError(f"no removed image has the id {id!r}")
        return Commit(restored=restored) if restored else None

    return store.commit(plan)

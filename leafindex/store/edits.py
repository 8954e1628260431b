"""Collect one commit's changes to records, writing each into that record's history."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.errors import StoreError
from leafindex.records import Change, Record, image_id
from leafindex.store.catalogue import Catalogue, Ordinals
from leafindex.store.segments import records_table, write_segment
from leafindex.store.state import EVERY_ARCHIVE, Action, Commit, Reason, Segment, Tombstone
from leafindex.store.store import Store

UNCOMMITTED_SECONDS = 6 * 3600
"""A segment must be committed this soon; later, compaction may take it for litter."""
_HISTORY_LENGTH = 50
_UNTRACKED = {"history", "pixels", "sighting", "held"}

Select = Callable[[Catalogue], Ordinals]


class StaleSegmentError(StoreError):
    """The images must be described again: the index was reindexed, or too much time passed."""


@dataclass(frozen=True)
class WrittenSegment:
    """Described images that are in the store but not yet in the log."""

    key: str
    records: Sequence[Record]
    generation: str
    written: float = field(default_factory=lambda: time.time())


def refuse_if_stale(written: float) -> None:
    if time.time() - written > UNCOMMITTED_SECONDS:
        raise StaleSegmentError("the write was paused for too long: run the command again")


def original_key(id: str) -> str:
    return f"originals/{id}"


def archive_name(source: str) -> str:
    """For a commit, which holds no path: a digest of the archive that this is or lies in."""
    return hashlib.sha256(source.rsplit("!/", 1)[0].encode()).hexdigest()[:16]


class Edit:
    """Made afresh for each attempt at a commit, on the catalogue that it would follow."""

    def __init__(self, catalogue: Catalogue, action: Action | None, by: str | None = None) -> None:
        """With no `action` it is upkeep, which `history` does not list."""
        self.catalogue, self._action, self._by = catalogue, action, by
        self._stored: dict[int, Record] = {}
        self._changed: dict[int, Record] = {}
        self._segments: list[Segment] = []
        self._added: dict[str, int] = {}
        self._removed: dict[str, int] = {}
        self._tombstones: dict[str, Tombstone] = {}
        self._restored: dict[str, None] = {}

    def fetch(self, ordinals: Ordinals) -> list[Record]:
        """Records as they are with this edit. Many at once are much quicker."""
        unread = [at for at in dict.fromkeys(map(int, ordinals)) if at not in self._stored]
        self._stored.update(zip(unread, self.catalogue.iterate(unread), strict=True))
        return [self._changed.get(int(at)) or self._stored[int(at)] for at in ordinals]

    def find(self, id: str) -> int | None:
        """The ordinal of an image that is live with this edit."""
        if id in self._restored:
            return self.catalogue.state.removed[id]
        return None if id in self._removed else self._added.get(id, self.catalogue.find(id))

    def tombstone(self, id: str) -> Tombstone | None:
        state = self.catalogue.state
        stands = id in state.removed and id not in self._restored
        return self._tombstones.get(id) or (state.tombstone(id) if stands else None)

    def add(self, record: Record) -> int:
        """A row of a written segment, which `include` must then be given. Returns its ordinal."""
        self._added[record.id] = ordinal = self.catalogue.state.next_ordinal + len(self._added)
        self._stored[ordinal] = record
        return ordinal

    def include(self, written: WrittenSegment, ordinals: Sequence[int]) -> None:
        if written.generation != self.catalogue.state.generation.name:
            raise StaleSegmentError("the index was reindexed meanwhile: run the command again")
        refuse_if_stale(written.written)
        if (segment := Segment.of(written.key, ordinals, described=True)).runs:
            self._segments.append(segment)

    def put(self, ordinal: int, record: Record) -> Record:
        """A hold ends when a curator or a file gives the label. If they take it back, it is checked."""
        if not record.rests_on_upload:
            record = record.model_copy(update={"held": None}) if record.held else record
        elif self._action != "add" and not self.fetch([ordinal])[0].rests_on_upload:
            record = record.unchecked()
        self._changed[int(ordinal)] = record
        return record

    def remove(self, ordinal: int, reason: Reason) -> None:
        (record,) = self.fetch([ordinal])
        self._restored.pop(record.id, None)
        if record.id not in self.catalogue.state.removed:
            self._removed[record.id] = int(ordinal)
        thumbnail = (
            None
            if record.pixels or reason != "purged"
            else image_id(self.catalogue.thumbnail(ordinal))
        )
        self.mark(
            record.id,
            Tombstone(reason=reason, time=time.time(), pixels=record.pixels, thumbnail=thumbnail),
        )
        self.put(ordinal, record)

    def mark(self, id: str, tombstone: Tombstone) -> None:
        self._tombstones[id] = tombstone

    def restore(self, id: str) -> Record | None:
        """None if it is erased already. It can then be added again."""
        self._restored[id], ordinal = None, self.catalogue.state.removed[id]
        if self.catalogue.described[ordinal] < 0:
            return None
        return self.put(ordinal, self.fetch([ordinal])[0])

    def commit(self, **more: Any) -> Commit | None:
        """None if nothing has changed. `more` are further fields of the commit."""
        records, reopened, told = {}, set(), 0
        for ordinal, record in self._changed.items():
            stored = self._stored[ordinal]
            if change := self._change(stored, record):
                history = (*record.history, change)[-_HISTORY_LENGTH:]
                record, told = record.model_copy(update={"history": history}), told + 1
            if change or record != stored:
                records[ordinal] = record
            if (
                record.id in self._tombstones
                or record.id in self._restored
                or record.owner != stored.owner
            ):
                reopened |= {
                    archive_name(one.source) for one in record.origins if "!/" in one.source
                }
        if self._restored.keys() - {record.id for record in self._changed.values()}:
            reopened = {EVERY_ARCHIVE}  # nothing says where an erased image came from
        segments = (*self._segments, *record_segments(self.catalogue, records))
        if not (segments or self._tombstones or self._restored or more.keys() - {"undoable"}):
            return None
        return Commit(
            action=self._action,
            changed=told,
            segments=segments,
            removed=self._removed,
            tombstones=self._tombstones,
            restored=tuple(self._restored),
            reopened=tuple(sorted(reopened)),
            **more,
        )

    def _change(self, old: Record, new: Record) -> Change | None:
        before, after = (one.model_dump(mode="json", exclude=_UNTRACKED) for one in (old, new))
        names = [name for name in after if _unstamped(before[name]) != _unstamped(after[name])]
        before, after = ({name: fields[name] for name in names} for fields in (before, after))
        if (removed := new.id in self._removed) or new.id in self._restored:
            before["removed"], after["removed"] = not removed, removed
        number = self.catalogue.state.commit + 1
        change = Change(
            commit=number, by=self._by, before=json.dumps(before), after=json.dumps(after)
        )
        return change if after else None


def _unstamped(value: Any) -> Any:
    """A file that was only touched or tagged is no change to tell of."""
    return [origin | {"stamp": None} for origin in value] if isinstance(value, list) else value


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
    store: Store,
    select: Select,
    change: Callable[[Record], Record],
    action: Action = "edit",
    by: str | None = None,
    *,
    undoable: bool = True,
) -> list[Record]:
    """Apply `change` to the selected records in one commit; returns them as they then are."""
    ordinals: list[int] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        edit, ordinals[:] = Edit(catalogue, action, by), map(int, select(catalogue))
        for ordinal, record in zip(ordinals, edit.fetch(ordinals), strict=True):
            edit.put(ordinal, change(record))
        return edit.commit(undoable=undoable)

    return store.commit(plan).records(ordinals)

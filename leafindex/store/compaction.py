"""Merge small segments, drop removed images that are past restoring, and delete unneeded files."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leafindex.blobs.folder import DRAFTS
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import (
    UNCOMMITTED_SECONDS,
    current_records,
    original_key,
    refuse_if_stale,
)
from leafindex.store.segments import STAGED, beside, described_columns, read_columns, write_segment
from leafindex.store.state import RESTORABLE_SECONDS, Commit, Segment
from leafindex.store.store import Store

GRACE_SECONDS = 3600
"""How long a replaced file stays, for readers that began before it was replaced."""
_SEGMENT_IMAGES = 4096
_OUR_NAME = re.compile(r"\w+/[0-9a-f]{32}(\.\w+)?")  # a bucket may have a drafts/ of its own
_STAGED_SECONDS = 14 * 86_400  # longer than any reindex runs
_LITTER_SECONDS = UNCOMMITTED_SECONDS + 3600


@dataclass(frozen=True)
class Swept:
    files: int
    bytes: int


def rewrite(store: Store) -> int:
    """One commit, or none if all is tidy. Returns how many removed images it dropped."""
    while True:
        newest, started = store.refresh(), time.time()
        before = newest.showing(newest.alive | newest.restorable())
        described = [one for one in before.state.segments if one.described]
        groups = list(_groups(described))
        untouched = [len(group) == 1 and _is_whole(before, group[0]) for group in groups]
        dropped = np.flatnonzero((before.described >= 0) & ~before.alive)
        if all(untouched) and len(before.state.segments) - len(described) <= 1:
            return 0
        segments, stale = [], [np.empty(0, np.int64)]
        for group, keep in zip(groups, untouched, strict=True):
            if keep:
                segments.append(group[0])
                ordinals = group[0].ordinals()
                stale.append(ordinals[before.current[ordinals] != before.described[ordinals]])
            elif merged := _merge(before, group):
                segments.append(merged)
        segments += current_records(before, np.concatenate(stale))
        if _switch(store, before, segments, dropped.tolist(), started):
            return len(dropped)


def _switch(
    store: Store, before: Catalogue, segments: Sequence[Segment], dropped: list[int], started: float
) -> bool:
    """False if a rival rewrite, or the restoring of a dropped image, came first."""
    planned = False

    def plan(now: Catalogue) -> Commit | None:
        nonlocal planned
        refuse_if_stale(started)
        later = now.state.segments[len(before.state.segments) :]
        planned = (
            now.state.epoch == before.state.epoch
            and not (now.alive | now.restorable())[dropped].any()
            and not any(np.isin(one.ordinals(), dropped).any() for one in later)
        )
        replaces = len(before.state.segments)
        return Commit(segments=tuple(segments), replaces=replaces) if planned else None

    store.commit(plan)
    if not planned:
        for key in {one.key for one in segments} - {one.key for one in before.state.segments}:
            store.blobs.delete(key)
    return planned


def _groups(segments: Sequence[Segment]) -> Iterator[list[Segment]]:
    """Neighbours that become one segment. Ordinals stay in order, and a half-full one stays alone."""
    group: list[Segment] = []
    images = 0
    for segment in segments:
        large = segment.rows >= _SEGMENT_IMAGES // 2
        if group and (large or images >= _SEGMENT_IMAGES // 2):
            yield group
            group, images = [], 0
        group.append(segment)
        images += segment.rows
    if group:
        yield group


def _live_rows(catalogue: Catalogue, segment: Segment) -> NDArray[np.int64]:
    ordinals = segment.ordinals()
    return np.flatnonzero((ordinals >= 0) & catalogue.alive[ordinals])


def _is_whole(catalogue: Catalogue, segment: Segment) -> bool:
    return len(_live_rows(catalogue, segment)) == segment.rows


def _merge(catalogue: Catalogue, group: Sequence[Segment]) -> Segment | None:
    rows = [_live_rows(catalogue, segment) for segment in group]
    ordinals = np.concatenate([one.ordinals()[live] for one, live in zip(group, rows, strict=True)])
    if not len(ordinals):
        return None
    old = pa.concat_tables(
        described_columns(read_columns(catalogue.blobs, one.key, None)).take(live)
        for one, live in zip(group, rows, strict=True)
    )
    table = beside(catalogue.table(ordinals), old)
    return Segment.of(write_segment(catalogue.blobs, table), ordinals.tolist(), described=True)


def sweep(store: Store, grace: float = GRACE_SECONDS, *, purge: bool = False) -> Swept:
    """Delete replaced files past their grace, erased images' originals, and crashed writers' litter."""
    now, catalogue = time.time(), store.refresh()
    state = catalogue.state
    needed = {state.fit, *(segment.key for segment in state.segments)}
    ripe = tuple(key for key, since in state.retired.items() if now - since >= grace)
    doomed = [
        blob
        for folder in ("segments", "fits", DRAFTS)
        for blob in store.blobs.list(folder)
        if blob.key not in needed
        and (
            blob.key in ripe
            or (blob.key not in state.retired and now - blob.modified > _LITTER_SECONDS)
        )
    ]
    doomed += [blob for blob in store.blobs.list(STAGED) if now - blob.modified > _STAGED_SECONDS]
    doomed = [blob for blob in doomed if _OUR_NAME.fullmatch(blob.key)]
    for blob in doomed:
        store.blobs.delete(blob.key)
    since = now if purge else now - RESTORABLE_SECONDS
    withdrawn = {id for id, when in state.withdrawn.items() if when <= since}
    for blob in store.blobs.list("originals") if state.removed or withdrawn else ():
        id = blob.key.rpartition("/")[2]
        # Checked afresh each time: a restore followed by a new upload needs this very file.
        if _is_unneeded(catalogue, id, withdrawn) and _is_unneeded(store.refresh(), id, withdrawn):
            store.blobs.delete(original_key(id))
            doomed.append(blob)
    if ripe or withdrawn:
        store.commit(lambda _: Commit(swept=(*ripe, *withdrawn)))
    return Swept(len(doomed), sum(blob.size for blob in doomed))


def _is_unneeded(catalogue: Catalogue, id: str, withdrawn: set[str]) -> bool:
    ordinal = catalogue.state.removed.get(id, catalogue.find(id))
    if ordinal is None or catalogue.described[ordinal] < 0:
        return ordinal is not None
    return id in withdrawn and all(one.stamp for one in catalogue.records([ordinal])[0].origins)

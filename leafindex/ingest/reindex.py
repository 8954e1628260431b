"""Describe every image again beside the live generation, then switch in one commit."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, count, groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leafindex.describe.profile import parse_profile
from leafindex.errors import BadInputError, MissingSourcesError, StoreError
from leafindex.fit.refit import write_fit
from leafindex.ingest.driver import ExtractedBatch, Extraction
from leafindex.ingest.rereading import parts_holding
from leafindex.records import Origin, Record
from leafindex.sources.download import Downloader
from leafindex.sources.part import Part
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import current_records, refuse_if_stale
from leafindex.store.segments import (
    STAGED,
    THUMBNAIL,
    beside,
    descriptor_column,
    read_rows,
    write_segment,
)
from leafindex.store.state import Commit, Generation, Segment
from leafindex.store.store import Store

_SEGMENT_IMAGES = 2048
_SWITCH_ATTEMPTS = 100


class Reindex:
    """Also the selection for its own extraction: the images that the index holds."""

    folder = STAGED

    def __init__(
        self,
        store: Store,
        generation: Generation,
        extraction: Extraction,
        downloader: Downloader,
        tick: Callable[[int], None],
    ) -> None:
        self.store, self.generation = store, generation
        self._extraction, self._downloader, self._tick = extraction, downloader, tick
        self._staged: dict[int, tuple[str, int]] = {}
        """By ordinal: the key of the file that holds its new descriptors, and its row there."""
        self._staged_files: list[str] = []
        self._reasons: dict[str, str] = {}
        self._segments: list[Segment] = []

    def unread(self, listed: Record) -> None:
        """Every file is read: only its content says which image it is."""

    def to_describe(self, read: Record) -> Record | None:
        catalogue = self.store.catalogue
        ordinal = catalogue.state.removed.get(read.id, catalogue.find(read.id))
        return (
            None
            if ordinal is None or catalogue.described[ordinal] < 0
            else catalogue.records([ordinal])[0]
        )

    def run(self, elsewhere: Iterable[Part], threads: int) -> None:
        """`elsewhere` is searched first, for images that have moved. They are known by their bytes."""
        replaced = self.store.refresh().state.generation
        try:
            self._describe(elsewhere)
            first = self._catch_up()
            started, ordered = time.time(), self._put_in_order(first, np.empty(0, np.int64))
            fit = write_fit(
                Store(first.blobs, first.state.after(self._commit(first, first, None))).catalogue,
                threads,
            )
            for _ in range(_SWITCH_ATTEMPTS):
                switched = False

                def plan(now: Catalogue, ordered: NDArray[np.int64] = ordered) -> Commit | None:
                    nonlocal switched
                    if now.state.generation != replaced:
                        raise StoreError("the index was reindexed or configured meanwhile")
                    refuse_if_stale(started)
                    switched = bool(np.isin(now.live_ordinals(), ordered).all())
                    return self._commit(now, first, fit) if switched else None

                self.store.commit(plan)
                if switched:
                    return
                ordered = self._put_in_order(self._catch_up(), ordered)
            raise StoreError("images keep arriving faster than the reindex can catch up")
        finally:
            for key in self._staged_files:
                self.store.blobs.delete(key)

    def _catch_up(self) -> Catalogue:
        """Describe all that is live or can be restored, trying each of an image's origins in turn."""
        catalogue = self.store.refresh()
        for attempt in count():
            pending = [at for at in _kept(catalogue).tolist() if at not in self._staged]
            wanted = self._origins(catalogue, pending, attempt)
            if (first := next(wanted, None)) is None:
                break
            self._describe(
                parts_holding(catalogue.blobs.uri, chain([first], wanted), self._downloader)
            )
        now = self.store.refresh()
        if missing := [
            BadInputError(
                record.source,
                f"{self._reasons.get(record.source, 'it is gone or changed')} (id {record.id})",
            )
            for record in now.iterate([at for at in pending if now.alive[at]])
        ]:
            raise MissingSourcesError(missing)
        return catalogue

    def _origins(
        self, catalogue: Catalogue, ordinals: list[int], attempt: int
    ) -> Iterator[tuple[str, Origin]]:
        for record in catalogue.iterate(ordinals):
            origins = sorted(
                record.origins, key=lambda origin: bool(origin.stamp)
            )  # kept originals first
            yield from ((record.id, origin) for origin in origins[attempt : attempt + 1])

    def _describe(self, parts: Iterable[Part]) -> None:
        with closing(self._extraction(parts, self, self._tick)) as batches:
            for batch in batches:
                self._stage(batch)

    def _stage(self, batch: ExtractedBatch) -> None:
        self._staged_files += [segment.key for segment in batch.written]
        catalogue = self.store.refresh()
        self._reasons |= {error.source: error.reason for error in batch.rejections}
        for segment in batch.written:
            for row, record in enumerate(segment.records):
                # One that was removed meanwhile may yet be restored.
                ordinal = catalogue.state.removed.get(record.id, catalogue.find(record.id))
                if ordinal is not None:
                    self._staged.setdefault(ordinal, (segment.key, row))

    def _put_in_order(self, catalogue: Catalogue, ordered: NDArray[np.int64]) -> NDArray[np.int64]:
        """Copy staged rows into segments, by ordinal. Returns all the ordinals that are now in one."""
        # A removed image whose file is gone cannot be described, and is erased.
        kept = np.array([at for at in _kept(catalogue).tolist() if at in self._staged], np.int64)
        fresh = np.setdiff1d(kept, ordered)
        if len(fresh) and len(ordered) and fresh[0] < ordered[-1]:  # an older image was restored
            self._segments, fresh, ordered = [], kept, ordered[:0]
        spaces = parse_profile(self.generation.profile, catalogue.blobs.uri).spaces
        columns = [THUMBNAIL, *(descriptor_column(space.key) for space in spaces)]
        for start in range(0, len(fresh), _SEGMENT_IMAGES):
            ordinals = fresh[start : start + _SEGMENT_IMAGES].tolist()
            described = pa.concat_tables(
                read_rows(catalogue.blobs, key, [row for _, row in places], columns)
                for key, places in groupby(
                    map(self._staged.__getitem__, ordinals), lambda place: place[0]
                )
            )
            key = write_segment(catalogue.blobs, beside(catalogue.table(ordinals), described))
            self._segments.append(Segment.of(key, ordinals, described=True))
        return np.concatenate([ordered, fresh])

    def _commit(self, now: Catalogue, copied: Catalogue, fit: str | None) -> Commit:
        """The switch, with whatever records may have changed since `copied`."""
        held = np.concatenate([np.empty(0, np.int64), *(one.ordinals() for one in self._segments)])
        if (now.current[held] < 0).any():
            raise StoreError("a compaction erased images during the reindex: run it again")
        same = np.zeros(len(now.current), bool)
        if now.state.epoch == copied.state.epoch:
            same[: len(copied.current)] = now.current[: len(copied.current)] == copied.current
        return Commit(
            generation=self.generation,
            segments=(*self._segments, *current_records(now, held[~same[held]])),
            replaces=len(now.state.segments),
            fit=fit,
        )


def _kept(catalogue: Catalogue) -> NDArray[np.int64]:
    return np.flatnonzero(catalogue.alive | catalogue.restorable())

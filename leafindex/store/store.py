"""Follows the log, and commits to it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from leafindex.blobs.protocol import Blobs
from leafindex.store.catalogue import Catalogue
from leafindex.store.log import Log
from leafindex.store.segments import read_records
from leafindex.store.state import Commit, Segment, State
from leafindex.store.versions import Growing, Versions

_READERS = 8


class Store:
    def __init__(self, blobs: Blobs, state: State | None = None) -> None:
        """Opens at the newest commit or, to look at one that is only planned, at `state`."""
        self.blobs = blobs
        self.log = Log(blobs)
        self._reading, self._writing = threading.Lock(), threading.Lock()
        self._start_epoch()
        self.catalogue = self._load(state or self.log.latest(), None)
        """The newest catalogue seen, which may be behind other writers'."""

    def refresh(self) -> Catalogue:
        """Catch up with every writer."""
        return self._advance(self.log.follow(self.catalogue.state))

    def commit(self, plan: Callable[[Catalogue], Commit | None]) -> Catalogue:
        """Durably commit what `plan` makes of the newest catalogue; it runs again after a lost race."""
        with self._writing:
            while True:
                catalogue = self.refresh()
                commit = plan(catalogue)
                if commit is None:
                    return catalogue
                if state := self.log.append(catalogue.state, commit):
                    return self._advance(state)

    def _advance(self, state: State) -> Catalogue:
        if state.commit > self.catalogue.state.commit:
            with self._reading:
                if state.commit > self.catalogue.state.commit:
                    self.catalogue = self._load(state, self.catalogue.state)
        return self.catalogue

    def _start_epoch(self) -> None:
        self._versions = Versions()
        self._current, self._described = Growing(np.int64, -1), Growing(np.int64, -1)
        self._alive = Growing(np.bool_, False)

    def _load(self, state: State, before: State | None) -> Catalogue:
        # The tables are out of step only if Ctrl-C cut the last load short.
        if before and (before.epoch, len(before.segments)) != (
            state.epoch,
            len(self._versions.tables),
        ):
            before = None
        segments = state.segments[len(before.segments) if before else 0 :]
        tables = self._read(segments)  # all reads come first: a failure must change nothing
        if before is None:
            self._start_epoch()
        for segment, table in zip(segments, tables, strict=True):
            ordinals = segment.ordinals()
            rows = np.flatnonzero(ordinals >= 0)
            versions = self._versions.append(table, ordinals) + rows
            self._current.put(ordinals[rows], versions)
            if segment.described:
                self._described.put(ordinals[rows], versions)
                self._alive.put(ordinals[rows], True)
        for array, blank in ((self._current, -1), (self._described, -1), (self._alive, False)):
            array.put(np.arange(len(array.view), state.next_ordinal), blank)
        if before is None or before.removed is not state.removed:
            alive = self._described.view >= 0
            alive[np.fromiter(state.removed.values(), np.int64)] = False
            self._alive.put(np.arange(len(alive)), alive)
        arrays = self._current.view, self._described.view, self._alive.view
        return Catalogue(self.blobs, state, self._versions, *arrays)

    def _read(self, segments: tuple[Segment, ...]) -> list[pa.Table]:
        if len(segments) < _READERS:
            return [read_records(self.blobs, segment.key) for segment in segments]
        with ThreadPoolExecutor(_READERS) as pool:
            return list(pool.map(lambda segment: read_records(self.blobs, segment.key), segments))

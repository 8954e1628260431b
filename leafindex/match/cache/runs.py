"""Keep arrays derived from segments in immutable runs, cached on disk and memory-mapped.

Neighbouring runs merge like the digits of a binary counter, so an insert copies little and a query
visits few runs for its size: merging stops at `_MOST_IMAGES`, so their number grows with the collection.
Which runs exist depends on the segments alone: every process finds the same files.
"""

import hashlib
import json
import operator
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leafindex.blobs.folder import sync_folder, synced_file
from leafindex.describe.networks.cores import available_cores
from leafindex.store.state import Segment

Run = dict[str, NDArray[Any]]

_LAYOUT = 2  # raise it when any sort of run changes its arrays, so that old caches are not read
_FILE = "arrays.arrow"
_LEAST_CACHED_IMAGES = 32
_MOST_IMAGES = 65_536
_MANY_IMAGES, _BUILDERS = 256, 8


@dataclass(frozen=True)
class _Span:
    start: int
    stop: int
    images: int
    name: str


def concatenate(runs: Sequence[Run]) -> Run:
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


class Runs:
    """Follows one epoch's segments. Not for two threads at once."""

    def __init__(
        self,
        folder: Path,
        build: Callable[[Segment], Run],
        merge: Callable[[Sequence[Run]], Run] = concatenate,
    ) -> None:
        self._folder, self._build, self._merge = folder, build, merge
        self._spans: list[_Span] = []
        self._runs: dict[_Span, Run] = {}

    def cover(self, segments: Sequence[Segment]) -> list[Run]:
        """Runs for these segments, which start with those of the last call."""
        segments = [segment for segment in segments if segment.described]
        spans = list(self._spans)
        for position in range(spans[-1].stop if spans else 0, len(segments)):
            _push(spans, position, segments[position])
        cached = self._cached_spans(segments) if not self._spans else {}
        runs = {span: self._run(span, segments, cached) for span in spans}
        for span in (self._runs.keys() | cached.keys()) - runs.keys():
            shutil.rmtree(self._path(span), ignore_errors=True)
        self._spans, self._runs = spans, runs
        return list(runs.values())

    def _cached_spans(self, segments: Sequence[Segment]) -> dict[_Span, Run]:
        """What earlier processes left, including runs that have since merged into larger ones."""
        names = {path.name for path in self._folder.glob("*")}
        found: dict[_Span, Run] = {}
        spans: list[_Span] = []
        for position, segment in enumerate(segments):
            _push(spans, position, segment)
            if spans[-1].name in names and (run := self._load(spans[-1])):
                found[spans[-1]] = run
        return found

    def _run(self, span: _Span, segments: Sequence[Segment], cached: dict[_Span, Run]) -> Run:
        if run := self._runs.get(span) or cached.get(span) or self._load(span):
            return run
        held = cached | self._runs
        longest = {part.start: part for part in sorted(held, key=lambda part: part.stop)}
        pieces: list[Callable[[], Run]] = []
        position = span.start
        while position < span.stop:
            if (part := longest.get(position)) and part.stop <= span.stop:
                pieces.append(held[part].copy)
                position = part.stop
            else:
                pieces.append(partial(self._build, segments[position]))
                position += 1
        if span.images > _MANY_IMAGES:
            with ThreadPoolExecutor(min(_BUILDERS, available_cores())) as pool:
                made = list(pool.map(operator.call, pieces))
        else:
            made = [piece() for piece in pieces]
        run = made[0] if len(made) == 1 else self._merge(made)
        if span.images >= _LEAST_CACHED_IMAGES:
            self._save(span, run)
        for array in run.values():  # like a mapped file, so that numba compiles each kernel once
            array.flags.writeable = False
        return self._load(span) or run

    def _path(self, span: _Span) -> Path:
        return self._folder / span.name

    def _load(self, span: _Span) -> Run | None:
        if span.images < _LEAST_CACHED_IMAGES:
            return None
        try:
            return map_arrays(self._path(span) / _FILE)
        except OSError, ValueError:  # absent, or cut short
            return None

    def _save(self, span: _Span, run: Run) -> None:
        draft = self._folder / f"draft-{uuid.uuid4().hex}"
        with suppress(OSError):  # a read-only or full disk costs only speed
            draft.mkdir(parents=True)
            write_arrays(draft / _FILE, run)
            sync_folder(draft)
            if not self._load(span):  # what is there, if anything, is broken
                shutil.rmtree(self._path(span), ignore_errors=True)
            draft.rename(self._path(span))
        shutil.rmtree(draft, ignore_errors=True)


def prune(folders: Iterable[Path], segments: Sequence[Segment]) -> None:
    """Delete those of the cached runs' folders that these segments would never make."""
    spans: list[_Span] = []
    possible = set()
    for position, segment in enumerate(one for one in segments if one.described):
        _push(spans, position, segment)
        possible.add(spans[-1].name)
    for folder in list(folders):
        if folder.name not in possible:
            shutil.rmtree(folder, ignore_errors=True)


def _push(spans: list[_Span], position: int, segment: Segment) -> None:
    images = sum(count for _, _, count in segment.runs)
    span = _Span(position, position + 1, images, _name(segment.key))
    while spans and spans[-1].images < 2 * span.images <= 2 * (_MOST_IMAGES - spans[-1].images):
        last = spans.pop()
        span = _Span(last.start, span.stop, last.images + span.images, _name(last.name + span.name))
    spans.append(span)


def _name(text: str) -> str:
    return hashlib.sha256(f"{_LAYOUT}{text}".encode()).hexdigest()[:24]


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Durably, as one row with a flat list for each array."""
    columns = {
        name: pa.LargeListArray.from_arrays([0, array.size], array.ravel())
        for name, array in arrays.items()
    }
    shapes = json.dumps([array.shape for array in arrays.values()])
    row = pa.record_batch(columns, metadata={"shapes": shapes})
    with synced_file(path) as file, pa.ipc.new_file(file, row.schema) as writer:
        writer.write(row)


def map_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Read-only. They keep the mapping alive, even once the file is deleted."""
    with pa.memory_map(os.fsencode(path)) as file:
        row = pa.ipc.open_file(file).get_batch(0)
    shapes = json.loads(row.schema.metadata[b"shapes"])
    return {
        name: row[name].values.to_numpy().reshape(shape)
        for name, shape in zip(row.schema.names, shapes, strict=True)
    }

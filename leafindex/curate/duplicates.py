"""List the images of one and the same leaf: copies, crops and rescans."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from leafindex.coordinator.copies import candidates, copy_spaces, scored
from leafindex.coordinator.snapshot import Snapshot
from leafindex.match.stored import stored_descriptors
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue
from leafindex.store.segments import THUMBNAIL

Pairs = dict[tuple[int, int], float]
"""Scores by ordinals, the lower one first."""

_CHUNK = 256


@dataclass(frozen=True)
class Duplicate:
    """Two identical files are one image: its record then comes twice, with each file's `source`."""

    earlier: Record
    later: Record
    score: float
    """1 for identical files, from 0.8 for one picture, from 0.5 for two pictures of one leaf."""


def find_duplicates(
    snapshot: Snapshot, threads: int, progress: Callable[[int], None]
) -> Iterator[Duplicate]:
    """Each pair once."""
    catalogue, done, seen = snapshot.catalogue, 0, set[tuple[int, int]]()
    for chunk, pairs in copy_pairs(snapshot, catalogue.alive, 0, len(catalogue.alive), threads):
        yield from _identical_files(catalogue, chunk)
        for pair in sorted(pairs.keys() - seen):
            earlier, later = catalogue.records(pair)
            yield Duplicate(earlier, later, pairs[pair])
        seen.update(pairs)
        progress(done := done + len(chunk))


def copy_pairs(
    snapshot: Snapshot, among: NDArray[np.bool_], start: int, stop: int, threads: int
) -> Iterator[tuple[NDArray[np.int64], Pairs]]:
    """A mask's ordinals in a range, a few at a time, with the pairs that they make with any of it."""
    ordinals = start + np.flatnonzero(among[start:stop])
    catalogue, spaces = snapshot.catalogue, copy_spaces(snapshot.profile)

    def pairs_of(chunk: NDArray[np.int64]) -> tuple[NDArray[np.int64], Pairs]:
        others, asked = among.copy(), []
        described = stored_descriptors(catalogue, chunk, spaces).items()
        for (at, descriptors), cell in zip(
            described, catalogue.cells(chunk, [THUMBNAIL]), strict=True
        ):
            others[at] = False
            asked.append(candidates(snapshot, cell[THUMBNAIL] or b"", descriptors, others))
            others[at] = True
        return chunk, {
            (min(at, copy), max(at, copy)): score
            for at, copies in zip(chunk.tolist(), scored(snapshot, asked), strict=True)
            for copy, score in copies.items()
        }

    chunks = (ordinals[at : at + _CHUNK] for at in range(0, len(ordinals), _CHUNK))
    if threads == 1 or len(ordinals) <= _CHUNK:  # on the caller's thread, at its priority
        yield from map(pairs_of, chunks)
        return
    with ThreadPoolExecutor(threads, "copies") as pool:
        yield from pool.map(pairs_of, chunks, buffersize=threads)


def _identical_files(catalogue: Catalogue, ordinals: NDArray[np.int64]) -> Iterator[Duplicate]:
    several = pc.list_value_length(catalogue.table(ordinals)["origins"]).to_numpy() > 1
    for record in catalogue.records(ordinals[several]):
        first, *others = {
            one.source: record.model_copy(
                update={"source": one.source, "label": record.label or one.table_label or one.label}
            )
            for one in record.files
        }.values()
        yield from (Duplicate(first, other, 1.0) for other in others)

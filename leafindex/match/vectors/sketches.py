"""Shortlist among many vectors by their 64-byte sketches, reading only the cells near the query."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leafindex.support.kernels import kernel

SKETCH_WIDTH = 64

Sketches = NDArray[np.int8]
"""(n, 64)"""

_UNFILLED = np.iinfo(np.int64).max


class Cells(NamedTuple):
    """Sketches, ordered by the centre that is nearest to each."""

    sizes: NDArray[np.int64]
    """By centre."""
    owners: NDArray[np.int64]
    """Ordinals."""
    sketches: Sketches

    @classmethod
    def of(cls, ordinals: NDArray[np.int64], sketches: Sketches, centres: Sketches) -> Self:
        cells = _nearest_centres(sketches, centres)
        order = cells.argsort(kind="stable")
        return cls(np.bincount(cells, minlength=len(centres)), ordinals[order], sketches[order])

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        sizes, owners, sketches = map(np.concatenate, zip(*parts, strict=True))
        cells = np.tile(np.arange(len(parts[0].sizes), dtype=np.int16), len(parts))
        order = cells.repeat(sizes).argsort(kind="stable")
        return cls(sizes.reshape(len(parts), -1).sum(axis=0), owners[order], sketches[order])


def cells_by_nearness(sketch: NDArray[np.int8], centres: Sketches) -> NDArray[np.int32]:
    return _distances(sketch, centres).argsort(kind="stable").astype(np.int32)


def nearest_sketches(
    sketch: NDArray[np.int8],
    cells: NDArray[np.int32],
    parts: Sequence[Cells],
    allowed: NDArray[np.bool_],
    count: int,
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The `count` nearest allowed ordinals in these cells, and their squared distances.

    Ties go to the lower ordinal, so it does not matter how the images are divided among `parts`.
    """
    best = np.full(count, _UNFILLED)
    for part in parts:
        _scan(sketch, cells, *part, allowed, best)
    best = np.sort(best[best != _UNFILLED])
    return best & 0xFFFF_FFFF, (best >> 32).astype(np.float32)


@kernel
def _distances(sketch: NDArray[np.int8], sketches: Sketches) -> NDArray[np.int32]:
    flat, wide = sketches.ravel(), sketch.astype(np.int16)
    distances = np.empty(len(sketches), np.int32)
    for row in range(len(sketches)):
        total, start = np.int32(0), np.uint64(row * SKETCH_WIDTH)
        for j in range(SKETCH_WIDTH):
            gap = np.int16(np.int16(flat[start + np.uint64(j)]) - wide[j])
            total = np.int32(total + np.int32(gap) * np.int32(gap))
        distances[row] = total
    return distances


@kernel
def _nearest_centres(sketches: Sketches, centres: Sketches) -> NDArray[np.int32]:
    nearest = np.empty(len(sketches), np.int32)
    for row in range(len(sketches)):
        nearest[row] = _distances(sketches[row], centres).argmin()
    return nearest


@kernel
def _scan(
    sketch: NDArray[np.int8],
    wanted: NDArray[np.int32],
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    sketches: Sketches,
    allowed: NDArray[np.bool_],
    best: NDArray[np.int64],
) -> None:
    """`best` is a heap of `distance << 32 | ordinal`, with the worst first."""
    ends = sizes.cumsum()
    for cell in wanted[sizes[wanted] > 0]:
        first = ends[cell] - sizes[cell]
        for row, distance in enumerate(_distances(sketch, sketches[first : ends[cell]])):
            entry = np.int64(distance) << 32
            if entry <= best[0]:
                owner = owners[first + row]
                if entry | owner < best[0] and allowed[owner]:
                    _replace_worst(best, entry | owner)


@kernel
def _replace_worst(heap: NDArray[np.int64], entry: int) -> None:
    at, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= entry:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry

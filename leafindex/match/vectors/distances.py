"""Quantised vectors, and distances to them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.support.kernels import kernel


def quantise(
    vectors: NDArray[np.float32], *, cosine: bool
) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Integers (n, d) and each row's scale (n,). Sparse L1 histograms need the finer 16 bits."""
    dtype = np.int8 if cosine else np.int16
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-12) / np.float32(np.iinfo(dtype).max)
    return (vectors / scales[:, None]).round().astype(dtype), scales


@kernel
def l1_distances(
    query: NDArray[np.float32],
    vectors: NDArray[Any],
    scales: NDArray[np.float32],
    rows: NDArray[np.int64],
) -> NDArray[np.float32]:
    distances = np.empty(len(rows), np.float32)
    for i, row in enumerate(rows):
        vector, scale, total = vectors[row], scales[row], np.float32(0)
        for j in range(len(query)):
            total += abs(np.float32(vector[j]) * scale - query[j])
        distances[i] = total
    return distances


@kernel
def l2_distances(
    query: NDArray[np.float32],
    vectors: NDArray[Any],
    scales: NDArray[np.float32],
    rows: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Between unit vectors this ranks as cosine does, and stays exact near zero."""
    distances = np.empty(len(rows), np.float32)
    for i, row in enumerate(rows):
        vector, scale, total = vectors[row], scales[row], np.float32(0)
        for j in range(len(query)):
            gap = np.float32(vector[j]) * scale - query[j]
            total += gap * gap
        distances[i] = np.sqrt(total)
    return distances


def smallest(values: NDArray[Any], ordinals: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Positions of the `count` smallest values, in order; ties go to the lower ordinal."""
    near = np.arange(len(values))
    if len(values) > 4 * count:
        near = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return near[np.lexsort((ordinals[near], values[near]))[:count]]


def smallest_with_ties(
    values: NDArray[Any], ordinals: NDArray[np.int64], count: int
) -> NDArray[np.int64]:
    """As `smallest`, with up to `count` more that tie with the last: arriving first is no merit."""
    near = smallest(values, ordinals, 2 * count)
    return near if len(near) <= count else near[values[near] <= values[near[count - 1]]]

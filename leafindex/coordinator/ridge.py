"""Kernel ridge regression on one query's nearest images: a classifier that needs no training.

A vote counts an image for being near the query. Here it counts for what it explains of the query
that the others do not, so copies share one weight and what look-alike labels have in common cancels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.vote import CandidateLabels
from leafindex.support.kernels import kernel

RIDGE_NEIGHBOURS = 64
_PENALTY = 0.1
_CLOSEST = 5
_PRIOR_PAIRS = 4
_REMOTENESS_RANGE = 0.5, 16


@dataclass(frozen=True)
class RidgeScores:
    """In one space, by label of the query's neighbours."""

    labels: NDArray[np.int32]
    scores: NDArray[np.float64]
    """About 1 for a query amid the label's images, and 0 for one that they do not explain."""
    remoteness: NDArray[np.float64]
    """The log of the distance to the label's closest images, over how far apart that label's plants are."""

    def of(self, labels: NDArray[np.int32]) -> NDArray[np.float64]:
        """(2, labels): their scores and their remoteness, whether or not they are among the neighbours."""
        at = self.labels.searchsorted(labels).clip(max=len(self.labels) - 1)
        found = np.array([self.scores[at], self.remoteness[at]])
        return np.where(self.labels[at] == labels, found, np.array([[0], [self.remoteness.max()]]))


def ridge_scores(
    distances: NDArray[np.float32], vectors: NDArray[np.int8], neighbours: CandidateLabels
) -> RidgeScores:
    """`distances` (n,) ascend, from the query to unit vectors that `vectors` (n, d) point along."""
    squares = _squared_distances(vectors)
    similarities = np.exp(-squares) + _PENALTY * np.eye(len(vectors))
    weights = np.linalg.solve(similarities, np.exp(-np.square(distances, dtype=np.float64)))
    labels, label = np.unique(neighbours.labels, return_inverse=True)
    remoteness = _remoteness(distances, squares, label, neighbours.plants)
    return RidgeScores(
        labels, np.bincount(label, weights), np.log(remoteness.clip(*_REMOTENESS_RANGE))
    )


@kernel
def _squared_distances(vectors: NDArray[np.int8]) -> NDArray[np.float64]:
    """(n, n), between their directions. Not BLAS, whose idle threads would slow the networks."""
    count, wide = len(vectors), vectors.astype(np.int16)
    lengths, squares = np.empty(count), np.empty((count, count))
    for i in range(count):
        for j in range(i, -1, -1):
            mine, theirs, product = wide[i], wide[j], np.int32(0)
            for k in range(len(mine)):
                product = np.int32(product + np.int32(mine[k]) * np.int32(theirs[k]))
            if i == j:
                lengths[i] = np.sqrt(product)
            squares[i, j] = squares[j, i] = max(0, 2 - 2 * product / (lengths[i] * lengths[j]))
    return squares


@kernel
def _remoteness(
    distances: NDArray[np.float32],
    squares: NDArray[np.float64],
    label: NDArray[np.int64],
    plants: NDArray[np.int32],
) -> NDArray[np.float64]:
    """By label, numbered from 0. A plant counts through its closest image; plant 0 is unknown."""
    count = label.max() + 1
    near, seen, gaps, pairs = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    counted = np.ones(len(label), np.bool_)
    total = (
        distances[0] + 1e-6
    )  # summed by image, since the order of labels is that of their arrival
    for i, own in enumerate(label):
        for j in range(i):
            if plants[i] != 0 and plants[i] == plants[j] and label[j] == own:
                counted[i] = False
        if not counted[i]:
            continue
        if seen[own] < _CLOSEST:
            near[own] += distances[i]
            seen[own] += 1
        for j in range(i):
            if counted[j] and label[j] == own:
                gaps[own] += np.sqrt(squares[i, j])
                total += np.sqrt(squares[i, j])
                pairs[own] += 1
    # A label with few plants here is taken to vary as the others do.
    usual = total / (pairs.sum() + 1)
    return np.asarray(near / seen * (pairs + _PRIOR_PAIRS) / (gaps + _PRIOR_PAIRS * usual))

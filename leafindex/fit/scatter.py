"""A linear discriminant in closed form, from sums that any number of images can be added to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leafindex.match.vectors.metric import Vectors

MOST_OUTPUTS = 256
_UNTAUGHT_SHARE = 0.2  # kept of directions in which today's labels do not differ; tomorrow's may
_STEPS = 4096


class Scatter:
    """Sums of centred vectors by label, and of their outer products.

    Vectors are rounded to whole steps, so every sum is exact and the order of adding is immaterial.
    """

    def __init__(self, vectors: Vectors, labels: NDArray[np.int32], settings: NDArray[np.int64]):
        """Images with equal `settings` show one plant in one way. What sets such groups of one label
        apart is counted twice, because a query always comes from a new one."""
        width, self._step = vectors.shape[1], max(float(np.abs(vectors).max()), 1e-12) / _STEPS
        self._counts, self._sums = np.zeros(0, np.int64), np.zeros((0, width))
        self._products = np.zeros((width, width))
        self.add(vectors, labels)
        _, sums, counts = _sums_by(settings, vectors - self.centres()[labels])
        offsets = (sums / counts[:, None]).astype(np.float32)
        self._offsets = offsets.T @ offsets / len(offsets)

    def add(self, vectors: Vectors, labels: NDArray[np.int32]) -> None:
        if (more := int(labels.max(initial=0)) + 1 - len(self._counts)) > 0:
            self._counts = np.pad(self._counts, (0, more))
            self._sums = np.pad(self._sums, ((0, more), (0, 0)))
        steps = (vectors / self._step).round().clip(-8 * _STEPS, 8 * _STEPS).astype(np.float64)
        present, sums, counts = _sums_by(labels, steps)
        self._counts[present] += counts
        self._sums[present] += sums
        self._products += steps.T @ steps

    def centres(self) -> Vectors:
        """By label; zeros for one with no image."""
        return np.asarray(self._sums * (self._step / self._counts.clip(1))[:, None], np.float32)

    def discriminant(self) -> Discriminant:
        counts = self._counts[self._counts > 0]
        centres = self.centres()[self._counts > 0].astype(np.float64)
        overall = self._products * self._step**2 / counts.sum()
        within = overall - (centres.T * counts) @ centres / counts.sum() + self._offsets
        # The tiny second term orders the directions that labels do not span by their overall variance.
        between = centres.T @ centres / len(centres) + 1e-2 * overall
        return Discriminant(within.astype(np.float32), between.astype(np.float32))


@dataclass(frozen=True)
class Discriminant:
    within: Vectors
    between: Vectors

    def transform(self, shrinkage: float) -> Vectors:
        """(dimension, outputs). Whitens what varies within a label, then weighs each direction by how
        far labels differ along it. `shrinkage` mean variances are added to each before whitening."""
        spread, axes, between = self._rotated
        scales = 1 / np.sqrt(spread + shrinkage * spread.mean() + 1e-12)
        gains, turn = np.linalg.eigh(between * np.outer(scales, scales))
        gains, turn = gains[-MOST_OUTPUTS:].clip(0), turn[:, -MOST_OUTPUTS:]
        weights = np.sqrt(_UNTAUGHT_SHARE + (1 - _UNTAUGHT_SHARE) * gains / (gains + 1))
        return np.ascontiguousarray((axes * scales) @ (turn * weights), np.float32)

    @cached_property
    def _rotated(self) -> tuple[Vectors, Vectors, Vectors]:
        spread, axes = np.linalg.eigh(self.within)
        return spread.clip(0), axes, axes.T @ self.between @ axes


def _sums_by(
    groups: NDArray[np.integer], rows: NDArray[np.floating]
) -> tuple[NDArray[np.integer], NDArray[np.floating], NDArray[np.int64]]:
    """The distinct groups, the sum of each one's rows, and their number."""
    order = groups.argsort(kind="stable")
    present, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    return present, np.add.reduceat(rows[order], starts), counts

"""Take a few images out of a gallery for one query, with no pass over the whole collection."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from leafindex.store.catalogue import Ordinals


class Groups:
    def __init__(self, numbers: NDArray[np.int64]) -> None:
        """`numbers` is each ordinal's group."""
        self.numbers, self._order = numbers, numbers.argsort()
        self._sorted = numbers[self._order]

    def kin(self, ordinals: Ordinals) -> NDArray[np.int64]:
        """Every image that shares a group with one of these."""
        groups = np.unique(self.numbers[ordinals])
        spans = zip(*self._sorted.searchsorted([groups, groups + 1]), strict=True)
        return np.concatenate([self._order[first:last] for first, last in spans])


class Remainder:
    """A gallery less whatever is left out at the moment. Not for two threads at once."""

    def __init__(self, gallery: NDArray[np.bool_], labels: NDArray[np.int32]) -> None:
        self.allowed, self._labels = gallery.copy(), labels
        self._sizes = np.bincount(labels[gallery], minlength=labels.max(initial=0) + 1)

    def images_of(self, label: int) -> int:
        return int(self._sizes[label]) if label < len(self._sizes) else 0

    @contextmanager
    def without(self, ordinals: Ordinals) -> Iterator[None]:
        gone = np.unique(np.asarray(ordinals, np.int64))
        gone = gone[self.allowed[gone]]
        self.allowed[gone] = False
        np.subtract.at(self._sizes, self._labels[gone], 1)
        try:
            yield
        finally:
            self.allowed[gone] = True
            np.add.at(self._sizes, self._labels[gone], 1)

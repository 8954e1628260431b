"""What the index says about one query: its candidates, and their distance in every space."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.ridge import RidgeScores
from leafindex.describe.channel import Space


@dataclass(frozen=True)
class Evidence:
    spaces: tuple[Space, ...]
    """Those that the query and at least one candidate have."""
    ordinals: NDArray[np.int64]
    distances: NDArray[np.float32]
    """(spaces, candidates); NaN where a candidate lacks a space."""
    alike: NDArray[np.bool_]
    """By candidate: it has just the spaces that the query has, as two scans or two photographs do."""
    missing: tuple[str, ...] = ()
    """Parts of the index that did not answer."""
    ridge: Mapping[str, RidgeScores] = field(default_factory=dict)
    """By key, for the spaces that are compared by cosine, if labels were asked about."""

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(space.channel for space in self.spaces))

    def within(self, keys: Container[str]) -> Self:
        """Only these spaces, less any space or candidate that is left with no distance."""
        held = (
            ~np.isnan(self.distances)
            & np.array([space.key in keys for space in self.spaces], bool)[:, None]
        )
        rows, columns = held.any(axis=1), held.any(axis=0)
        spaces = tuple(compress(self.spaces, rows))
        return type(self)(
            spaces,
            self.ordinals[columns],
            self.distances[rows][:, columns],
            self.alike[columns],
            self.missing,
            {key: scores for key, scores in self.ridge.items() if key in keys},
        )

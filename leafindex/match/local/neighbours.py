"""Local matching as Goëau et al. 2011 describe it: each feature's 600 nearest codes, then RANSAC.

A reference that lives in one process's memory. Its table holds whole codes, and it reads thousands
of buckets for each feature.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.channel import Local
from leafindex.describe.local.rmmh import CODE_BITS, Features
from leafindex.match.local.probing import Prior, bucket_keys, flip_chances, learn_prior, probe
from leafindex.match.local.verify import PlacedCodes, consistent_matches
from leafindex.match.stored import SpaceDescriptors, joined_features
from leafindex.match.vectors.distances import smallest
from leafindex.support.kernels import kernel, popcount

_PAPER_KEY_BITS = 20
_MOST_PROBES = 1 << 16
_TRAINING_FEATURES = 400


class NeighbourSearch:
    def __init__(self, rows: SpaceDescriptors, settings: Local) -> None:
        self._settings = settings
        self._bits = settings.key_bits or _PAPER_KEY_BITS
        features = joined_features(rows)
        order = bucket_keys(features["code"], self._bits).argsort(kind="stable")
        self._features = features[order]
        self._owners = np.repeat(rows.ordinals, [len(image) for image in rows.descriptors])[order]
        self._codes = np.ascontiguousarray(self._features["code"])
        self._points = np.ascontiguousarray(self._features["point"])
        self._keys = bucket_keys(self._codes, self._bits)
        self._starts = self._keys.searchsorted(np.arange((1 << self._bits) + 1, dtype=np.uint32))

    def shortlist(
        self, features: Features, allowed: NDArray[np.bool_], count: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        exhaustive = self._settings.matching == "exhaustive"
        found = self.neighbours(features, allowed, exhaustive=exhaustive)
        mine = np.repeat(np.arange(len(features)), [len(rows) for rows, _ in found])
        theirs, distances = (np.concatenate(parts) for parts in zip(*found, strict=True))
        order = np.lexsort((mine, distances, self._owners[theirs]))
        images, starts = np.unique(self._owners[theirs[order]], return_index=True)
        matches = np.stack([mine[order], theirs[order]], axis=1)
        query = PlacedCodes.of(features)
        inliers = np.array(
            [
                len(consistent_matches(part, query.points, self._points, query.tolerance))
                for part in np.split(matches, starts)[1:]
            ],
            np.int64,
        )
        best = smallest(-inliers, images, count)
        return images[best], inliers[best]

    def neighbours(
        self, features: Features, allowed: NDArray[np.bool_], *, exhaustive: bool
    ) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """For each feature, the table's rows nearest to it and their Hamming distances."""
        usable, count = allowed[self._owners], self._settings.neighbours
        codes = np.ascontiguousarray(features["code"])
        if exhaustive or not usable.any():
            rows = np.flatnonzero(usable)
            return [nearest_rows(code, self._codes, rows, count) for code in codes]
        prior, enough = self._prior
        homes, chances = bucket_keys(codes, self._bits), flip_chances(features, self._bits, prior)
        found = []
        for code, home, chance in zip(codes, homes, chances, strict=True):
            rows = _rows_in(probe(home, chance, _MOST_PROBES, enough)[0], self._starts)
            found.append(nearest_rows(code, self._codes, rows[usable[rows]], count))
        return found

    @cached_property
    def _prior(self) -> tuple[Prior, float]:
        """Flip chances learned from this table, and the probability that meets the recall target.

        Real bits are not independent, so the model's probability is not itself a recall.
        """
        sample = np.random.default_rng(0).integers(len(self._codes), size=_TRAINING_FEATURES)
        features, rows = self._features[sample], np.arange(len(self._codes))
        count = min(self._settings.neighbours, len(rows))
        truth = np.stack(
            [
                self._keys[nearest_rows(self._codes[at], self._codes, rows, count)[0]]
                for at in sample
            ]
        )
        prior = learn_prior(features, truth, self._bits)
        needed = []
        for at, chance, wanted in zip(
            sample, flip_chances(features, self._bits, prior), truth, strict=True
        ):
            keys, masses = probe(self._keys[at], chance, _MOST_PROBES, 0.999)
            order = keys.argsort()
            place = order[np.minimum(keys.searchsorted(wanted, sorter=order), len(keys) - 1)]
            needed.append(np.where(keys[place] == wanted, masses[place], 1))
        return prior, float(np.quantile(needed, self._settings.recall))


@kernel
def nearest_rows(
    code: NDArray[np.uint64], codes: NDArray[np.uint64], rows: NDArray[np.int64], count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The `count` of `rows` nearest to a code (4,), and their distances; earlier rows win ties."""
    distances = np.empty(len(rows), np.int64)
    tally = np.zeros(CODE_BITS + 1, np.int64)
    for i, row in enumerate(rows):
        distance = 0
        for word in range(4):
            distance += popcount(code[word] ^ codes[row, word])
        distances[i] = distance
        tally[distance] += 1
    near = np.flatnonzero(distances <= np.searchsorted(tally.cumsum(), count))
    near = near[np.argsort(distances[near], kind="mergesort")[:count]]
    return rows[near], distances[near]


@kernel
def _rows_in(keys: NDArray[np.uint32], starts: NDArray[np.int64]) -> NDArray[np.int64]:
    rows = np.empty((starts[1:][keys] - starts[keys]).sum(), np.int64)
    filled = 0
    for key in keys:
        for row in range(starts[key], starts[key + 1]):
            rows[filled] = row
            filled += 1
    return rows

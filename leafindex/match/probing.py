"""A posteriori multi-probe (Joly and Buisson 2008): a feature's buckets, most probable first."""

import heapq

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import (
    LEVELS_PER_DEVIATION,
    MARGIN_LEVELS,
    MAX_KEY_BITS,
    Features,
)
from leafindex.kernels import kernel

Prior = NDArray[np.float64]
"""(key bits, margin levels): the chance that a true neighbour differs in a bit with that margin."""

_MARGINS = (np.arange(MARGIN_LEVELS) + 0.5) / LEVELS_PER_DEVIATION
# Any logistic curve gives the same order of buckets; only a recall target needs a learned one.
PLAIN_PRIOR: Prior = np.tile(1 / (1 + np.exp(3 * _MARGINS)), (MAX_KEY_BITS, 1))


def bucket_keys(codes: NDArray[np.uint64], bits: int) -> NDArray[np.uint32]:
    return (codes[:, 0] & np.uint64((1 << bits) - 1)).astype(np.uint32)


def flip_chances(features: Features, bits: int, prior: Prior) -> NDArray[np.float64]:
    """(features, bits)"""
    return np.asarray(prior[np.arange(bits), features["margin"][:, :bits]])


def learn_prior(features: Features, neighbours: NDArray[np.uint32], bits: int) -> Prior:
    """From sample features (n,) and the bucket keys of their true neighbours (n, k)."""
    differing = neighbours ^ bucket_keys(features["code"], bits)[:, None]
    prior = np.empty((bits, MARGIN_LEVELS))
    for bit in range(bits):
        levels, flipped = features["margin"][:, bit], (differing >> bit & 1).mean(axis=1)
        seen = np.bincount(levels, minlength=MARGIN_LEVELS)
        prior[bit] = (np.bincount(levels, flipped, MARGIN_LEVELS) + PLAIN_PRIOR[bit]) / (seen + 1)
    return prior.clip(1e-4, 0.499)


@kernel
def probe(
    key: int, chances: NDArray[np.float64], most: int, enough: float
) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    """Up to `most` keys, with the probability summed so far, stopping once that is `enough`.

    Bits flip independently, each with its chance (bits,). Every set of flips is reached from the
    one before it by moving its dearest flip one place on, or by adding the next.
    """
    odds = np.log((1 - chances) / chances)
    order = np.argsort(odds, kind="mergesort")
    costs, flips = odds[order], np.left_shift(1, order)
    home = np.prod(1 - chances)
    keys, masses = np.empty(most, np.uint32), np.empty(most)
    keys[0], masses[0] = key, home
    found = 1
    heap = [(costs[0], 0, flips[0])]
    while heap and found < most and masses[found - 1] < enough:
        cost, last, flipped = heapq.heappop(heap)
        keys[found], masses[found] = key ^ flipped, masses[found - 1] + home * np.exp(-cost)
        found += 1
        if last + 1 < len(costs):
            added = flipped | flips[last + 1]
            heapq.heappush(heap, (cost + costs[last + 1], last + 1, added))
            heapq.heappush(
                heap, (cost + costs[last + 1] - costs[last], last + 1, added ^ flips[last])
            )
    return keys[:found], masses[:found]


@kernel
def probe_all(
    keys: NDArray[np.uint32], chances: NDArray[np.float64], probes: int
) -> NDArray[np.uint32]:
    """(features, probes). There must be at least that many buckets."""
    probed = np.empty((len(keys), probes), np.uint32)
    for i in range(len(keys)):
        probed[i] = probe(keys[i], chances[i], probes, 2.0)[0]
    return probed

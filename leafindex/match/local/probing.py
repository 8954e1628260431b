"""A posteriori multi-probe (Joly and Buisson 2008): a feature's buckets, most probable first."""

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import (
    LEVELS_PER_DEVIATION,
    MARGIN_LEVELS,
    MAX_KEY_BITS,
    Features,
)
from leafindex.support.kernels import kernel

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


def probe(
    key: int, chances: NDArray[np.float64], most: int, enough: float
) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    """Up to `most` keys, with the probability summed so far, stopping once that is `enough`."""
    keys, odds = probe_all(np.array([key], np.uint32), chances[None], min(most, 1 << len(chances)))
    masses = np.prod(1 - chances) * odds[0].cumsum()
    count = masses.searchsorted(enough) + 1
    return keys[0, :count], masses[:count]


@kernel
def probe_all(
    homes: NDArray[np.uint32], chances: NDArray[np.float64], probes: int
) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    """Keys (features, probes), and how probable each is beside its feature's home bucket.

    Bits flip independently, each with its chance (features, bits). From the least sure
    bit on, the best keys so far are merged with their own flipped copies. There must be
    at least `probes` buckets.
    """
    keys, odds = np.zeros((len(homes), probes), np.uint32), np.zeros((len(homes), probes))
    old_keys, old_odds = np.empty(probes, np.uint32), np.empty(probes)
    flips = chances / (1 - chances)
    for i in range(len(homes)):
        keys[i, 0], odds[i, 0] = homes[i], 1
        while True:
            bit = flips[i].argmax()
            flip, flips[i, bit] = flips[i, bit], 0
            if flip <= odds[i, probes - 1]:
                break
            for at in range(probes):
                old_keys[at], old_odds[at] = keys[i, at], odds[i, at]
            kept = flipped = np.uint64(0)
            for at in range(probes):
                keep = old_odds[kept] >= old_odds[flipped] * flip
                keys[i, at] = old_keys[kept] if keep else old_keys[flipped] ^ np.uint32(1 << bit)
                odds[i, at] = max(old_odds[kept], old_odds[flipped] * flip)
                kept, flipped = kept + np.uint64(keep), flipped + np.uint64(not keep)
    return keys, odds

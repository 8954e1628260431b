"""Shortlist images by their local features: probe the most likely buckets and count votes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import Features
from leafindex.match.local.buckets import Buckets, Postings
from leafindex.match.local.probing import PLAIN_PRIOR, bucket_keys, flip_chances, probe_all
from leafindex.match.vectors.distances import smallest_with_ties
from leafindex.support.kernels import kernel, popcount

POSTING_BUDGET = 2_000_000
"""At a million images, finding, copying and counting postings is about half of matching's time."""
_NOBODY = 0xFFFF_FFFF
_STRIDE = 40_503  # odd, so it reaches every slot; long, as neighbouring ordinals get votes together
_MOST_BITS = 16  # of a posting's 64
VOTE_WEIGHTS = np.exp(-((np.arange(_MOST_BITS + 1) / 9) ** 2)).astype(np.float32)


class LocalSearch(Protocol):
    def shortlist(
        self, features: Features, allowed: NDArray[np.bool_], count: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
        """The best allowed images and, if they are already verified, their inlier counts."""


@dataclass(frozen=True)
class HashTable:
    buckets: Buckets
    probes: int

    def shortlist(
        self, features: Features, allowed: NDArray[np.bool_], count: int
    ) -> tuple[NDArray[np.int64], None]:
        bits = self.buckets.key_bits
        keys, _ = probe_all(
            bucket_keys(features["code"], bits),
            flip_chances(features, bits, PLAIN_PRIOR),
            min(self.probes, 1 << bits),
        )
        lengths, postings = self.buckets.read(keys.ravel())
        lengths = lengths.reshape(keys.shape)
        # Over budget, every feature gives up its least probable buckets first.
        probes = max(1, int((lengths.sum(axis=0).cumsum() <= POSTING_BUDGET).sum()))
        starts = lengths.sum(axis=1).cumsum() - lengths.sum(axis=1)
        stops = starts + lengths[:, :probes].sum(axis=1)
        tails = np.ascontiguousarray(features["code"][:, 1])
        voted, votes = count_votes(tails, starts, stops, postings, allowed, VOTE_WEIGHTS)
        return voted[smallest_with_ties(-votes, voted, count)], None


@kernel
def count_votes(
    tails: NDArray[np.uint64],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    postings: Postings,
    allowed: NDArray[np.bool_],
    weights: NDArray[np.float32],
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Ordinals and their votes. Feature i, with code bits `tails[i]`, meets `starts[i]:stops[i]`.

    A feature votes once for an image, by `weights[Hamming distance]` of its closest posting, divided
    by the root of how many images it votes for: a common feature says little.
    """
    close, ends = _close_postings(tails, starts, stops, postings, len(weights))
    # An open-addressed table of the images that get a vote: no array is as long as the collection.
    size = 1
    while size <= 2 * len(close) and size < len(allowed):
        size *= 2
    ordinals, votes = np.full(size, _NOBODY, np.uint32), np.zeros(size, np.float32)
    closeness, touched = np.zeros(size, np.uint8), np.empty(len(close), np.uint32)
    for feature in range(len(tails)):
        images = 0
        for posting in close[ends[feature] : ends[feature + 1]]:
            ordinal = posting >> 8
            if ordinal < len(allowed) and allowed[ordinal]:
                slot = ordinal & (size - 1)
                while ordinals[slot] != ordinal and ordinals[slot] != _NOBODY:
                    slot = (slot + _STRIDE) & (size - 1)
                ordinals[slot], touched[images] = ordinal, slot
                images += closeness[slot] == 0
                closeness[slot] = max(closeness[slot], len(weights) - (posting & 0xFF))
        share = np.float32(np.sqrt(images))
        for slot in touched[:images]:
            votes[slot] += weights[len(weights) - closeness[slot]] / share
            closeness[slot] = 0
    voted = np.flatnonzero(votes)
    return ordinals[voted].astype(np.int64), votes[voted]


@kernel
def _close_postings(
    tails: NDArray[np.uint64],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    postings: Postings,
    limit: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`ordinal << 8 | distance` of the postings under `limit`, and where each feature's begin."""
    close, ends = np.empty(len(postings) + 1, np.int64), np.zeros(len(tails) + 1, np.int64)
    held = np.uint64(0)
    for feature, tail in enumerate(tails):
        for row in range(np.uint64(starts[feature]), np.uint64(stops[feature])):
            theirs = np.uint64(postings[row, 1]) | np.uint64(postings[row, 2]) << np.uint64(32)
            distance = popcount(theirs ^ tail)
            close[held] = np.int64(postings[row, 0]) << 8 | distance
            held += np.uint64(distance < limit)  # a branch here would be mispredicted
        ends[feature + 1] = held
    return close[:held], ends

"""Shortlist images by their local features: probe the most likely buckets and count votes."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import Features
from leafindex.kernels import kernel, popcount
from leafindex.match.buckets import Buckets, Postings
from leafindex.match.probing import PLAIN_PRIOR, bucket_keys, flip_chances, probe_all
from leafindex.match.vectors import smallest

POSTING_BUDGET = 2_000_000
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
        keys = probe_all(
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
        votes = count_votes(tails, starts, stops, postings, allowed, VOTE_WEIGHTS)
        voted = np.flatnonzero(votes)
        return voted[smallest(-votes[voted], voted, count)], None


@kernel
def count_votes(
    tails: NDArray[np.uint64],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    postings: Postings,
    allowed: NDArray[np.bool_],
    weights: NDArray[np.float32],
) -> NDArray[np.float32]:
    """Votes by ordinal. Feature i, with code bits `tails[i]`, meets postings `starts[i]:stops[i]`.

    A feature votes once for an image, by `weights[Hamming distance]` of its closest posting, divided
    by the root of how many images it votes for: a common feature says little.
    """
    votes = np.zeros(len(allowed), np.float32)
    closeness = np.zeros(len(allowed), np.uint8)
    touched = np.empty((stops - starts).max() if len(tails) else 0, np.uint32)
    for feature in range(len(tails)):
        images = 0
        for posting in postings[starts[feature] : stops[feature]]:
            tail = np.uint64(posting[1]) | np.uint64(posting[2]) << np.uint64(32)
            close = len(weights) - popcount(tail ^ tails[feature])
            ordinal = posting[0]
            if close > 0 and ordinal < len(allowed) and allowed[ordinal]:
                if closeness[ordinal] == 0:
                    touched[images] = ordinal
                    images += 1
                closeness[ordinal] = max(closeness[ordinal], close)
        for ordinal in touched[:images]:
            votes[ordinal] += weights[len(weights) - closeness[ordinal]] / np.float32(
                np.sqrt(images)
            )
            closeness[ordinal] = 0
    return votes

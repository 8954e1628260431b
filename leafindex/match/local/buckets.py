"""Buckets of short postings: the seam between the hash table and where it is kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.profile import Profile
from leafindex.match.cache.runs import Run
from leafindex.match.local.probing import bucket_keys
from leafindex.match.stored import SpaceDescriptors, joined_features
from leafindex.store.state import State
from leafindex.support.kernels import kernel

Postings = NDArray[np.uint32]
"""(n, 3): an image's ordinal, then bits 64 to 127 of one of its codes."""

BUCKET_CAP = 1024
"""No bucket grows past this. A full one is a stop word: reading it gives nothing."""


class Buckets(Protocol):
    """The hash table at one commit."""

    @property
    def key_bits(self) -> int: ...

    def read(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.int64], Postings]:
        """Each bucket's length, and their postings end to end. Raises `OSError` if unreachable."""


def key_bits_for(images: int) -> int:
    """Wider as the collection grows, so that a query reads about as much at any size."""
    return 20 if images < 16_384 else 22 if images < 131_072 else 24


def table_width(state: State, profile: Profile) -> int:
    return (profile.local and profile.local.key_bits) or key_bits_for(state.next_ordinal)


def posting_run(rows: SpaceDescriptors, bits: int) -> Run:
    codes = joined_features(rows)["code"]
    postings = np.empty((len(codes), 3), np.uint32)
    postings[:, 0] = np.repeat(rows.ordinals, [len(image) for image in rows.descriptors])
    postings[:, 1:] = np.ascontiguousarray(codes[:, 1:2]).view(np.uint32)
    return _bucketed(bucket_keys(codes, bits), postings)


def merge_posting_runs(runs: Sequence[Run]) -> Run:
    keys = np.concatenate([np.repeat(run["keys"], np.diff(run["starts"])) for run in runs])
    return _bucketed(keys, np.concatenate([run["postings"] for run in runs]))


def key_range(run: Run, low: int, high: int) -> Run:
    first, last = run["keys"].searchsorted(np.array([low, high], np.uint32))
    starts = run["starts"][first : last + 1]
    return {
        "keys": run["keys"][first:last],
        "starts": starts - starts[0],
        "postings": run["postings"][starts[0] : starts[-1]],
    }


def _bucketed(keys: NDArray[np.uint32], postings: Postings) -> Run:
    order = keys.argsort(kind="stable")
    keys = keys[order]
    kept = np.ones(len(keys), bool)
    kept[BUCKET_CAP:] = keys[BUCKET_CAP:] != keys[:-BUCKET_CAP]
    keys = keys[kept]
    starts = np.flatnonzero(np.diff(keys.astype(np.int64), prepend=-1, append=-1))
    held = keys[starts[:-1]]
    directory = np.bincount(held // _slot_width(held) + 1, minlength=2).cumsum().astype(np.int32)
    return {
        "keys": held,
        "starts": starts,
        "directory": directory,
        "postings": postings[order[kept]],
    }


@dataclass(frozen=True)
class MemoryBuckets:
    runs: Sequence[Run]
    key_bits: int

    def read(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.int64], Postings]:
        return gather(self.pieces(keys), len(keys))

    def pieces(self, keys: NDArray[np.uint32]) -> list[Piece]:
        return [
            (*_look_up(run["keys"], run["starts"], run["directory"], keys), run["postings"])
            for run in self.runs
        ]


Piece = tuple[NDArray[np.int64], NDArray[np.int64], Postings]
"""Part of each bucket that was asked for: where it starts in the postings, and its length."""


def gather(pieces: Sequence[Piece], buckets: int) -> tuple[NDArray[np.int64], Postings]:
    """Join the pieces of each bucket, leaving out the buckets that are full."""
    lengths = sum((length for _, length, _ in pieces), np.zeros(buckets, np.int64))
    return concatenated(pieces, lengths * (lengths < BUCKET_CAP))


def concatenated(
    pieces: Sequence[Piece], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Postings]:
    """`lengths` is each bucket's total over the pieces, or 0 to leave it out."""
    postings = np.empty((lengths.sum(), 3), np.uint32)
    cursors = lengths.cumsum() - lengths
    for starts, length, source in pieces:
        _copy(source.ravel(), starts, length * (lengths > 0), postings.ravel(), cursors)
    return lengths, postings


@kernel
def _look_up(
    held: NDArray[np.uint32],
    bounds: NDArray[np.int64],
    directory: NDArray[np.int32],
    keys: NDArray[np.uint32],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """In short loops whose memory reads do not wait on one another, as a binary search's would."""
    slots = np.minimum(keys // np.uint32(_slot_width(held)), len(directory) - 2)
    firsts, lasts = directory[slots], directory[slots + 1]
    places = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        places[i] = firsts[i] + (firsts[i] < lasts[i] and held[firsts[i]] < keys[i])
    starts, lengths = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.int64)
    for i in range(len(keys)):
        at = places[i]
        while at < lasts[i] and held[at] < keys[i]:
            at += 1
        places[i] = at if at < lasts[i] and held[at] == keys[i] else -1
    for found in np.flatnonzero(places >= 0):
        at = places[found]
        starts[found], lengths[found] = bounds[at], bounds[at + 1] - bounds[at]
    return starts, lengths


@kernel
def _slot_width(held: NDArray[np.uint32]) -> int:
    """How many possible keys share a directory entry, so that about two held ones do."""
    return 1 + 2 * int(held[-1]) // len(held) if len(held) else 1


@kernel
def _copy(
    source: NDArray[np.uint32],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    target: NDArray[np.uint32],
    cursors: NDArray[np.int64],
) -> None:
    for i in range(len(starts)):
        taken, put = source[3 * starts[i] :], target[3 * cursors[i] :]
        for j in range(3 * lengths[i]):
            put[j] = taken[j]
        cursors[i] += lengths[i]

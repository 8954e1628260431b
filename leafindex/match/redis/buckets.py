"""The hash table in Redis, partitioned by the client. Redis follows the log; writers only commit."""

import hashlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafindex.blobs.protocol import Blobs
from leafindex.describe.profile import Profile
from leafindex.match.cache.runs import Run
from leafindex.match.loaders import LocalBuckets, read_features
from leafindex.match.local.buckets import (
    BUCKET_CAP,
    MemoryBuckets,
    Piece,
    Postings,
    concatenated,
    gather,
    key_range,
    merge_posting_runs,
    posting_run,
    table_width,
)
from leafindex.match.redis.partition import FULL, POSTING_BYTES, BucketValues, Mark, Partition
from leafindex.match.stored import SpaceDescriptors
from leafindex.store.log import Log
from leafindex.store.state import Segment, State
from leafindex.support.background import RetryingTask

_CHECK_SECONDS = 1.0
_HANDOVER_SECONDS = 5.0  # for other servers to move to a new table before the old one goes
_IMAGES_PER_STEP = 16  # Redis answers no query while a step runs
_KEYS_PER_STEP = 1 << 14
_MOST_QUERIES = 256  # threads start only when needed, and a query must not queue behind a hung one

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Goal:
    state: State
    profile: Profile
    bits: int

    @property
    def layout(self) -> tuple[str, int]:
        """Tables of one layout give the same answers, whatever was compacted between them."""
        return self.state.generation.name, self.bits

    @property
    def mark(self) -> Mark:
        described = (one for one in reversed(self.state.segments) if one.described)
        return next((Mark(one.end, one.key) for one in described), Mark(0, ""))

    def segments_past(self, ordinal: int) -> list[Segment]:
        past = takewhile(
            lambda one: one.end > ordinal,
            (one for one in reversed(self.state.segments) if one.described),
        )
        return list(past)[::-1]


class RedisBuckets:
    """A thread keeps Redis up to date. Images past its watermark are matched from local memory."""

    def __init__(self, blobs: Blobs, cache: Path, urls: Sequence[str], timeout: float) -> None:
        self._blobs, self._cache = blobs, cache
        self._readers = [Partition(url, timeout) for url in urls]
        self._writers = [Partition(url, max(timeout, 10)) for url in urls]
        self._pool = ThreadPoolExecutor(_MOST_QUERIES * len(urls), "redis")
        self._registry = f"leafindex:{_digest(blobs.uri)}:tables"
        self._serving: dict[tuple[str, int], tuple[str, int]] = {}
        """By layout: the newest whole table, and its lowest watermark."""
        self._recent: dict[tuple[str, int], Run] = {}
        self._goal: _Goal | None = None
        self._tidy_at = np.inf
        self._syncing, self._wake, self._closing = (
            threading.Lock(),
            threading.Event(),
            threading.Event(),
        )
        self._keeper = threading.Thread(target=self._keep, name="redis", daemon=True)

    def at(self, state: State, profile: Profile) -> RedisView:
        key_bits = table_width(state, profile)
        self._goal = goal = _Goal(state, profile, key_bits)
        if goal.layout not in self._serving:
            try:
                self.sync()
            except OSError as error:
                _log.warning("Local matching has no shortlist until Redis is back: %s", error)
        if not self._keeper.ident:
            self._keeper.start()
        self._wake.set()
        posted = self._serving.get(goal.layout, ("", state.next_ordinal))[1]
        self._recent = {
            (one.key, key_bits): self._recent.get((one.key, key_bits))
            or posting_run(read_features(self._blobs, one, profile), key_bits)
            for one in goal.segments_past(posted)
        }
        recent = MemoryBuckets(list(self._recent.values()), key_bits)
        return RedisView(self, goal.layout, min(posted, goal.mark.end), recent)

    def tidy(self, state: State, profile: Profile) -> None:
        if not profile.local or profile.local.matching != "votes":
            return
        self._goal = _Goal(state, profile, table_width(state, profile))
        while not self.sync() and self._is_current(self._goal):  # another follower is building it
            time.sleep(_CHECK_SECONDS)
        time.sleep(2 * _CHECK_SECONDS)
        self.sync(tidy=True)

    def sync(self, *, tidy: bool = False) -> bool:
        """Bring every partition up to the last state asked for. False if that must wait."""
        with self._syncing:
            goal = self._goal
            assert goal
            table = f"li:{_digest(f'{self._blobs.uri}{goal.layout}{goal.state.epoch}/{len(self._writers)}')}:"
            marks = [
                self._sync_one(goal, table, position) for position in range(len(self._writers))
            ]
            if None in marks:
                return False
            if self._serving.get(goal.layout, ("", 0))[0] != table:
                self._tidy_at = time.monotonic() + _HANDOVER_SECONDS
            self._serving[goal.layout] = table, min(mark.end for mark in marks if mark)
            if (tidy or time.monotonic() > self._tidy_at) and self._is_current(goal):
                for partition in self._writers:
                    partition.drop_others(self._registry, table)
                self._tidy_at = np.inf
            return True

    def read(
        self, layout: tuple[str, int], keys: NDArray[np.uint32], posted: int
    ) -> tuple[list[Piece], NDArray[np.int64]]:
        """Each partition's piece, and for each key the watermark it was read at: at least `posted`."""
        if layout not in self._serving:
            raise ConnectionError("the hash table is not in Redis yet")
        table, count = self._serving[layout][0], len(self._readers)
        keys, asked = np.unique(keys, return_inverse=True)  # like features probe the same buckets
        shares = [np.flatnonzero(keys % count == position) for position in range(count)]
        scatter = self._pool.map if count > 1 else map
        replies = scatter(lambda one, share: one.read(table, keys[share]), self._readers, shares)
        pieces, marks = [], np.empty(len(keys), np.int64)
        for share, (mark, values) in zip(shares, replies, strict=True):
            if mark is None or mark.end < posted:
                self._wake.set()
                raise ConnectionError(
                    "Redis has lost part of the hash table, which is being rebuilt"
                )
            marks[share] = mark.end
            starts, lengths, postings = _piece(share, values, len(keys))
            pieces.append((starts[asked], lengths[asked], postings))
        return pieces, marks[asked]

    def close(self) -> None:
        self._closing.set()
        self._wake.set()
        if self._keeper.ident:
            self._keeper.join()
        self._pool.shutdown()
        for partition in (*self._readers, *self._writers):
            partition.close()

    def _keep(self) -> None:
        attempt = RetryingTask(self.sync, "Redis is behind the index")
        while not self._closing.is_set():
            self._wake.clear()
            attempt()
            self._wake.wait(_CHECK_SECONDS)

    def _sync_one(self, goal: _Goal, table: str, position: int) -> Mark | None:
        partition = self._writers[position]
        mark = partition.mark(table)
        if mark is None or not self._is_ours(goal, mark):
            partition.require_no_eviction()
            built = self._is_current(goal) and partition.build(
                self._registry, table, self._whole(goal, position), mark, goal.mark
            )
            return goal.mark if built else None
        for segment in goal.segments_past(mark.end):
            rows = read_features(self._blobs, segment, goal.profile)
            while mark and mark.end < segment.end and not self._closing.is_set():
                after = Mark(min(mark.end + _IMAGES_PER_STEP, segment.end), segment.key)
                step = slice(*rows.ordinals.searchsorted([mark.end, after.end]))
                run = posting_run(
                    SpaceDescriptors(rows.ordinals[step], rows.descriptors[step]), goal.bits
                )
                applied = partition.append(table, self._share(run, position), mark, after)
                mark = after if applied else partition.mark(table)  # another follower was first
        return mark

    def _is_ours(self, goal: _Goal, mark: Mark) -> bool:
        """False for a table of another history: the store was restored from a backup, say."""
        if mark.end == 0 or any(
            one.key == mark.segment for one in goal.segments_past(mark.end - 1)
        ):
            return True
        latest = Log(self._blobs).follow(goal.state)
        return latest.epoch != goal.state.epoch or any(
            one.key == mark.segment for one in latest.segments
        )

    def _is_current(self, goal: _Goal) -> bool:
        """A follower that lags must neither bring back an old table nor drop a new one."""
        latest = Log(self._blobs).follow(goal.state)
        return latest.epoch == goal.state.epoch and table_width(latest, goal.profile) == goal.bits

    def _whole(self, goal: _Goal, position: int) -> Iterator[BucketValues]:
        runs = LocalBuckets(self._blobs, self._cache).at(goal.state, goal.profile).runs
        for low in range(0, 1 << goal.bits, _KEYS_PER_STEP):
            parts = [key_range(run, low, low + _KEYS_PER_STEP) for run in runs]
            if self._closing.is_set():
                raise ConnectionError("closed before the hash table was whole")
            if any(len(part["keys"]) for part in parts):
                yield self._share(merge_posting_runs(parts), position)

    def _share(self, run: Run, position: int) -> BucketValues:
        mine = np.flatnonzero(run["keys"] % len(self._writers) == position)
        data, bounds = run["postings"].tobytes(), run["starts"] * POSTING_BYTES
        spans = zip(bounds[mine].tolist(), bounds[mine + 1].tolist(), strict=True)
        full = BUCKET_CAP * POSTING_BYTES
        return run["keys"][mine], [data[a:b] if b - a < full else FULL for a, b in spans]


@dataclass(frozen=True)
class RedisView:
    source: RedisBuckets
    layout: tuple[str, int]
    posted: int
    """Images below this ordinal must be in Redis; `recent` holds the rest."""
    recent: MemoryBuckets

    @property
    def key_bits(self) -> int:
        return self.recent.key_bits

    def read(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.int64], Postings]:
        pieces, marks = self.source.read(self.layout, keys, self.posted)
        for piece in self.recent.pieces(keys):
            lengths, postings = concatenated([piece], piece[1])
            bucket = np.repeat(np.arange(len(keys)), lengths)
            unposted = postings[:, 0] >= marks[bucket]
            lengths = np.bincount(bucket[unposted], minlength=len(keys))
            pieces.append((lengths.cumsum() - lengths, lengths, postings[unposted]))
        return gather(pieces, len(keys))


def _piece(share: NDArray[np.int64], values: Sequence[bytes | None], buckets: int) -> Piece:
    held = [value or b"" for value in values]
    sizes = np.fromiter(map(len, held), np.int64, len(held))
    full = sizes == len(FULL)
    for position in np.flatnonzero(full):
        held[position] = b""
    counts = sizes // POSTING_BYTES
    starts, lengths = np.zeros((2, buckets), np.int64)
    starts[share], lengths[share] = counts.cumsum() - counts, np.where(full, BUCKET_CAP, counts)
    return starts, lengths, np.frombuffer(b"".join(held), np.uint32).reshape(-1, 3)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]

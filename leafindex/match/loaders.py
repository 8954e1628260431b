"""Keep shards and the hash table in step with the log, in this process."""

import hashlib
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol

from leafindex.blobs.protocol import Blobs
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.networks.weights import cache_folder
from leafindex.describe.profile import Profile
from leafindex.match.cache.runs import Run, Runs, concatenate, prune
from leafindex.match.copies.signatures import merge_signature_runs, signature_run, signatures
from leafindex.match.copies.thumbnail import Thumbnail
from leafindex.match.local.buckets import (
    Buckets,
    MemoryBuckets,
    merge_posting_runs,
    posting_run,
    table_width,
)
from leafindex.match.stored import SpaceDescriptors, read_descriptors
from leafindex.match.vectors.metric import Metric
from leafindex.match.vectors.shard import (
    Shard,
    Shards,
    ShardsInProcess,
    code_run,
    merge_vector_runs,
    vector_run,
)
from leafindex.store.segments import THUMBNAIL, read_part
from leafindex.store.state import Segment, State


class ShardSource(Protocol):
    def at(self, state: State, profile: Profile, metric: Metric) -> Shards:
        """The shards at a commit; `metric` is that of the commit's fit. Commits never go back."""

    def close(self) -> None: ...


class BucketSource(Protocol):
    def at(self, state: State, profile: Profile) -> Buckets: ...

    def tidy(self, state: State, profile: Profile) -> None:
        """After a compaction, drop what is kept of earlier epochs outside the cache folder."""

    def close(self) -> None: ...


class RunFamily:
    """Runs of one sort. A new epoch or variant starts afresh, and clears away what it outdates."""

    def __init__(self, cache: Path, sort: str) -> None:
        self._cache, self._sort = cache, sort
        self._version: tuple[int, str] | None = None

    def cover(
        self,
        state: State,
        variant: str,
        build: Callable[[Segment], Run],
        merge: Callable[[Sequence[Run]], Run] = concatenate,
    ) -> list[Run]:
        if (state.epoch, variant) != self._version:
            folder = self._cache / self._sort / variant
            self._version, self._runs = (state.epoch, variant), Runs(folder, build, merge)
            prune(self._cache.glob(f"{self._sort}/*/*"), state.segments)
            for stale in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(stale, ignore_errors=True)
        return self._runs.cover(state.segments)


def cache_of(blobs: Blobs) -> Path:
    """Where this machine keeps what it derives from an index. Safe to delete."""
    if blobs.local_folder:
        return blobs.local_folder / "cache"
    return cache_folder() / "indexes" / hashlib.sha256(blobs.uri.encode()).hexdigest()[:16]


def prune_cache(cache: Path, state: State) -> None:
    """Delete every cached run, of any sort, that was made from a segment that has been replaced."""
    prune(cache.glob("*/*/*"), state.segments)


class ShardLoader:
    """One shard: the images whose ordinal leaves `position` when divided by `count`."""

    def __init__(self, blobs: Blobs, cache: Path, position: int = 0, count: int = 1) -> None:
        self._blobs = blobs
        self._holds: Callable[[int], bool] = lambda ordinal: ordinal % count == position
        self._vectors = RunFamily(cache, f"vectors-{position}-of-{count}")
        self._codes = RunFamily(cache, f"codes-{position}-of-{count}")

    def at(self, state: State, profile: Profile, metric: Metric) -> Shard:
        return Shard(self.vectors(state, profile, metric), self.codes(state, profile))

    def vectors(self, state: State, profile: Profile, metric: Metric) -> list[Run]:
        spaces = profile.vector_spaces

        def build(segment: Segment) -> Run:
            return vector_run(
                read_descriptors(self._blobs, segment, spaces, self._holds), spaces, metric
            )

        fit = PurePosixPath(state.fit or "unfitted").stem
        return self._vectors.cover(state, fit, build, merge_vector_runs) if spaces else []

    def codes(self, state: State, profile: Profile) -> list[Run]:
        def build(segment: Segment) -> Run:
            return code_run(read_features(self._blobs, segment, profile, self._holds))

        return self._codes.cover(state, "whole", build) if profile.local else []


class LocalShards:
    def __init__(self, blobs: Blobs, cache: Path, count: int = 1) -> None:
        self._loaders = [ShardLoader(blobs, cache, position, count) for position in range(count)]

    def at(self, state: State, profile: Profile, metric: Metric) -> Shards:
        return ShardsInProcess([loader.at(state, profile, metric) for loader in self._loaders])

    def close(self) -> None:
        """Nothing is held but memory."""


class LocalBuckets:
    def __init__(self, blobs: Blobs, cache: Path) -> None:
        self._blobs, self._postings = blobs, RunFamily(cache, "postings")

    def at(self, state: State, profile: Profile) -> MemoryBuckets:
        key_bits = table_width(state, profile)

        def build(segment: Segment) -> Run:
            return posting_run(read_features(self._blobs, segment, profile), key_bits)

        runs = self._postings.cover(state, f"{key_bits}-bits", build, merge_posting_runs)
        return MemoryBuckets(runs, key_bits)

    def tidy(self, state: State, profile: Profile) -> None:
        """It keeps nothing elsewhere."""

    def close(self) -> None:
        """Nothing is held but memory."""


class SignatureLoader:
    """Loads nothing until it is first asked, since `identify` has no use for signatures."""

    def __init__(self, cache: Path) -> None:
        self._family, self._lock = RunFamily(cache, "signatures"), threading.Lock()
        self._latest: tuple[int, list[Run]] | None = None

    def at(self, blobs: Blobs, state: State) -> list[Run]:
        """Runs for this commit or a later one."""

        def build(segment: Segment) -> Run:
            jpegs = read_part(blobs, segment.key, [THUMBNAIL])[THUMBNAIL].to_pylist()
            rows = zip(segment.ordinals().tolist(), jpegs, strict=True)
            return signature_run((at, signatures(Thumbnail(jpeg))) for at, jpeg in rows if at >= 0)

        if (latest := self._latest) and latest[0] >= state.commit:
            return latest[1]
        with self._lock:
            if not self._latest or self._latest[0] < state.commit:
                self._latest = (
                    state.commit,
                    self._family.cover(state, "1", build, merge_signature_runs),
                )
            return self._latest[1]

    def follow(self, blobs: Blobs, state: State) -> None:
        if self._latest:
            self.at(blobs, state)


def read_features(
    blobs: Blobs, segment: Segment, profile: Profile, wanted: Callable[[int], bool] = lambda _: True
) -> SpaceDescriptors:
    assert profile.local
    return read_descriptors(blobs, segment, profile.local.spaces(), wanted)[LOCAL]

"""Keep shards and the hash table in step with the log, in this process."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol

from leafindex.blobs.protocol import Blobs
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.profile import Profile
from leafindex.match.batch import Rows, read_batch
from leafindex.match.buckets import Buckets, MemoryBuckets, merge_posting_runs, posting_run
from leafindex.match.metric import Metric
from leafindex.match.runs import Run, Runs, concatenate
from leafindex.match.shard import Shard, Shards, ShardsInProcess, code_run, vector_run
from leafindex.store.state import Segment, State


class ShardSource(Protocol):
    def at(self, state: State, profile: Profile, metric: Metric) -> Shards:
        """The shards at a commit; `metric` is that of the commit's fit. Commits never go back."""


class BucketSource(Protocol):
    def at(self, state: State, profile: Profile, key_bits: int) -> Buckets: ...


class RunFamily:
    """Runs of one sort. A new epoch or variant starts afresh and clears away the old one's files."""

    def __init__(self, cache: Path, sort: str) -> None:
        self._cache, self._sort = cache, sort
        self._folder: Path | None = None

    def cover(
        self,
        state: State,
        variant: str,
        build: Callable[[Segment], Run],
        merge: Callable[[Sequence[Run]], Run] = concatenate,
    ) -> list[Run]:
        folder = self._cache / f"{state.epoch:012d}" / self._sort / variant
        if folder != self._folder:
            self._folder, self._runs = folder, Runs(folder, build, merge)
            clear_older_epochs(self._cache, state)
            for stale in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(stale, ignore_errors=True)
        return self._runs.cover(state.segments)


def clear_older_epochs(cache: Path, state: State) -> None:
    for folder in cache.glob("[0-9]" * 12):
        if int(folder.name) < state.epoch:
            shutil.rmtree(folder, ignore_errors=True)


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
            return vector_run(read_batch(self._blobs, segment, spaces, self._holds), spaces, metric)

        return (
            self._vectors.cover(state, PurePosixPath(state.fit or "unfitted").stem, build)
            if spaces
            else []
        )

    def codes(self, state: State, profile: Profile) -> list[Run]:
        def build(segment: Segment) -> Run:
            return code_run(read_features(self._blobs, segment, profile, self._holds))

        return self._codes.cover(state, "whole", build) if profile.local else []


class LocalShards:
    def __init__(self, blobs: Blobs, cache: Path, count: int = 1) -> None:
        self._loaders = [ShardLoader(blobs, cache, position, count) for position in range(count)]

    def at(self, state: State, profile: Profile, metric: Metric) -> Shards:
        return ShardsInProcess([loader.at(state, profile, metric) for loader in self._loaders])


class LocalBuckets:
    def __init__(self, blobs: Blobs, cache: Path) -> None:
        self._blobs, self._postings = blobs, RunFamily(cache, "postings")

    def at(self, state: State, profile: Profile, key_bits: int) -> Buckets:
        def build(segment: Segment) -> Run:
            return posting_run(read_features(self._blobs, segment, profile), key_bits)

        runs = self._postings.cover(state, f"{key_bits}-bits", build, merge_posting_runs)
        return MemoryBuckets(runs, key_bits)


def read_features(
    blobs: Blobs, segment: Segment, profile: Profile, wanted: Callable[[int], bool] = lambda _: True
) -> Rows:
    assert profile.local
    return read_batch(blobs, segment, profile.local.spaces(), wanted)[LOCAL]

"""Vector shards as Ray actors that restart by themselves and load from the store."""

import logging
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError

from leafindex.blobs import open_blobs
from leafindex.coordinator.fitted import Fit
from leafindex.describe.local.rmmh import FEATURE, Features
from leafindex.describe.profile import Profile, parse_profile
from leafindex.distributed.connection import channels_named
from leafindex.distributed.placement import shard_resources
from leafindex.errors import unexpected
from leafindex.match.loaders import ShardLoader, cache_of
from leafindex.match.vectors.metric import Metric
from leafindex.match.vectors.shard import (
    Hits,
    OrdinalsBySpace,
    Query,
    QueryVector,
    Scores,
    Shard,
    prepare_query,
)
from leafindex.store.log import Log
from leafindex.store.state import State
from leafindex.support.memory import ONE_ARENA, release_freed_memory

_CONCURRENCY = 4
_MOST_PENDING = 256  # beyond this a shard is hanging, and calls to it fail at once
_LOAD_SECONDS = 600

_log = logging.getLogger(__name__)

Version = tuple[str, str | None]
"""A generation and a fit. Query vectors only mean something to a shard of their own version."""


class ShardActor:
    def __init__(self, uri: str, position: int, count: int) -> None:
        # Nothing is read here: an actor whose constructor fails is never restarted.
        self._blobs = open_blobs(uri)
        self._loader = ShardLoader(self._blobs, cache_of(self._blobs), position, count)
        self._loaded: deque[tuple[State, Profile, Fit, Shard]] = deque(maxlen=2)
        self._lock = threading.Lock()

    def catch_up(self, commit: int) -> None:
        if self._loaded and self._loaded[-1][0].commit >= commit:
            return
        with self._lock:
            log, last = Log(self._blobs), self._loaded[-1] if self._loaded else None
            state = log.follow(last[0]) if last else log.latest()
            if last and _version(last[0]) == _version(state):
                self._loaded[-1] = (
                    state,
                    last[1],
                    last[2],
                    self._loader.at(state, last[1], last[2].metric),
                )
            else:
                profile, fit = (
                    parse_profile(state.generation.profile, self._blobs.uri),
                    Fit.load(self._blobs, state),
                )
                self._loaded.append(
                    (state, profile, fit, self._loader.at(state, profile, fit.metric))
                )
            if not last or (last[0].fit, last[0].epoch) != (state.fit, state.epoch):
                release_freed_memory()

    def shortlist(
        self,
        commit: int,
        version: Version,
        query: Mapping[str, QueryVector],
        allowed: NDArray[np.uint8],
        count: int,
        probes: int,
    ) -> dict[str, Hits]:
        state, shard = self._at(commit, version)
        mask = np.unpackbits(allowed, count=state.next_ordinal).view(
            bool
        )  # newer images are left out
        return shard.shortlist(query, mask, count, probes)

    def score(
        self,
        commit: int,
        version: Version,
        query: Query,
        ordinals: OrdinalsBySpace,
        vectors_of: OrdinalsBySpace,
    ) -> Scores:
        return self._at(commit, version)[1].score(query, ordinals, vectors_of)

    def features(
        self, commit: int, version: Version, ordinals: NDArray[np.int64]
    ) -> dict[int, Features]:
        return self._at(commit, version)[1].features(ordinals)

    def _at(self, commit: int, version: Version) -> tuple[State, Shard]:
        self.catch_up(commit)
        for state, _, _, shard in list(self._loaded):
            if _version(state) == version and state.commit >= commit:
                return state, shard
        raise LookupError("the query names a fit that this shard has left behind")


class RayShards:
    """The actors belong to this process, and end with it."""

    def __init__(self, uri: str, count: int, deadline: float) -> None:
        self._uri, self._count, self._deadline = uri, count, deadline
        self.actors: list[Any] = []
        self._loaded: tuple[Version, int, bool] | None = None

    def at(self, state: State, profile: Profile, metric: Metric) -> RemoteShards:
        if not self.actors:
            actor = ray.remote(ShardActor).options(
                resources=shard_resources(),
                num_cpus=0,  # they must not wait for cores that a nightly ingest holds
                max_restarts=-1,
                max_concurrency=_CONCURRENCY,
                max_pending_calls=_MOST_PENDING,
                scheduling_strategy="SPREAD",
                runtime_env={"env_vars": ONE_ARENA | channels_named(profile)},
                enable_task_events=False,  # or Ray's head keeps a record of every query
            )
            self.actors = [actor.remote(self._uri, at, self._count) for at in range(self._count)]
        shards = RemoteShards(self.actors, state, self._deadline)
        # A few new images load within a query's deadline. Reloading everything may not.
        loaded = _version(state), state.epoch, bool(state.segments)
        if loaded == self._loaded:
            shards.scatter("catch_up", 0, state.commit)
        else:
            _warm_up(replace(shards, deadline=_LOAD_SECONDS), profile, metric)
        self._loaded = loaded
        return shards

    def close(self) -> None:
        for actor in self.actors if ray.is_initialized() else ():
            ray.kill(actor)


@dataclass(frozen=True)
class RemoteShards:
    actors: Sequence[Any]
    state: State
    deadline: float

    def shortlist(
        self,
        query: Mapping[str, QueryVector],
        allowed: NDArray[np.bool_],
        count: int,
        probes: int,
    ) -> Sequence[dict[str, Hits] | None]:
        at = self.state.commit, _version(self.state)
        return self.scatter(
            "shortlist", self.deadline, *at, query, np.packbits(allowed), count, probes
        )

    def score(
        self, query: Query, ordinals: OrdinalsBySpace, vectors_of: OrdinalsBySpace
    ) -> Sequence[Scores | None]:
        at = self.state.commit, _version(self.state)
        return self.scatter("score", self.deadline, *at, query, ordinals, vectors_of)

    def features(self, ordinals: NDArray[np.int64]) -> Sequence[dict[int, Features] | None]:
        at = self.state.commit, _version(self.state)
        return self.scatter("features", self.deadline, *at, ordinals)

    def scatter(self, method: str, seconds: float, *arguments: Any) -> list[Any]:
        """Each actor's answer; None from one that failed or was late."""
        calls = {}
        for position, actor in enumerate(self.actors):
            with suppress(RayError):
                calls[getattr(actor, method).remote(*arguments)] = position
        answers: list[Any] = [None] * len(self.actors)
        for call in (
            ray.wait(list(calls), num_returns=len(calls), timeout=seconds)[0] if calls else ()
        ):
            try:
                answers[calls[call]] = ray.get(call)
            except RayError as error:
                cause = getattr(error, "cause", None)
                # The text of Ray's own error holds the actor's traceback.
                shown = (error if unexpected(cause) else cause) if cause else "it died"
                _log.warning("Shard %d failed: %s", calls[call], shown)
        return answers


def _warm_up(shards: RemoteShards, profile: Profile, metric: Metric) -> None:
    """A made-up query, so that no real one waits for a shard to load or a kernel to compile."""
    blank = {
        one.key: np.zeros(8, FEATURE) if one.metric == "matches" else np.ones(one.dimension)
        for one in profile.spaces
    }
    query, images = prepare_query(blank, profile.spaces, metric), shards.state.next_ordinal
    vectors = {key: one for key, one in query.items() if isinstance(one, QueryVector)}
    shards.shortlist(
        vectors, np.ones(images, bool), 1, int(all(len(one.cells) for one in vectors.values()))
    )
    shards.score(query, dict.fromkeys(query, np.arange(max(0, images - 64), images)), {})


def _version(state: State) -> Version:
    return state.generation.name, state.fit

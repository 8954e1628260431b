"""Open or create an index."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from leafindex.blobs import open_blobs
from leafindex.blobs.protocol import Blobs
from leafindex.coordinator.snapshot import Backends, stored_profile
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.profile import DEFAULT_PROFILE, Profile, built_in_profiles, load_profile
from leafindex.distributed.connection import connect
from leafindex.errors import NotFoundError, UsageError
from leafindex.index.index import Index
from leafindex.ingest.driver import Extraction
from leafindex.ingest.generation import Extractors, new_generation
from leafindex.match.loaders import BucketSource, LocalBuckets, LocalShards, ShardSource, cache_of
from leafindex.store.log import Log
from leafindex.store.state import Commit
from leafindex.store.store import Store

_OWN_NAMES = {"models", "drafts", "commits", "cache"}

_log = logging.getLogger(__name__)


def open(
    uri: str | os.PathLike[str],
    *,
    create: bool = False,
    profile: str | Path | None = None,
    device: str | None = None,
    shards: int = 1,
    redis: str | Sequence[str] | None = None,
    ray: str | None = None,
    workers: int | None = None,
    gpu_share: float = 1.0,
    deadline: float = 2.0,
) -> Index:
    """Open the index in a folder or under `s3://bucket/prefix`.

    With `create`, a missing index is made, with `profile`: a built-in name or a TOML file.
    `device` is `auto`, `cpu`, `cpu-float` or `cuda`; by default `$LEAFINDEX_DEVICE`, else `auto`.

    `redis` keeps the hash table there: one URL, or several in the same order everywhere. `ray`, an
    address or `local`, runs the `shards` as actors and ingests on `workers` actors (by default, as
    many as fit), each with `gpu_share` of a GPU. `deadline` is how many seconds one step of a query
    waits for a shard or for Redis.
    """
    if shards < 1:
        raise UsageError("there must be at least one shard")
    blobs, runtime = open_blobs(os.fspath(uri)), Runtime(device) if device else Runtime()
    wanted = load_profile(profile) if profile else None
    try:
        store = Store(blobs)
    except NotFoundError:
        if not create:
            raise
        _refuse_other_files(blobs)
        Log(blobs).start(
            Commit(generation=new_generation(blobs, wanted or load_profile(DEFAULT_PROFILE)))
        )
        store = Store(blobs)
    if wanted:
        _check_profile(stored_profile(store.catalogue), wanted, f"{profile}", blobs.uri)
    backends = Backends(
        cache_of(blobs), _shards(blobs, shards, ray, deadline), _buckets(blobs, redis, deadline)
    )
    cluster = _extractor_pool(blobs, runtime, workers, gpu_share) if ray else None
    return Index(store, backends, Extractors(blobs, runtime), cluster)


def _check_profile(held: Profile, wanted: Profile, name: str, uri: str) -> None:
    if wanted.descriptor_spec != held.descriptor_spec:
        if name == held.name and name in built_in_profiles():  # as a nightly job goes on naming it
            _log.info(
                "The index keeps an earlier %s; `leafindex reindex --profile %s` renews it.",
                name,
                name,
            )
            return
        raise UsageError(
            f"{uri} was created with the profile {held.name}, which differs from {name}: "
            f"use another index, or change this one with `leafindex reindex --profile {name}`"
        )
    own = held.search_settings
    if other := [key for key, value in wanted.search_settings.items() if own[key] != value]:
        _log.info(
            "The index keeps its own %s; `leafindex configure` changes that.", ", ".join(other)
        )


def _shards(blobs: Blobs, count: int, ray: str | None, deadline: float) -> ShardSource:
    if not ray:
        return LocalShards(blobs, cache_of(blobs), count)
    connect(ray)  # before anything imports Ray, which reads its settings then
    from leafindex.distributed.shards import RayShards

    return RayShards(blobs.uri, count, deadline)


def _buckets(blobs: Blobs, redis: str | Sequence[str] | None, deadline: float) -> BucketSource:
    if not redis:
        return LocalBuckets(blobs, cache_of(blobs))
    from leafindex.match.redis.buckets import RedisBuckets

    return RedisBuckets(
        blobs, cache_of(blobs), redis.split() if isinstance(redis, str) else redis, deadline
    )


def _extractor_pool(
    blobs: Blobs, runtime: Runtime, workers: int | None, gpu_share: float
) -> Extraction:
    from leafindex.distributed.extractors import ExtractorPool

    return ExtractorPool(blobs.uri, runtime.requested, workers, gpu_share).extract


def _refuse_other_files(blobs: Blobs) -> None:
    """A mistyped --index must not scatter an index among someone's photographs."""
    folder = blobs.local_folder
    if folder is None or not folder.exists():
        return
    if not folder.is_dir() or {path.name for path in folder.glob("[!.]*")} - _OWN_NAMES - {
        "lost+found"
    }:
        raise UsageError(f"{blobs.uri} holds other files and no index: name a new or empty folder")

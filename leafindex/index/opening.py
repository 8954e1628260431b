"""Open or create an index."""

import hashlib
import os
from pathlib import Path

from leafindex.blobs import open_blobs
from leafindex.blobs.protocol import Blobs
from leafindex.coordinator.follower import Backends
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.networks.weights import cache_folder
from leafindex.describe.profile import DEFAULT_PROFILE, load_profile, parse_profile
from leafindex.errors import NotFoundError, UsageError
from leafindex.index.engine import Engine
from leafindex.index.index import Index
from leafindex.ingest.generation import new_generation
from leafindex.match.loaders import LocalBuckets, LocalShards
from leafindex.store.log import Log
from leafindex.store.state import Commit
from leafindex.store.store import Store

_OWN_NAMES = {"models", "drafts", "commits"}


def open(
    uri: str | os.PathLike[str],
    *,
    create: bool = False,
    profile: str | Path | None = None,
    device: str | None = None,
    shards: int = 1,
) -> Index:
    """Open the index in a folder.

    With `create`, a missing index is made, with `profile`: a built-in name or a TOML file.
    `device` is `auto`, `cpu`, `cpu-float` or `cuda`; by default `$LEAFINDEX_DEVICE`, else `auto`.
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
        held = parse_profile(store.catalogue.state.generation.profile, blobs.uri)
        if wanted.model_dump(exclude={"name"}) != held.model_dump(exclude={"name"}):
            raise UsageError(
                f"{blobs.uri} was created with the profile {held.name}, which differs from {profile}: "
                f"use another index, or change this one with `leafindex reindex --profile {profile}`"
            )
    cache = _cache_of(blobs)
    backends = Backends(cache, LocalShards(blobs, cache, shards), LocalBuckets(blobs, cache))
    return Index(Engine(store, backends, runtime))


def _refuse_other_files(blobs: Blobs) -> None:
    """Compaction deletes what it does not recognise, so an index never moves in with other files."""
    folder = blobs.local_folder
    if folder is None or not folder.exists():
        return
    if not folder.is_dir() or {path.name for path in folder.glob("[!.]*")} - _OWN_NAMES - {
        "lost+found"
    }:
        raise UsageError(f"{blobs.uri} holds other files and no index: name a new or empty folder")


def _cache_of(blobs: Blobs) -> Path:
    if blobs.local_folder:
        return blobs.local_folder / "cache"
    return cache_folder() / "indexes" / hashlib.sha256(blobs.uri.encode()).hexdigest()[:16]

"""Compaction, erasure and reindexing. All of them are safe while the index is being served."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from leafindex.describe.local.rmmh import HashModel
from leafindex.describe.profile import Profile, load_profile, parse_profile
from leafindex.errors import BadInputError, UsageError
from leafindex.fit.refit import refit
from leafindex.images.decode import decode
from leafindex.images.picture import Picture
from leafindex.index.engine import Engine
from leafindex.ingest.generation import new_generation
from leafindex.ingest.reindex import Reindex
from leafindex.ingest.rereading import parts_holding
from leafindex.match.loaders import prune_cache
from leafindex.sources.collection import Collection
from leafindex.sources.download import Downloader
from leafindex.sources.part import Item
from leafindex.store.compaction import GRACE_SECONDS, rewrite, sweep
from leafindex.store.sealed import read_sealed

_FOLLOWERS_SECONDS = 2  # servers see a commit within a second
_HASH_PICTURES, _LEAST_HASH_FEATURES = 200, 2000


@dataclass(frozen=True)
class Compaction:
    segments_before: int
    segments: int
    images_dropped: int
    """Removed images that no segment in use holds any more."""
    files_deleted: int
    bytes_deleted: int
    files_waiting: int
    """Replaced files that a later compaction deletes, once no reader can need them."""


def compact(engine: Engine, *, purge: bool = False) -> Compaction:
    store = engine.store
    before = len(store.refresh().state.segments)
    dropped = rewrite(store)
    if purge and store.catalogue.state.fit:  # a fit is made of its sample's descriptors
        engine.wait_for_fit()
        refit(store, engine.runtime.threads)
    engine.wrote()
    if purge:
        time.sleep(_FOLLOWERS_SECONDS)
    swept = sweep(store, 0 if purge else GRACE_SECONDS)
    state = store.catalogue.state
    prune_cache(engine.backends.cache, state)
    engine.backends.buckets.tidy(state, parse_profile(state.generation.profile, store.blobs.uri))
    return Compaction(
        before, len(state.segments), dropped, swept.files, swept.bytes, len(state.retired)
    )


def reindex(
    engine: Engine,
    elsewhere: Collection | None,
    *,
    profile: str | Path | None,
    fit_hash: bool,
    allow_private: bool,
    progress: Callable[[int], None],
) -> None:
    done = 0

    def tick(inputs: int) -> None:
        nonlocal done
        progress(done := done + inputs)

    store, downloader = engine.store, Downloader(allow_private)
    old = store.refresh().state.generation
    wanted = load_profile(profile) if profile else parse_profile(old.profile, store.blobs.uri)
    if fit_hash:
        model = _fitted_hash_model(engine, wanted, downloader)
    else:
        model = HashModel.from_bytes(read_sealed(store.blobs, old.hash_model))
    run = Reindex(
        store, new_generation(store.blobs, wanted, model), engine.harvester, downloader, tick
    )
    run.run(elsewhere.parts() if elsewhere else (), engine.runtime.threads)
    engine.wrote()


def _fitted_hash_model(engine: Engine, profile: Profile, downloader: Downloader) -> HashModel:
    if profile.local is None:
        raise UsageError(f"the {profile.name} profile has no local channel to fit a hash model for")
    catalogue, descriptors = engine.store.catalogue, []
    chosen = np.random.default_rng(0).permutation(catalogue.live_ordinals())[:_HASH_PICTURES]
    origins = [(record.id, record.origins[0]) for record in catalogue.records(chosen)]
    items = (
        item
        for part in parts_holding(catalogue.blobs.uri, origins, downloader)
        for item in part.items()
    )
    for item in islice((item for item in items if isinstance(item, Item)), _HASH_PICTURES):
        with suppress(BadInputError):  # the reindex itself names it
            descriptors.append(profile.local.features(Picture(decode(item.read(), item.source)))[1])
    if sum(map(len, descriptors)) < _LEAST_HASH_FEATURES:
        raise UsageError("too few of the collection's images can be read to fit a hash model")
    return HashModel.train(np.concatenate(descriptors))

"""Turn the store's newest commit into a snapshot that queries can read."""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.gallery import Gallery
from leafindex.coordinator.vote import Ballot
from leafindex.describe.profile import Profile, parse_profile
from leafindex.match.batch import Rows
from leafindex.match.hash_table import HashTable, LocalSearch
from leafindex.match.loaders import BucketSource, ShardSource, read_features
from leafindex.match.neighbours import NeighbourSearch
from leafindex.store.catalogue import Catalogue, Where
from leafindex.store.store import Store


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything at one commit. It never changes."""

    catalogue: Catalogue
    gallery: Gallery
    fit: Fit

    @property
    def profile(self) -> Profile:
        return self.gallery.profile

    def voters(self, where: Where | None = None) -> NDArray[np.bool_]:
        return self._labelled & self.catalogue.matching(where) if where else self._labelled

    def ballot(self, ordinals: NDArray[np.int64]) -> Ballot:
        """Label sizes ignore filters: in a self-test, the one that had shrunk would be the answer."""
        labels, plants = (self.catalogue.codes(name, ordinals) for name in ("label", "plant"))
        return Ballot(labels, plants, self._label_sizes[labels])

    @cached_property
    def _label_sizes(self) -> NDArray[np.int64]:
        return np.bincount(self.catalogue.codes("label"))

    @cached_property
    def _labelled(self) -> NDArray[np.bool_]:
        return self.catalogue.codes("label") > 0


@dataclass(frozen=True)
class Backends:
    cache: Path
    shards: ShardSource
    buckets: BucketSource


class Follower:
    def __init__(self, store: Store, backends: Backends) -> None:
        self._store, self._backends = store, backends
        self._lock = threading.Lock()
        self.latest: Snapshot | None = None

    def catch_up(self, *, wait: bool = True) -> Snapshot:
        """A snapshot of what the store has seen. Without `wait`, an older one while that is loading."""
        latest = self.latest
        if latest and latest.catalogue is self._store.catalogue:
            return latest
        if not self._lock.acquire(blocking=wait or latest is None):
            assert latest
            return latest
        try:
            catalogue = self._store.catalogue
            if self.latest is None or self.latest.catalogue is not catalogue:
                self.latest = self._load(catalogue, self.latest)
            return self.latest
        finally:
            self._lock.release()

    def _load(self, catalogue: Catalogue, before: Snapshot | None) -> Snapshot:
        state = catalogue.state
        if before and before.catalogue.state.generation.name == state.generation.name:
            profile = before.profile
        else:
            before, profile = None, parse_profile(state.generation.profile, catalogue.blobs.uri)
        kept = before.fit if before and before.catalogue.state.fit == state.fit else None
        fit = kept or Fit.load(catalogue.blobs, state)
        shards = self._backends.shards.at(state, profile, fit.metric)
        local = self._local_search(catalogue, profile, before)
        return Snapshot(catalogue, Gallery(profile, fit.metric, shards, local), fit)

    def _local_search(
        self, catalogue: Catalogue, profile: Profile, before: Snapshot | None
    ) -> LocalSearch | None:
        state, settings = catalogue.state, profile.local
        if settings is None:
            return None
        if settings.matching == "votes":
            return HashTable(self._backends.buckets.at(state, profile), settings.probes)
        if before and before.catalogue.state.segments == state.segments:
            return before.gallery.local
        parts = [
            read_features(catalogue.blobs, one, profile) for one in state.segments if one.described
        ]
        ordinals = np.concatenate([np.empty(0, np.int64), *(part.ordinals for part in parts)])
        features = [image for part in parts for image in part.descriptors]
        return NeighbourSearch(Rows(ordinals, features), settings)

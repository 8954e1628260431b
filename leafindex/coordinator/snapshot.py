"""Turn the store's newest commit into a snapshot that queries can read."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.retriever import Retriever
from leafindex.coordinator.vote import CandidateLabels
from leafindex.describe.profile import Profile, parse_profile
from leafindex.errors import ReplacedError
from leafindex.match.cache.runs import Run
from leafindex.match.loaders import BucketSource, ShardSource, SignatureLoader, read_features
from leafindex.match.local.hash_table import HashTable, LocalSearch
from leafindex.match.local.neighbours import NeighbourSearch
from leafindex.match.stored import SpaceDescriptors
from leafindex.store.catalogue import Catalogue, Where
from leafindex.store.store import Store
from leafindex.support.background import RetryingTask, start_thread
from leafindex.support.memory import release_freed_memory

_POLL_SECONDS, _RELEASE_SECONDS = 0.25, 60


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything at one commit. It never changes."""

    catalogue: Catalogue
    retriever: Retriever
    fit: Fit
    signatures: Callable[[], Sequence[Run]]
    """Gives the table that copies are looked up in."""

    @property
    def profile(self) -> Profile:
        return self.retriever.profile

    def voters(self, where: Where | None = None) -> NDArray[np.bool_]:
        return self._labelled & self.catalogue.matching(where) if where else self._labelled

    def candidates(self, ordinals: NDArray[np.int64]) -> CandidateLabels:
        """Label sizes ignore filters: in a self-test, the one that had shrunk would be the answer."""
        labels, plants = self.catalogue.codes("label", ordinals), self.catalogue.groups(ordinals)
        return CandidateLabels(labels, plants, self._label_sizes[labels])

    @cached_property
    def undoubted(self) -> NDArray[np.bool_]:
        """By ordinal: False while it has a label that the fit doubts."""
        catalogue, mask = self.catalogue, np.ones(len(self.catalogue.alive), bool)
        for label, listed in self.fit.doubted.items():
            ordinals = np.array(listed)
            code = catalogue.versions.column("label").code_of.get(label)
            mask[ordinals[catalogue.codes("label")[ordinals] == code]] = False
        return mask

    @cached_property
    def label_count(self) -> int:
        return int(np.count_nonzero(self._label_sizes))

    @cached_property
    def _label_sizes(self) -> NDArray[np.int64]:
        labels = self.catalogue.codes("label")
        return np.bincount(labels[self.voters()], minlength=labels.max(initial=0) + 1)

    @cached_property
    def _labelled(self) -> NDArray[np.bool_]:
        return self.catalogue.voters()


def stored_profile(catalogue: Catalogue) -> Profile:
    return parse_profile(catalogue.state.generation.profile, catalogue.blobs.uri)


@dataclass(frozen=True)
class Backends:
    cache: Path
    shards: ShardSource
    buckets: BucketSource


class SnapshotLoader:
    def __init__(self, store: Store, backends: Backends) -> None:
        self._store, self.backends = store, backends
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._polling: threading.Thread | None = None
        self._latest: Snapshot | None = None
        self._replaced = False
        self._signatures = SignatureLoader(backends.cache)

    def catalogue(self) -> Catalogue:
        """The newest records. Cheaper than a snapshot: it loads no descriptors."""
        return (
            self._store.catalogue if self._polling and not self._replaced else self._store.refresh()
        )

    def snapshot(self) -> Snapshot:
        """What a query reads. It holds every write that `show_writes` has followed."""
        if self._polling and self._latest and not self._replaced:
            return self._latest
        self._store.refresh()
        return self._catch_up(wait=False)

    def newest(self) -> Snapshot:
        """For a writer, which may wait: it holds all that this process has written."""
        return self._catch_up()

    def show_writes(self) -> None:
        if self._latest:  # a process that only writes never loads descriptors
            self._catch_up()

    def follow_in_background(self) -> None:
        """From now on a thread loads other writers' commits, and no query waits for the store."""
        self.snapshot()
        self._polling = self._polling or start_thread("follow", self._poll)

    def close(self) -> None:
        self._closing.set()
        if self._polling:
            self._polling.join()
        self.backends.shards.close()
        self.backends.buckets.close()

    def _poll(self) -> None:
        def follow() -> None:
            try:
                self._store.refresh()
            except ReplacedError:  # unlike in an outage, the last snapshot is not this index's
                self._replaced = True
                raise
            self._replaced = False
            self._catch_up()

        attempt = RetryingTask(follow, "Answering from an older commit")
        released = time.monotonic()
        while not self._closing.wait(_POLL_SECONDS):
            attempt()
            # Reviews, rebuilds and reloads each leave freed memory behind.
            if time.monotonic() - released > _RELEASE_SECONDS:
                release_freed_memory()
                released = time.monotonic()

    def _catch_up(self, *, wait: bool = True) -> Snapshot:
        """A snapshot of what the store has seen. Without `wait`, an older one while that is loading."""
        latest = self._latest
        if latest and latest.catalogue is self._store.catalogue:
            return latest
        if not self._lock.acquire(blocking=wait or latest is None):
            assert latest
            return latest
        try:
            catalogue = self._store.catalogue
            if self._latest is None or self._latest.catalogue is not catalogue:
                self._latest = self._load(catalogue, self._latest)
            return self._latest
        finally:
            self._lock.release()

    def _load(self, catalogue: Catalogue, before: Snapshot | None) -> Snapshot:
        state = catalogue.state
        if before and before.catalogue.state.generation == state.generation:
            profile = before.profile
        else:
            before, profile = None, stored_profile(catalogue)
        kept = before.fit if before and before.catalogue.state.fit == state.fit else None
        fit = kept or Fit.load(catalogue.blobs, state)
        shards = self.backends.shards.at(state, profile, fit.metric)
        local = self._local_search(catalogue, profile, before)
        self._signatures.follow(catalogue.blobs, state)
        signatures = partial(self._signatures.at, catalogue.blobs, state)
        return Snapshot(
            catalogue,
            Retriever(profile, fit.metric, shards, local, catalogue.id_of),
            fit,
            signatures,
        )

    def _local_search(
        self, catalogue: Catalogue, profile: Profile, before: Snapshot | None
    ) -> LocalSearch | None:
        state, settings = catalogue.state, profile.local
        if settings is None:
            return None
        if settings.matching == "votes":
            return HashTable(self.backends.buckets.at(state, profile), settings.probes)
        if before and before.catalogue.state.segments == state.segments:
            return before.retriever.local
        parts = [
            read_features(catalogue.blobs, one, profile) for one in state.segments if one.described
        ]
        ordinals = np.concatenate([np.empty(0, np.int64), *(part.ordinals for part in parts)])
        features = [image for part in parts for image in part.descriptors]
        return NeighbourSearch(SpaceDescriptors(ordinals, features), settings)

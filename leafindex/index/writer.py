"""This process's writes: each is shown to the next query, and refitted when that is due."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from leafindex.coordinator.retriever import EXACT_UP_TO
from leafindex.coordinator.snapshot import Backends, SnapshotLoader, stored_profile
from leafindex.curate.arrival import Arrivals, Contribution
from leafindex.curate.sightings import find_sightings
from leafindex.describe.local.rmmh import HashModel
from leafindex.describe.profile import load_profile
from leafindex.errors import ModelError, UnavailableError
from leafindex.fit.refit import Refitter, write_fit
from leafindex.ingest.bulk import Ingest, IngestReport, Progress
from leafindex.ingest.driver import Extraction, extract_here
from leafindex.ingest.generation import Extractors, check_code, new_generation, pin_code
from leafindex.ingest.reindex import Reindex
from leafindex.ingest.rereading import fitted_hash_model
from leafindex.match.loaders import LocalBuckets, LocalShards, prune_cache
from leafindex.sources.collection import Collection
from leafindex.sources.download import Downloader
from leafindex.sources.part import Part
from leafindex.store.catalogue import Catalogue
from leafindex.store.compaction import GRACE_SECONDS, rewrite, sweep
from leafindex.store.history import Event, history, to_undo, undo
from leafindex.store.sealed import read_sealed
from leafindex.store.segments import descriptor_column
from leafindex.store.state import Commit
from leafindex.store.store import Store
from leafindex.store.verify import problems

_FOLLOWERS_SECONDS = 2  # servers see a commit within a second

_log = logging.getLogger(__name__)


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


class Writer:
    def __init__(
        self,
        store: Store,
        snapshots: SnapshotLoader,
        extractors: Extractors,
        cluster: Extraction | None,
    ) -> None:
        """`cluster` describes what is ingested; without one, this process does."""
        self._store, self._snapshots, self._threads = store, snapshots, extractors.runtime.threads
        self._extraction = cluster or partial(extract_here, extractors)
        self._on_ray = cluster is not None
        self.refitter = Refitter(store, self._threads, snapshots.show_writes)
        self._arrivals = Arrivals(store, snapshots.newest)

    def wrote(self, *, ingest: bool = False) -> None:
        """Only after an ingest does it wait for the fit."""
        if ingest:
            self.refitter.after_ingest()
        self._snapshots.show_writes()
        self.refitter.start_if_due()

    def added(
        self, added: Contribution, name: str = "", sent: str | None = None, key: str | None = None
    ) -> Contribution:
        """After one image or its label came. The other arguments are those of `Arrivals.examine`."""
        examined = self._arrivals.examine(added, name, sent, key)
        self.wrote()  # even if nothing was written: another process may just have added it
        return examined

    def ingest(
        self, parts: Iterable[Part], *, update: bool = False, progress: Progress | None = None
    ) -> IngestReport:
        pin_code(self._store)
        report = Ingest(self._store, update=update, progress=progress).run(parts, self._extraction)
        self._catch_up_on_arrivals()
        self.wrote(ingest=True)
        return report

    def _catch_up_on_arrivals(self) -> None:
        """Before the fit, which leaves a sighting out whole when it tests itself."""
        catalogue = self._store.refresh()
        if catalogue.state.sighted < catalogue.state.next_ordinal:
            if (
                catalogue.count > EXACT_UP_TO
            ):  # a fit brings the sketches that keep each search short
                self.refitter.after_ingest()
            snapshots = self._snapshots
            if self._on_ray:  # a nightly job must not start shards beside those that are serving
                blobs, cache = self._store.blobs, snapshots.backends.cache
                here = Backends(cache, LocalShards(blobs, cache), LocalBuckets(blobs, cache))
                snapshots = SnapshotLoader(self._store, here)
            try:
                find_sightings(self._store, snapshots.newest(), self._threads)
            except UnavailableError as error:
                _log.warning(
                    "Copies will be looked for at the next ingest or compaction: %s", error
                )
        self._arrivals.examine_unchecked()

    def configure(self, changes: Mapping[str, Any], undoes: int | None = None) -> None:
        """One commit holds the settings and, if they bear on it, the fit that was made under them."""

        def plan(catalogue: Catalogue) -> Commit | None:
            state, old = catalogue.state, stored_profile(catalogue)
            if (new := old.configured(changes)) == old:
                return None
            generation = state.generation.model_copy(
                update={"profile": new.model_dump(mode="json")}
            )
            before = dict(
                one for one in old.search_settings.items() if one not in new.search_settings.items()
            )
            commit = Commit(
                generation=generation, action="configure", settings_before=before, undoes=undoes
            )
            if not state.fit:
                return commit
            planned = replace(catalogue, state=state.after(commit))
            if generation.model_dump_json() not in fits:  # a lost race does not call for another
                fits[generation.model_dump_json()] = write_fit(planned, self._threads)
            return commit.model_copy(update={"fit": fits[generation.model_dump_json()]})

        fits: dict[str, str] = {}
        plan(self._store.refresh())  # fits before the lock is taken, so that other writes go on
        self._store.commit(plan)
        self.wrote()

    def undo(self, number: int | None) -> Event:
        catalogue = self._store.refresh()
        if number is not None and (
            before := self._store.log.commit(to_undo(catalogue, number)).settings_before
        ):
            self.configure(before, undoes=number)
            return next(history(self._store, None))
        event = undo(self._store, number)
        self._arrivals.examine_unchecked()
        self.wrote()
        return event

    def compact(self, *, purge: bool) -> Compaction:
        """With `purge`, nothing is left of the images that are marked for it, nor of replaced files."""
        store, backends = self._store, self._snapshots.backends
        before = len(store.refresh().state.segments)
        stored_profile(
            store.catalogue
        )  # a channel that cannot be loaded must not stop a purge halfway
        if not purge:
            self._catch_up_on_arrivals()
        dropped = rewrite(store)
        if purge and store.catalogue.state.fit:  # a fit is made of its sample's descriptors
            self.refitter.now()
        self.wrote()
        if purge:
            time.sleep(_FOLLOWERS_SECONDS)
        swept = sweep(store, 0 if purge else GRACE_SECONDS, purge=purge)
        state = store.catalogue.state
        prune_cache(backends.cache, state)
        backends.buckets.tidy(state, stored_profile(store.catalogue))
        return Compaction(
            before, len(state.segments), dropped, swept.files, swept.bytes, len(state.retired)
        )

    def verify(self) -> list[str]:
        catalogue, found = self._store.refresh(), []
        profile = stored_profile(catalogue)
        try:
            check_code(catalogue.blobs.uri, catalogue.state.generation, profile)
        except ModelError as error:
            found.append(str(error))
        custom = (space for channel in profile.custom_channels for space in channel.spaces())
        sizes = {descriptor_column(space.key): 2 * space.dimension for space in custom}
        return [*found, *problems(catalogue, sizes)]

    def reindex(
        self,
        elsewhere: Collection | None,
        *,
        profile: str | Path | None,
        fit_hash: bool,
        allow_private: bool,
        progress: Callable[[int], None],
    ) -> None:
        done = 0

        def tick(items: int) -> None:
            nonlocal done
            progress(done := done + items)

        store, downloader = self._store, Downloader(allow_private)
        catalogue = store.refresh()
        wanted = load_profile(profile) if profile else stored_profile(catalogue)
        if fit_hash:
            model = fitted_hash_model(catalogue, wanted, downloader)
        else:
            stored = read_sealed(store.blobs, catalogue.state.generation.hash_model)
            model = HashModel.from_bytes(stored)
        generation = new_generation(store.blobs, wanted, model)
        run = Reindex(store, generation, self._extraction, downloader, tick)
        run.run(elsewhere.parts() if elsewhere else (), self._threads)
        self.wrote()

"""An open index's moving parts: the store, its snapshots, extractors and background work."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from itertools import chain

from leafindex.coordinator.follower import Backends, Follower, Snapshot
from leafindex.coordinator.subject import Subject
from leafindex.describe.extractor import Extractor
from leafindex.describe.networks.runtime import Runtime
from leafindex.errors import unexpected
from leafindex.fit.population import Population
from leafindex.fit.refit import is_due, refit
from leafindex.images.decode import decode
from leafindex.images.inputs import ImageInput
from leafindex.images.picture import Picture
from leafindex.index.reading import named_bytes
from leafindex.ingest.bulk import Harvester, ingest_parts, inputs_of
from leafindex.ingest.describing import Describer, Harvest
from leafindex.ingest.generation import load_extractor
from leafindex.ingest.report import IngestReport, Progress
from leafindex.memory import release_freed_memory
from leafindex.persistent import Persistent
from leafindex.records import Kind, printable
from leafindex.sources.part import Part
from leafindex.store.catalogue import Catalogue
from leafindex.store.state import Generation
from leafindex.store.store import Store

_POLL_SECONDS, _RELEASE_SECONDS = 0.25, 60

_log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, store: Store, backends: Backends, runtime: Runtime, cluster: Harvester | None = None
    ) -> None:
        """`cluster` describes what is ingested; without one, this process does."""
        self.harvester = cluster or self._harvests
        self.store, self.backends, self.runtime = store, backends, runtime
        self._follower = Follower(store, backends)
        # Many images at once go faster with a thread each; one image goes faster on all cores.
        self._serial_runtime = Runtime(runtime.requested, threads=1)
        self._extractors: dict[tuple[str, bool], Extractor] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._polling: threading.Thread | None = None
        self._fitting: threading.Thread | None = None

    def catalogue(self) -> Catalogue:
        """The newest records. Cheaper than a snapshot: it loads no descriptors."""
        return self.store.catalogue if self._polling else self.store.refresh()

    def snapshot(self) -> Snapshot:
        """What a query reads. It holds every write that this engine has acknowledged."""
        if self._polling and self._follower.latest:
            return self._follower.latest
        self.store.refresh()
        return self._follower.catch_up(wait=False)

    def extractor(self, generation: Generation, *, serial: bool = False) -> Extractor:
        with self._lock:
            if (generation.name, serial) not in self._extractors:
                on_cores = serial and self.runtime.device == "cpu"
                runtime = self._serial_runtime if on_cores else self.runtime
                self._extractors[generation.name, serial] = load_extractor(
                    self.store.blobs, generation, runtime
                )
            return self._extractors[generation.name, serial]

    def describer(self, catalogue: Catalogue, successor: Generation | None = None) -> Describer:
        generation = successor or catalogue.state.generation
        return Describer(
            catalogue,
            lambda: self.extractor(generation, serial=True),
            self.runtime.threads,
            successor,
        )

    def ingest(
        self, parts: Iterable[Part], *, update: bool, progress: Progress | None
    ) -> IngestReport:
        report = ingest_parts(self.store, parts, self.harvester, update=update, progress=progress)
        self.wrote(ingest=True)
        return report

    def _harvests(
        self, parts: Iterable[Part], tick: Callable[[int], None], successor: Generation | None
    ) -> Generator[Harvest]:
        inputs = chain.from_iterable(map(inputs_of, parts))
        return self.describer(self.store.refresh(), successor).harvests(inputs, tick)

    def population(self) -> Population:
        snapshot = self.snapshot()
        return Population(snapshot, self.backends.cache, self.runtime.threads, snapshot.profile)

    def subject(
        self,
        snapshot: Snapshot,
        image: ImageInput,
        kind: Kind | None,
        name: str | None = None,
        *,
        serial: bool = False,
    ) -> Subject:
        own_name, data = named_bytes(image)
        name = printable(name) if name else own_name
        picture = Picture(decode(data, name), kind)
        extractor = self.extractor(snapshot.catalogue.state.generation, serial=serial)
        return Subject(name, lambda channel: extractor.describe(picture, [channel]))

    def wrote(self, *, ingest: bool = False) -> None:
        """Show a write to the next query, and refit if that is due: at once only after an ingest."""
        if ingest:
            self.wait_for_fit()
            if is_due(self.store.catalogue, after_ingest=True):
                _log.info("Learning from the collection.")
                refit(self.store, self.runtime.threads)
        if self._follower.latest:
            self._follower.catch_up()
        with self._lock:
            if is_due(self.store.catalogue) and not (self._fitting and self._fitting.is_alive()):
                self._fitting = _start("fit", self._refit)

    def follow_in_background(self) -> None:
        """From now on a thread loads other writers' commits, and no query waits for the store."""
        self.snapshot()
        self._polling = self._polling or _start("follow", self._poll)

    def close(self) -> None:
        self._closing.set()
        if self._polling:
            self._polling.join()
        self.wait_for_fit()
        self.backends.shards.close()
        self.backends.buckets.close()

    def wait_for_fit(self) -> None:
        if self._fitting:
            self._fitting.join()

    def _refit(self) -> None:
        yield_to_queries()
        try:
            refit(self.store, threads=1)
            if self._follower.latest:
                self._follower.catch_up()
        except Exception as error:  # nobody waits on this thread, and the next write tries again
            _log.warning(
                "The old fit stays, because a new one could not be made: %s",
                error,
                exc_info=unexpected(error),
            )
        release_freed_memory()

    def _poll(self) -> None:
        def follow() -> None:
            self.store.refresh()
            self._follower.catch_up()

        attempt = Persistent(follow, "Answering from an older commit")
        released = time.monotonic()
        while not self._closing.wait(_POLL_SECONDS):
            attempt()
            # Reviews, rebuilds and reloads each leave freed memory behind.
            if time.monotonic() - released > _RELEASE_SECONDS:
                release_freed_memory()
                released = time.monotonic()


def yield_to_queries() -> None:
    """Lower this thread's priority. Only Linux keeps one for each thread."""
    if sys.platform == "linux":
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


def _start(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread

"""The index as a server runs it: warmed first, then each kind of work in its own lane."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated

import cv2
import numpy as np
from fastapi import Depends, Request, UploadFile

from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.identify import identify
from leafindex.coordinator.search import search
from leafindex.coordinator.subject import Subject
from leafindex.describe.channel import Channel, Descriptors
from leafindex.errors import LeafIndexError
from leafindex.index import Index
from leafindex.index.engine import yield_to_queries
from leafindex.index.explain import explain
from leafindex.index.review import Reviewer
from leafindex.records import Kind
from leafindex.server.image_urls import ImageUrls
from leafindex.server.lane import Lane
from leafindex.server.metrics import Metrics
from leafindex.server.refusals import try_later
from leafindex.server.settings import MAX_CONNECTIONS, Settings
from leafindex.server.uploads import Upload
from leafindex.server.watchdog import Watchdog

_GPU_CALLERS = 16  # their calls to a network share a batch, so more of them than cores still pays
_THUMBNAIL_READERS = 32


class Service:
    def __init__(self, index: Index, settings: Settings) -> None:
        self.index, self.engine = index, index.engine
        self.metrics, self.reviewer = Metrics(self.engine), Reviewer(index)
        runtime = self.engine.runtime
        threads = max(runtime.threads, _GPU_CALLERS if runtime.device == "cuda" else 1)
        queue, metrics = settings.queue, self.metrics
        self.queries = Lane("query", threads, queue, metrics)
        # The other lanes need the store. If it hangs they hold their own threads, and no query's.
        self._watchdog = watchdog = Watchdog(self.engine.store.blobs, settings.deadline)
        self.explanations = Lane("explain", runtime.threads, queue, metrics, watchdog)
        self.thumbnails = Lane("thumbnail", _THUMBNAIL_READERS, MAX_CONNECTIONS, metrics, watchdog)
        self.inserts = Lane("insert", 1, queue, metrics, watchdog, yield_to_queries)
        # One thread, so that an edit which was given up on cannot land after a later one.
        self.edits = Lane("edit", 1, MAX_CONNECTIONS, metrics, watchdog)
        self.image_urls = ImageUrls(settings, metrics)
        self.ready = threading.Event()

    def warm_up(self) -> None:
        """Load every network and compile every kernel, by asking about a made-up leaf."""
        self.engine.follow_in_background()
        snapshot, leaf = self.engine.snapshot(), _practice_leaf()
        catalogue = snapshot.catalogue
        for serial in (False, True):
            self.engine.extractor(catalogue.state.generation, serial=serial).load_networks()
            subject = self.engine.subject(snapshot, leaf, None, serial=serial)
            identify(snapshot, [subject], snapshot.voters(), top=1)
            for match in search(snapshot, subject, catalogue.alive, top=1).matches:
                with suppress(LeafIndexError):  # the match may be gone by now
                    explain(self.engine, leaf, "leaf", None, match.id)
        self.ready.set()

    def require_ready(self) -> None:
        if not self.ready.is_set():
            raise try_later(503, "the server is still loading its models", 2)

    async def ask[T](
        self,
        files: Sequence[UploadFile],
        kind: Kind | None,
        question: Callable[[Snapshot, list[Subject]], T],
    ) -> T:
        """Answer a question about uploads in the query lane, timing each stage."""
        stages = self.metrics.stages

        def answer() -> T:
            snapshot, describing = self.engine.snapshot(), 0.0
            # Alone, a query takes every core; in company, each takes one.
            serial = self.queries.pending > 1

            def timed(file: UploadFile) -> Subject:
                with stages.labels("decode").time():
                    upload = Upload.read(file)
                    subject = self.engine.subject(
                        snapshot, upload.data, kind, upload.name, serial=serial
                    )

                def describe(channel: Channel) -> Descriptors:
                    nonlocal describing
                    started = time.perf_counter()
                    descriptors = subject.describe(channel)
                    seconds = time.perf_counter() - started
                    stages.labels(f"describe {channel.name}").observe(seconds)
                    describing += seconds
                    return descriptors

                return Subject(subject.name, describe)

            subjects = [timed(file) for file in files]
            started = time.perf_counter()
            result = question(snapshot, subjects)
            stages.labels("match").observe(time.perf_counter() - started - describing)
            return result

        return await self.queries.run(answer)

    def close(self) -> None:
        for lane in (self.queries, self.explanations, self.thumbnails, self.inserts, self.edits):
            lane.close()
        self.image_urls.close()
        self._watchdog.close()
        self.reviewer.close()


def _practice_leaf() -> bytes:
    """A mottled green ellipse on white, which has an outline and corners for every channel."""
    mottle = np.random.default_rng(0).integers((20, 70, 30), (70, 150, 90), (48, 48, 3), np.uint8)
    blade = np.zeros((384, 384), np.uint8)
    cv2.ellipse(blade, (192, 192), (150, 80), 60, 0, 360, (255,), -1)
    pixels = np.where(blade[..., None], cv2.resize(mottle, (384, 384)), np.uint8(250))
    return cv2.imencode(".jpg", pixels)[1].tobytes()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Serving = Annotated[Service, Depends(_service)]

"""The index as a server runs it: warmed first, then each kind of work on its own threads."""

import threading
from collections.abc import Callable, Sequence
from typing import Annotated

from fastapi import Depends, Request, UploadFile

from leafindex.index import Index, NamedImage, lower_thread_priority
from leafindex.server.executor import BoundedExecutor, Watchdog
from leafindex.server.metrics import Metrics
from leafindex.server.refusals import try_later
from leafindex.server.reviewer import Reviewer
from leafindex.server.settings import MAX_CONNECTIONS, Settings
from leafindex.server.uploads import ImageUrls, read_upload

_GPU_CALLERS = 16  # their calls to a network share a batch, so more of them than cores still pays
_THUMBNAIL_READERS = 32


class Service:
    def __init__(self, index: Index, settings: Settings) -> None:
        self.index, self.metrics, self.reviewer = index, Metrics(index), Reviewer(index)
        threads = max(index.threads, _GPU_CALLERS if index.device == "cuda" else 1)
        queue, metrics = settings.queue, self.metrics
        self.queries = BoundedExecutor("query", threads, queue, metrics)
        # The other executors need the store. If it hangs they hold their own threads, and no query's.
        self._watchdog = watchdog = Watchdog(index, settings.deadline)
        self.explanations = BoundedExecutor("explain", index.threads, queue, metrics, watchdog)
        self.thumbnails = BoundedExecutor(
            "thumbnail", _THUMBNAIL_READERS, MAX_CONNECTIONS, metrics, watchdog
        )
        self.inserts = BoundedExecutor("insert", 1, queue, metrics, watchdog, lower_thread_priority)
        # One thread, so that an edit which was given up on cannot land after a later one.
        self.edits = BoundedExecutor("edit", 1, MAX_CONNECTIONS, metrics, watchdog)
        self.image_urls = ImageUrls(settings, metrics)
        self.ready = threading.Event()

    def warm_up(self) -> None:
        stages = self.metrics.stages
        self.index.warm_up(lambda stage, seconds: stages.labels(stage).observe(seconds))
        self.ready.set()

    def require_ready(self) -> None:
        if not self.ready.is_set():
            raise try_later(503, "the server is still loading its models", 2)

    async def ask[T](
        self, files: Sequence[UploadFile], question: Callable[[list[NamedImage]], T]
    ) -> T:
        return await self.queries.run(lambda: question([read_upload(file) for file in files]))

    def close(self) -> None:
        for executor in (
            self.queries,
            self.explanations,
            self.thumbnails,
            self.inserts,
            self.edits,
        ):
            executor.close()
        self.image_urls.close()
        self._watchdog.close()
        self.reviewer.close()


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Serving = Annotated[Service, Depends(_service)]

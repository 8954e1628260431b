"""Threads with a bounded queue, so that overload is refused at once and never piles up."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from leafindex.server.metrics import Metrics
from leafindex.server.refusals import try_later
from leafindex.server.watchdog import Watchdog


class Lane:
    def __init__(
        self,
        name: str,
        threads: int,
        queue: int,
        metrics: Metrics,
        watchdog: Watchdog | None = None,
        prepare_thread: Callable[[], None] | None = None,
    ) -> None:
        """A lane whose work needs the store has a `watchdog`."""
        self._name, self._room, self._watchdog = name, threads + queue, watchdog
        self._pool = ThreadPoolExecutor(threads, name, prepare_thread)
        self._waits = metrics.stages.labels(f"{name} queue")
        self.pending = 0
        """Running or waiting. Only the event loop changes it."""
        metrics.pending.labels(name).set_function(lambda: self.pending)

    async def run[T](self, work: Callable[[], T]) -> T:
        if self.pending >= self._room:
            raise try_later(429, f"the {self._name} queue is full")
        queued = time.perf_counter()

        def job() -> T:
            self._waits.observe(time.perf_counter() - queued)
            return work()

        self.pending += 1
        try:
            running = asyncio.wrap_future(self._pool.submit(job))
            return await (self._watchdog.result(running) if self._watchdog else running)
        finally:
            self.pending -= 1

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

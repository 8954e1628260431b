"""Threads with a bounded queue, so that overload or a silent store is refused and never piles up."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from leafindex.errors import UnavailableError
from leafindex.index import Index
from leafindex.server.metrics import Metrics
from leafindex.server.refusals import try_later

_PROBE_THREADS = 4  # so that one dead connection does not pass for a dead store


class Watchdog:
    """While a job waits, it reads one small file now and then, to tell a slow job from a hang."""

    def __init__(self, index: Index, deadline: float) -> None:
        self._index = index
        self._pause, self._patience = 0.25 * deadline, 0.75 * deadline
        self._pool = ThreadPoolExecutor(_PROBE_THREADS, "watchdog")
        self._probe: asyncio.Task[str | None] | None = None

    async def result[T](self, job: asyncio.Future[T]) -> T:
        """A job that is given up on is dropped if it is still queued, and otherwise runs on."""
        try:
            while not (await asyncio.wait([job], timeout=self._pause))[0]:
                if self._probe is None or self._probe.done():
                    self._probe = asyncio.create_task(self._find_fault())
                probe = self._probe  # every job that is waiting shares it
                either: list[asyncio.Future[Any]] = [job, probe]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not job.done() and (fault := probe.result()):
                    raise UnavailableError(fault)
            return job.result()
        finally:
            job.cancel()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    async def _find_fault(self) -> str | None:
        reading = asyncio.wrap_future(self._pool.submit(self._index.ping))
        try:
            await asyncio.wait_for(reading, self._patience)
        except OSError as error:  # a timeout is one, with no text
            return str(error) or f"{self._index.uri} gave no answer in {self._patience:g} s"
        return None


class BoundedExecutor:
    def __init__(
        self,
        name: str,
        threads: int,
        queue: int,
        metrics: Metrics,
        watchdog: Watchdog | None = None,
        prepare_thread: Callable[[], None] | None = None,
    ) -> None:
        """One whose work needs the store has a `watchdog`."""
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

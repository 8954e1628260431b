"""Give up on a request when the store stops answering, but never because its work is long."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from leafindex.blobs.protocol import Blobs
from leafindex.errors import UnavailableError
from leafindex.store.log import commit_key

_PROBE_THREADS = 4  # so that one dead connection does not pass for a dead store


class Watchdog:
    """While a job waits, it reads one small file now and then, to tell a slow job from a hang."""

    def __init__(self, blobs: Blobs, deadline: float) -> None:
        self._blobs = blobs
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
        reading = asyncio.wrap_future(self._pool.submit(self._blobs.read, commit_key(0)))
        try:
            await asyncio.wait_for(reading, self._patience)
        except OSError as error:  # a timeout is one, with no text
            return str(error) or f"{self._blobs.uri} gave no answer in {self._patience:g} s"
        return None

"""Let threads that each bring one image share a call to the GPU."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
from numpy.typing import NDArray

_MOST_CALLERS = 64

Run = Callable[[NDArray[np.uint8]], NDArray[np.float32]]


class Coalesced:
    """Calls that arrive while one is running go together in the next. A lone call never waits."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._waiting: list[tuple[NDArray[np.uint8], Future[NDArray[np.float32]]]] = []
        self._running = threading.Lock()

    def __call__(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        mine: Future[NDArray[np.float32]] = Future()
        self._waiting.append((images, mine))
        with self._running:
            while not mine.done():
                batch = self._waiting[:_MOST_CALLERS]
                del self._waiting[: len(batch)]
                try:
                    rows = self._run(np.concatenate([part for part, _ in batch]))
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
                    continue
                for part, future in batch:
                    future.set_result(rows[: len(part)])
                    rows = rows[len(part) :]
        return mine.result()

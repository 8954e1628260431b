"""Let threads that each bring one image share a call to the GPU."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future

_MOST_CALLERS = 64


class Coalesced[Input, Output]:
    """Calls that arrive while one is running go together in the next. A lone call never waits."""

    def __init__(self, run: Callable[[list[Input]], Iterable[Output]]) -> None:
        self._run = run
        self._waiting: list[tuple[Input, Future[Output]]] = []
        self._running = threading.Lock()

    def __call__(self, given: Input) -> Output:
        mine: Future[Output] = Future()
        self._waiting.append((given, mine))
        with self._running:
            while not mine.done():
                batch = self._waiting[:_MOST_CALLERS]
                del self._waiting[: len(batch)]
                try:
                    outputs = self._run([one for one, _ in batch])
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
                    continue
                for (_, future), output in zip(batch, outputs, strict=True):
                    future.set_result(output)
        return mine.result()

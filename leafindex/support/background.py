"""Work on other threads: below queries in priority, and tried again whatever goes wrong."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future

from leafindex.errors import unexpected

_log = logging.getLogger(__name__)


class RetryingTask:
    """Each call is one attempt. A failure is logged once, however often it repeats."""

    def __init__(self, work: Callable[[], object], consequence: str) -> None:
        self._work, self._consequence, self._last_error = work, consequence, ""

    def __call__(self) -> None:
        try:
            self._work()
            self._last_error = ""
        except Exception as error:  # whatever it is, the next attempt may succeed
            if str(error) != self._last_error:
                _log.warning("%s: %s", self._consequence, error, exc_info=unexpected(error))
            self._last_error = str(error)


def lower_thread_priority() -> None:
    """So that queries come first. Only Linux keeps a priority for each thread."""
    if sys.platform == "linux":
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


def start_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


def within[Result](seconds: float, work: Callable[[], Result]) -> Result:
    """Raises `TimeoutError` if it takes longer. The work then ends by itself, unheard."""
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    start_thread("within", run)
    return result.result(seconds)

"""Background work that is tried again and again, whatever goes wrong."""

import logging
from collections.abc import Callable

from leafindex.errors import unexpected

_log = logging.getLogger(__name__)


class Persistent:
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

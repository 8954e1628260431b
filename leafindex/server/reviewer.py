"""Review the whole index on a thread that yields to queries, and keep what it finds."""

import logging
import threading
from dataclasses import dataclass, field
from typing import Literal

from leafindex.errors import unexpected
from leafindex.index import Duplicate, Index, LabelCheck, lower_thread_priority

ReviewState = Literal["not started", "running", "done", "failed"]

_log = logging.getLogger(__name__)


@dataclass
class Findings:
    """What one pass has found so far. The lists only grow."""

    state: ReviewState = "not started"
    progress: float = 0
    duplicates: list[Duplicate] = field(default_factory=list)
    suspects: list[LabelCheck] = field(default_factory=list)


class _StoppedError(Exception):
    pass


class Reviewer:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self.findings = Findings()

    def start(self) -> None:
        """Begin a new pass, unless one is running."""
        with self._lock:
            if self.findings.state != "running":
                self.findings = Findings("running")
                self._thread = threading.Thread(target=self._run, name="review", daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        lower_thread_priority()
        try:
            for found in self._index.review(self._advance):
                if isinstance(found, Duplicate):
                    self.findings.duplicates.append(found)
                elif isinstance(found, LabelCheck):  # what is held is listed afresh each time
                    self.findings.suspects.append(found)
            self.findings.progress, self.findings.state = 1, "done"
        except Exception as error:  # whatever it is, the next pass must be able to start
            if not isinstance(error, _StoppedError):
                _log.warning("The review failed: %s", error, exc_info=unexpected(error))
            self.findings.state = "failed"

    def _advance(self, progress: float) -> None:
        if self._closing.is_set():
            raise _StoppedError
        self.findings.progress = progress

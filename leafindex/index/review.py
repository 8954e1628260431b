"""What a curator should look at: in one new image, or in the whole index."""

import logging
import threading
from dataclasses import dataclass, field
from typing import Literal

from leafindex.coordinator.answers import LabelCheck
from leafindex.coordinator.check import check_label
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.subject import Subject
from leafindex.errors import unexpected
from leafindex.index.duplicates import Duplicate, copies_of, find_duplicates
from leafindex.index.engine import yield_to_queries
from leafindex.index.index import Index
from leafindex.match.batch import stored_descriptors
from leafindex.records import Record

ReviewState = Literal["not started", "running", "done", "failed"]

_log = logging.getLogger(__name__)


def vet(
    snapshot: Snapshot, id: str, name: str, claimed: str | None
) -> tuple[list[Record], LabelCheck | None]:
    """A stored image's near-duplicates, and what all other images make of its claimed label."""
    catalogue = snapshot.catalogue
    ordinal = catalogue.resolve(id)
    descriptors = stored_descriptors(catalogue, [ordinal], snapshot.profile.spaces)[ordinal]
    copies = catalogue.records(copies_of(snapshot, ordinal, descriptors))
    if claimed is None:
        return copies, None
    others = snapshot.voters().copy()
    others[ordinal] = False
    check = check_label(snapshot, [Subject.stored(name, descriptors)], claimed, others)
    return copies, check.model_copy(update={"ids": [id]})


@dataclass
class Findings:
    """What one pass has found so far. The lists only grow."""

    state: ReviewState = "not started"
    steps: int = 0
    done: int = 0
    duplicates: list[Duplicate] = field(default_factory=list)
    suspects: list[LabelCheck] = field(default_factory=list)


class _StoppedError(Exception):
    pass


class Reviewer:
    """Goes through the whole index on a thread that yields to queries."""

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
        yield_to_queries()
        try:
            self._look(self.findings)
            self.findings.state = "done"
        except _StoppedError:
            self.findings.state = "failed"
        except Exception as error:  # whatever it is, the next pass must be able to start
            _log.warning("The review failed: %s", error, exc_info=unexpected(error))
            self.findings.state = "failed"

    def _look(self, findings: Findings) -> None:
        def advance(done: int) -> None:
            if self._closing.is_set():
                raise _StoppedError
            findings.done = done

        snapshot = self._index.engine.snapshot()
        findings.steps = int(snapshot.voters().sum())
        if snapshot.profile.local:
            findings.steps += snapshot.catalogue.count
            for pair in find_duplicates(self._index.engine, advance):
                findings.duplicates.append(pair)
        # By plant, or a mislabelled plant's pictures would vouch for each other.
        for check in self._index.check(group_by="plant"):
            if check.verdict == "disagrees":
                findings.suspects.append(check)
            advance(findings.done + len(check.ids))

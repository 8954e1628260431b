"""Lead an extractor through parts: decide what it reads and describes, and cut its work into batches."""

import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from leafindex.errors import BadInputError
from leafindex.ingest.extracting import BatchExtractor
from leafindex.ingest.generation import Extractors
from leafindex.records import Record
from leafindex.sources.part import Part
from leafindex.store.edits import WrittenSegment
from leafindex.store.state import Generation
from leafindex.store.store import Store

ITEMS_PER_THREAD = 4
_SEGMENT_IMAGES = 1024
_BATCH_ITEMS = 8192
_COMMIT_SECONDS = 20


class Selection(Protocol):
    """Which images a job wants described: an ingest the new ones, a reindex the stored ones."""

    store: Store
    generation: Generation
    folder: str

    def unread(self, listed: Record) -> Record | None:
        """The record with its id, if the file needs no reading."""

    def to_describe(self, read: Record) -> Record | None:
        """The record to store beside new descriptors, if any are wanted."""


@dataclass
class ExtractedBatch:
    """The work of one commit: consecutive items, each described, seen again or rejected."""

    written: list[WrittenSegment] = field(default_factory=list)
    seen_again: list[Record] = field(default_factory=list)
    rejections: list[BadInputError] = field(default_factory=list)
    ended: list[Part] = field(default_factory=list)
    """The parts whose last item is in this batch or an earlier one."""
    items: int = 0


Tick = Callable[[int], None]
Extraction = Callable[[Iterable[Part], Selection, Tick], Generator[ExtractedBatch]]
"""Works through parts, here or on a cluster, and ticks off the items that it has dealt with."""


def extract_here(
    extractors: Extractors, parts: Iterable[Part], selection: Selection, tick: Tick
) -> Generator[ExtractedBatch]:
    with closing(BatchExtractor(extractors, selection.generation, selection.folder)) as extractor:
        at_once = ITEMS_PER_THREAD * extractors.runtime.threads
        yield from Driver(extractor, selection, at_once, tick).batches(parts)


class Driver:
    """With `at_once` at 1, each item is a batch, and `current` names the one being worked on."""

    def __init__(
        self,
        extractor: BatchExtractor,
        selection: Selection,
        at_once: int,
        tick: Tick = lambda _: None,
    ) -> None:
        self._extractor, self._selection = extractor, selection
        self._at_once, self._tick = at_once, tick
        self._batch = ExtractedBatch()
        self._started = ExtractedBatch()
        """The items whose describing is under way. They join the batch when it ends."""
        self.current: str | None = None

    def batches(self, parts: Iterable[Part], start: int = 0) -> Generator[ExtractedBatch]:
        """From item `start` of the first part. If interrupted, yields what is done before raising."""
        due = time.monotonic() + _COMMIT_SECONDS
        try:
            for part in parts:
                self._extractor.open(part, start)
                while taken := self._extractor.take(self._at_once):
                    self._begin(taken)
                    if self._at_once == 1:
                        self._settle({}, ExtractedBatch())
                    if self._at_once == 1 or self._is_full() or time.monotonic() > due:
                        yield self._cut()
                        due = time.monotonic() + _COMMIT_SECONDS
                self._started.ended.append(part)
                start = 0
            self._settle({}, ExtractedBatch())
        except KeyboardInterrupt, Exception:
            with suppress(Exception):  # the first failure is the one to report
                self._settle({}, ExtractedBatch())
            yield self._cut()
            raise
        yield self._cut()

    def _begin(self, taken: list[Record | BadInputError]) -> None:
        self.current = taken[0].source
        found = {
            at: self._selection.unread(one) if isinstance(one, Record) else one
            for at, one in enumerate(taken)
        }
        wanted = [at for at, one in found.items() if one is None]
        read = self._extractor.read(wanted) if wanted else {}
        started, described = ExtractedBatch(), {}
        for at, known in found.items():
            if (one := known or read.get(at)) is None:
                break  # reading failed here, and the next `take` says why
            started.items += 1
            if isinstance(one, BadInputError):
                started.rejections.append(one)
            elif not known and (record := self._selection.to_describe(one := self._named(at, one))):
                described[at] = record
            else:
                started.seen_again.append(one)
        self._settle(described, started)

    def _named(self, position: int, read: Record) -> Record:
        """With the id under which the index knows these pixels, if it does."""
        catalogue = self._selection.store.catalogue
        id = catalogue.recognise(read.id, read.pixels) or catalogue.recognise_by_thumbnail(
            read.source, partial(self._extractor.thumbnail, position)
        )
        return read.model_copy(update={"id": id}) if id else read

    def _settle(self, described: dict[int, Record], started: ExtractedBatch) -> None:
        """Finish the items that are under way, and start on these."""
        batch, done, self._started = self._batch, self._started, ExtractedBatch()
        batch.rejections += done.rejections + self._extractor.describe(described)
        batch.seen_again += done.seen_again
        batch.ended += done.ended
        batch.items += done.items
        self._started = started
        if done.items:
            self._tick(done.items)

    def _is_full(self) -> bool:
        batch = self._batch
        images = batch.items - len(batch.seen_again) - len(batch.rejections)
        return images >= _SEGMENT_IMAGES or batch.items >= _BATCH_ITEMS

    def _cut(self) -> ExtractedBatch:
        self._batch.written = self._extractor.write()
        batch, self._batch, self.current = self._batch, ExtractedBatch(), None
        return batch

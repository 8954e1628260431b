"""Turn items into what a commit needs. Knows nothing of where it runs."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import pyarrow as pa

from leafindex.blobs.protocol import Blobs
from leafindex.describe.extractor import Extractor
from leafindex.errors import BadInputError, LeafIndexError
from leafindex.images.decode import decode
from leafindex.images.picture import Picture
from leafindex.records import Record, image_id, parse_details, printable
from leafindex.sources.part import Item
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import WrittenSegment
from leafindex.store.segments import STAGED, DescribedImage, images_table, write_segment
from leafindex.store.state import Generation

_SEGMENT_IMAGES = 1024
_SIGHTINGS = 8192
_COMMIT_SECONDS = 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    """Follows an archive's last item, so that it is committed with that item or after it."""

    digest: str
    images: int


Input = Item | BadInputError | Finished
Result = DescribedImage | Record | BadInputError
"""A new image, a known one seen again, or a rejection."""


@dataclass
class Harvest:
    """The work of one commit."""

    written: list[WrittenSegment] = field(default_factory=list)
    seen_again: list[Record] = field(default_factory=list)
    rejections: list[BadInputError] = field(default_factory=list)
    finished: dict[str, int] = field(default_factory=dict)

    @property
    def inputs(self) -> int:
        return (
            sum(len(one.records) for one in self.written)
            + len(self.seen_again)
            + len(self.rejections)
        )


def describe_image(extractor: Extractor, record: Record, data: bytes) -> DescribedImage:
    picture = Picture(decode(data, record.source), record.kind)
    descriptors = {key: array.tobytes() for key, array in extractor.describe(picture).items()}
    if not descriptors:
        needs = ", ".join(extractor.profile.channel_names)
        raise BadInputError(
            record.source, f"no leaf was found for the profile's channels ({needs})"
        )
    return DescribedImage(record, picture.thumbnail(), descriptors)


def write_images(
    blobs: Blobs,
    extractor: Extractor,
    generation: str,
    images: Sequence[DescribedImage],
    folder: str = "segments",
) -> WrittenSegment:
    table: pa.Table = images_table(images, [space.key for space in extractor.profile.spaces])
    return WrittenSegment(
        write_segment(blobs, table, folder), [image.record for image in images], generation
    )


@dataclass(frozen=True)
class Describer:
    """Describes items on `threads` threads. `catalogue` says which are known and need no work."""

    catalogue: Catalogue
    extractor: Callable[[], Extractor]
    threads: int
    successor: Generation | None = None
    """In a reindex, the next generation. It is then the known images that are described."""

    def harvests(
        self, items: Iterable[Input], tick: Callable[[int], None] = lambda _: None
    ) -> Generator[Harvest]:
        """If interrupted, yields what is finished before raising."""
        results: list[Result | Finished] = []
        images, due = 0, time.monotonic() + _COMMIT_SECONDS
        try:
            for result in self._in_order(items):
                results.append(result)
                images += isinstance(result, DescribedImage)
                if not isinstance(result, Finished):
                    tick(1)
                if (
                    images >= _SEGMENT_IMAGES
                    or len(results) >= _SIGHTINGS
                    or time.monotonic() > due
                ):
                    full, results = results, []
                    yield self._harvest(full)
                    images, due = 0, time.monotonic() + _COMMIT_SECONDS
        except KeyboardInterrupt, Exception:
            yield self._harvest(results)
            raise
        yield self._harvest(results)

    def results(self, items: Iterable[Item | BadInputError]) -> Iterator[Result]:
        """One result an item, in order."""
        return (result for result in self._in_order(items) if not isinstance(result, Finished))

    def _in_order(self, items: Iterable[Input]) -> Iterator[Result | Finished]:
        pending: deque[Future[Result] | Result | Finished] = deque()
        pool = ThreadPoolExecutor(self.threads, "describe")
        try:
            for item in items:
                pending.append(self._start(item, pool))
                while len(pending) > 4 * self.threads:
                    yield _awaited(pending.popleft())
            while pending:
                yield _awaited(pending.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _start(self, item: Input, pool: ThreadPoolExecutor) -> Future[Result] | Result | Finished:
        if not isinstance(item, Item):
            return item
        source = printable(item.source)
        try:
            details = parse_details(item.fields, source)
        except BadInputError as error:
            return error
        known = None if self.successor else self.catalogue.id_from(source, item.stamp)
        record = Record.new(known or "", details, source, item.stamp)
        return record if known else pool.submit(self._read, item, record)

    def _read(self, item: Item, record: Record) -> Result:
        try:
            data = item.read()
        except BadInputError as error:
            return error
        record = record.model_copy(update={"id": image_id(data)})
        ordinal = self.catalogue.find(record.id)
        if self.successor and ordinal is not None:
            record = self.catalogue.records([ordinal])[0]
        elif self.successor or ordinal is not None or record.id in self.catalogue.state.removed:
            return record
        extractor = self.extractor()
        try:
            return describe_image(extractor, record, data)
        except BadInputError as error:
            return error
        except LeafIndexError, OSError, MemoryError, RuntimeError:
            raise  # the machine's fault or a model's, and the next image would fare no better
        except Exception as error:
            _log.exception("Describing %s failed unexpectedly.", record.source)
            return BadInputError(record.source, f"cannot be described ({error!r})")

    def _harvest(self, results: Sequence[Result | Finished]) -> Harvest:
        harvest = Harvest(
            seen_again=[result for result in results if isinstance(result, Record)],
            rejections=[result for result in results if isinstance(result, BadInputError)],
            finished={one.digest: one.images for one in results if isinstance(one, Finished)},
        )
        if images := [result for result in results if isinstance(result, DescribedImage)]:
            generation = (self.successor or self.catalogue.state.generation).name
            folder = STAGED if self.successor else "segments"
            harvest.written.append(
                write_images(self.catalogue.blobs, self.extractor(), generation, images, folder)
            )
        return harvest


def _awaited(result: Future[Result] | Result | Finished) -> Result | Finished:
    return result.result() if isinstance(result, Future) else result

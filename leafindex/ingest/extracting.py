"""Read and describe a part's images, as a driver asks. Knows nothing of what an index holds."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from leafindex.blobs.protocol import Blobs
from leafindex.describe.extractor import Extractor
from leafindex.errors import BadInputError, LeafIndexError
from leafindex.images.decode import Pixels, decode, pixel_digest
from leafindex.images.picture import Picture
from leafindex.ingest.generation import Extractors
from leafindex.records import Record, image_id, parse_details, printable
from leafindex.sources.part import Item, Part
from leafindex.store.claims import values_of
from leafindex.store.edits import WrittenSegment
from leafindex.store.segments import DescribedImage, images_table, write_segment
from leafindex.store.state import Generation

_log = logging.getLogger(__name__)


def listed_record(item: Item | BadInputError) -> Record | BadInputError:
    """What the source says of an image. It has no id until it is read."""
    if isinstance(item, BadInputError):
        return item
    source = printable(item.source)
    try:
        record = Record.new("", parse_details(item.fields, source), source, item.stamp)
    except BadInputError as error:
        return error
    claims = (
        item.origin.model_dump(exclude={"source", "stamp", "external_id"}) if item.origin else {}
    )
    given_by = dict.fromkeys(sorted(item.from_table & values_of(record).keys()), "table")
    origins = (record.origins[0].model_copy(update=claims),)
    return record.model_copy(
        update={"origins": origins, "given_by": given_by, "relabelled": item.edited}
    )


def read_image(record: Record, data: bytes) -> tuple[Record, Pixels]:
    pixels = decode(data, record.source)
    return record.model_copy(update={"id": image_id(data), "pixels": pixel_digest(pixels)}), pixels


def describe_image(extractor: Extractor, record: Record, pixels: Pixels) -> DescribedImage:
    try:
        picture = Picture(pixels, record.kind)
        descriptors = {key: array.tobytes() for key, array in extractor.describe(picture).items()}
    except LeafIndexError, OSError, MemoryError, RuntimeError:
        raise  # the machine's fault or a model's, and the next image would fare no better
    except Exception as error:
        _log.exception("Describing %s failed unexpectedly.", record.source)
        raise BadInputError(record.source, f"cannot be described ({error!r})") from error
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
    table = images_table(images, [space.key for space in extractor.profile.spaces])
    return WrittenSegment(
        write_segment(blobs, table, folder), [image.record for image in images], generation
    )


class BatchExtractor:
    """Takes a part a few items at a time: `take` them, `read` some, `describe` some of those.

    It runs in this process or as a Ray actor, writes segments into `folder`, and never commits.
    If the source fails, `take` and `read` return what they had, and the next `take` raises.
    """

    def __init__(self, extractors: Extractors, generation: Generation, folder: str) -> None:
        self._extractors, self._generation, self._folder = extractors, generation, folder
        self._pool = ThreadPoolExecutor(extractors.runtime.threads, "describe")
        self._failure: Exception | None = None
        self._taken: list[tuple[Item | BadInputError, Record | BadInputError]] = []
        self._pixels: dict[int, Pixels] = {}
        self._describing: list[Future[DescribedImage]] = []
        self._described: list[DescribedImage] = []

    def load_networks(self) -> None:
        self._extractor().load_networks()

    def open(self, part: Part, start: int) -> None:
        """Go on with this part, past its first `start` items."""
        self._items: Iterator[Item | BadInputError] = islice(part.items(), start, None)

    def take(self, count: int) -> list[Record | BadInputError]:
        """The next items, unread; none at the end of the part."""
        self._taken = []
        if not self._failure:
            try:
                for item in islice(self._items, count):
                    self._taken.append((item, listed_record(item)))
            except Exception as error:
                self._failure = error
        if self._failure and not self._taken:
            raise self._failure
        return [record for _, record in self._taken]

    def read(self, positions: Sequence[int]) -> dict[int, Record | BadInputError]:
        """Those of the taken items, with their ids."""
        self._pixels, found = {}, dict[int, Record | BadInputError]()
        for at, future in [(at, self._pool.submit(self._read, at)) for at in positions]:
            try:
                found[at], self._pixels[at] = future.result()
            except BadInputError as error:
                found[at] = error
            except Exception as error:
                self._failure = error
                break
        return found

    def thumbnail(self, position: int) -> bytes:
        return Picture(self._pixels[position]).thumbnail()

    def describe(self, records: Mapping[int, Record]) -> list[BadInputError]:
        """Start on those of the read items, and finish those of the last call: returns their rejections."""
        earlier, self._describing = self._describing, []
        started = [
            self._pool.submit(describe_image, self._extractor(), record, self._pixels[at])
            for at, record in records.items()
        ]
        described, rejections = [], []
        for future in earlier:  # a failure here drops both calls' work, and so leaves no gap
            try:
                described.append(future.result())
            except BadInputError as error:
                rejections.append(error)
        self._described += described
        self._describing = started
        return rejections

    def write(self) -> list[WrittenSegment]:
        """The finished images, as one segment or none."""
        if not self._described:
            return []
        blobs, generation = self._extractors.blobs, self._generation.name
        written = write_images(blobs, self._extractor(), generation, self._described, self._folder)
        self._described = []
        return [written]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _extractor(self) -> Extractor:
        return self._extractors.of(self._generation, serial=True)

    def _read(self, position: int) -> tuple[Record, Pixels]:
        item, record = self._taken[position]
        assert isinstance(item, Item) and isinstance(record, Record)
        return read_image(record, item.read())

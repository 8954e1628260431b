"""Turn the images that a caller names into query images, and time the work on them."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import cv2
import numpy as np

from leafindex.blobs.files import File, find_file
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Channel, Descriptors
from leafindex.errors import BadInputError, NotFoundError
from leafindex.images.decode import decode
from leafindex.images.inputs import ImageInput, file_bytes, input_name
from leafindex.images.picture import Picture
from leafindex.ingest.generation import Extractors
from leafindex.records import Kind, printable
from leafindex.sources.formats.folder import image_files
from leafindex.sources.streams import read_file
from leafindex.support.parallel import Rejected, map_inputs

Timer = Callable[[str, float], None]
"""Is told a stage's name and its seconds."""


class Queries:
    def __init__(self, extractors: Extractors) -> None:
        self._extractors, self._lock, self._running = extractors, threading.Lock(), 0
        self._nested = threading.local()
        self.timer: Timer = lambda stage, seconds: None

    def image(self, snapshot: Snapshot, image: ImageInput, kind: Kind | None = None) -> QueryImage:
        with self.timed("decode"):
            name, picture = named_picture(image, kind)
        # Alone, a query takes every core; in company, each takes one.
        extractor = self._extractors.of(
            snapshot.catalogue.state.generation, serial=self._running > 1
        )

        def describe(channel: Channel) -> Descriptors:
            with self.timed(f"describe {channel.name}"):
                return extractor.describe(picture, [channel])

        return QueryImage(name, describe, picture.thumbnail)

    def each[Answer](
        self,
        answer: Callable[[ImageInput], Answer],
        images: Iterable[ImageInput | BadInputError],
        rejected: Rejected,
    ) -> Iterator[Answer]:
        """Side by side, in order."""
        rest = iter([images] if isinstance(images, str | bytes | os.PathLike) else images)
        first = list(islice(rest, 2))
        with self.running(len(first) > 1):  # so that none of them counts as alone
            threads = self._extractors.runtime.threads
            yield from map_inputs(answer, chain(first, rest), threads, rejected)

    @contextmanager
    def running(self, queries: int = 1) -> Iterator[None]:
        with self._lock:
            self._running += queries
        try:
            yield
        finally:
            with self._lock:
                self._running -= queries

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Less the time of the stages inside it."""
        started, before = time.perf_counter(), getattr(self._nested, "seconds", 0.0)
        yield
        seconds = time.perf_counter() - started
        self.timer(stage, seconds - (getattr(self._nested, "seconds", 0.0) - before))
        self._nested.seconds = before + seconds


def images_in(names: Iterable[str]) -> Iterator[str | BadInputError]:
    """These files, and the images in these folders."""
    for name in names:
        try:
            yield from (file.uri if isinstance(file, File) else file for file in image_files(name))
        except NotFoundError:
            yield BadInputError(name, "no such file or folder")


def named_picture(image: ImageInput, kind: Kind | None) -> tuple[str, Picture]:
    name, data = named_bytes(image)
    return name, Picture(decode(data, name), kind)


def named_bytes(image: ImageInput) -> tuple[str, bytes]:
    name = printable(input_name(image))
    if not (isinstance(image, str) and image.startswith("s3://")):
        return name, file_bytes(image, name)
    if not (file := find_file(image)):
        raise BadInputError(name, "no such object")
    return name, read_file(file)


def practice_leaf() -> bytes:
    """A mottled green ellipse on white, which has an outline and corners for every channel."""
    mottle = np.random.default_rng(0).integers((20, 70, 30), (70, 150, 90), (48, 48, 3), np.uint8)
    blade = np.zeros((384, 384), np.uint8)
    cv2.ellipse(blade, (192, 192), (150, 80), 60, 0, 360, (255,), -1)
    pixels = np.where(blade[..., None], cv2.resize(mottle, (384, 384)), np.uint8(250))
    return cv2.imencode(".jpg", pixels)[1].tobytes()

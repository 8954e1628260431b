"""A request's images, within the server's limits: uploaded or, where that is allowed, named by URL."""

import io
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from tempfile import TemporaryFile

from fastapi import HTTPException, UploadFile
from PIL import Image

from leafindex.index import FORMATS, Downloader, NamedImage, public_url
from leafindex.records import printable
from leafindex.server.executor import BoundedExecutor
from leafindex.server.metrics import Metrics
from leafindex.server.refusals import too_large
from leafindex.server.settings import (
    DOWNLOAD_SECONDS,
    MAX_BODY_BYTES,
    MAX_IMAGE_BYTES,
    MAX_MEGAPIXELS,
    Settings,
)


def read_upload(file: UploadFile) -> NamedImage:
    """A large upload waits on disk, so call this only when its turn has come."""
    name = printable(file.filename or "image")[:200]  # only ever shown back to its sender
    if (file.size or 0) > MAX_IMAGE_BYTES:
        raise too_large(f"{name}: the file", MAX_IMAGE_BYTES)
    data = file.file.read()
    if _declared_pixels(data) > MAX_MEGAPIXELS * 1_000_000:
        raise HTTPException(413, f"{name}: larger than the limit of {MAX_MEGAPIXELS} megapixels")
    return NamedImage(name, data)


def _declared_pixels(data: bytes) -> int:
    with suppress(Exception):  # the decoder meets the same fault, and names it
        width, height = Image.open(io.BytesIO(data), formats=FORMATS).size
        return width * height
    return 0


_THREADS = 8


class ImageUrls:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._allowed = settings.allow_urls
        self._downloader = Downloader(allow_private=settings.allow_private)
        # Threads of their own, so that a slow site holds up no query.
        self._executor = BoundedExecutor("download", _THREADS, settings.queue, metrics)

    @asynccontextmanager
    async def downloaded(self, urls: Sequence[str]) -> AsyncIterator[list[UploadFile]]:
        """The images as if they had been uploaded: waiting on disk, and within the same limits."""
        if not self._allowed:
            raise HTTPException(
                403, "this server fetches no URLs: POST the images, or serve with --allow-urls"
            )
        with ExitStack() as stack:
            files = [
                UploadFile(stack.enter_context(TemporaryFile()), filename=public_url(url).text)
                for url in urls
            ]

            def download() -> None:
                total = 0
                for url, file in zip(urls, files, strict=True):
                    data = self._downloader.fetch_once(url, MAX_IMAGE_BYTES, DOWNLOAD_SECONDS)
                    if (total := total + len(data)) > MAX_BODY_BYTES:
                        raise too_large("the sum of the images", MAX_BODY_BYTES)
                    file.size = file.file.write(data)
                    file.file.seek(0)

            await self._executor.run(download)
            yield files

    def close(self) -> None:
        self._executor.close()

"""Download the images that a request names, where the operator allows that."""

from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from tempfile import TemporaryFile

from fastapi import HTTPException, UploadFile

from leafindex.index import Downloader, public_url
from leafindex.server.executor import BoundedExecutor
from leafindex.server.metrics import Metrics
from leafindex.server.refusals import too_large
from leafindex.server.settings import (
    DOWNLOAD_SECONDS,
    MAX_BODY_BYTES,
    MAX_IMAGE_BYTES,
    Settings,
)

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

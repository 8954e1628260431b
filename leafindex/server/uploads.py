"""Read an uploaded image, within the server's limits."""

import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from fastapi import HTTPException, UploadFile
from PIL import Image

from leafindex.images.limits import FORMATS
from leafindex.records import printable
from leafindex.server.refusals import too_large
from leafindex.server.settings import MAX_IMAGE_BYTES, MAX_MEGAPIXELS


@dataclass(frozen=True)
class Upload:
    name: str
    """Only ever shown back to its sender."""
    data: bytes

    @classmethod
    def read(cls, file: UploadFile) -> Self:
        """A large upload waits on disk, so call this only when its turn has come."""
        name = printable(file.filename or "image")[:200]
        if (file.size or 0) > MAX_IMAGE_BYTES:
            raise too_large(f"{name}: the file", MAX_IMAGE_BYTES)
        data = file.file.read()
        if _declared_pixels(data) > MAX_MEGAPIXELS * 1_000_000:
            raise HTTPException(
                413, f"{name}: larger than the limit of {MAX_MEGAPIXELS} megapixels"
            )
        return cls(name, data)


def _declared_pixels(data: bytes) -> int:
    with suppress(Exception):  # the decoder meets the same fault, and names it
        width, height = Image.open(io.BytesIO(data), formats=FORMATS).size
        return width * height
    return 0

"""Read an uploaded image, within the server's limits."""

import io
from contextlib import suppress

from fastapi import HTTPException, UploadFile
from PIL import Image

from leafindex.index import FORMATS, NamedImage
from leafindex.records import printable
from leafindex.server.refusals import too_large
from leafindex.server.settings import MAX_IMAGE_BYTES, MAX_MEGAPIXELS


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

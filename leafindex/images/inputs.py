"""The forms in which a Python caller may pass an image."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from leafindex.errors import BadInputError
from leafindex.images.limits import check_file_size


@dataclass(frozen=True)
class NamedImage:
    """A file's bytes, and what to call it in answers and errors."""

    name: str
    data: bytes


ImageInput = NamedImage | str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]
"""A path, a file's bytes, a PIL image, or a uint8 array: (h, w), or (h, w, 3 or 4) in RGB order."""

_ORIENTATION = int(ExifTags.Base.Orientation)


def input_name(image: ImageInput) -> str:
    if isinstance(image, NamedImage):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "image"


def file_bytes(image: ImageInput, name: str) -> bytes:
    """The image as a file. Pixels become a lossless one, so every form takes the same decoder."""
    if isinstance(image, NamedImage):
        return image.data
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        try:
            check_file_size(Path(image).stat().st_size, name)
            return Path(image).read_bytes()
        except OSError as error:
            raise BadInputError(name, f"cannot be read ({error.strerror})") from None
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,), (4,)) or image.ndim < 2:
            found = f"{image.dtype} of shape {image.shape}"
            raise BadInputError(
                name, f"an array must be uint8, (h, w) or (h, w, 3 or 4), not {found}"
            )
        image = Image.fromarray(image)
    if not isinstance(image, Image.Image):
        raise BadInputError(name, f"a {type(image).__name__} is no path, bytes, PIL image or array")
    file = io.BytesIO()
    try:
        image.load()
        turn = {_ORIENTATION: image.getexif().get(_ORIENTATION, 1)}
        # A plain copy, or Pillow would carry over the compression of the file it was opened from.
        plain = image.convert("RGBA") if image.has_transparency_data else image.copy()
        plain.save(file, "TIFF", compression="raw", tiffinfo=turn)
    except (OSError, ValueError, SystemError) as error:
        raise BadInputError(name, f"damaged or empty image ({error})") from error
    return file.getvalue()

"""The one decoder, shared by ingest and queries: file bytes to upright sRGB pixels."""

import hashlib
import io
import struct
import sys
import threading
import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from leafindex.errors import BadInputError
from leafindex.images.limits import FORMATS, MAX_PIXELS, MIN_SIDE

Pixels = NDArray[np.uint8]
"""(height, width, 3), sRGB."""

LONG_SIDE = 1024

_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
_FREE_TILE_PIXELS = 4096 * 4096
_GIANT_PIXELS = 64_000_000
_one_giant = threading.Lock()
"""Such an image can take a gigabyte while it is decoded, so threads take turns."""
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
"""Scanners put 10, 12 or 14 bits in 16 without saying so."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Pillow warns from half of its own limit; ours is checked below, before any pixel is read.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")  # odd EXIF


def decode(data: bytes, name: str) -> Pixels:
    """Decode an image file, at most `LONG_SIDE` pixels long. `name` is only for messages."""
    if not data:
        raise BadInputError(name, "the file is empty")
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        _check_size(image, name)
        with _one_giant if image.width * image.height > _GIANT_PIXELS else nullcontext():
            return _to_pixels(image, data)
    except (BadInputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise BadInputError(
            name, f"not an image in a known format ({', '.join(FORMATS)})"
        ) from None
    except Image.DecompressionBombError:
        raise BadInputError(name, _TOO_LARGE) from None
    except Exception as error:  # the bytes are in memory, so whatever it is, it is their fault
        raise BadInputError(name, f"damaged or truncated image ({error})") from error


def _check_size(image: Image.Image, name: str) -> None:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise BadInputError(name, _TOO_LARGE)
    if min(width, height) < MIN_SIDE:
        reason = f"{width}x{height} pixels is too small: the least is {MIN_SIDE} a side"
        raise BadInputError(name, reason)
    # libtiff decodes a whole tile, however little of it lies inside the image.
    tags = getattr(image, "tag_v2", {})
    across, down = (
        int(tags.get(tag, 0)) for tag in (ExifTags.Base.TileWidth, ExifTags.Base.TileLength)
    )
    if across * down > width * height + _FREE_TILE_PIXELS:
        reason = f"tiles of {across}x{down} pixels are too large for an image of {width}x{height}"
        raise BadInputError(name, reason)


def _to_pixels(image: Image.Image, data: bytes) -> Pixels:
    shrink = min(1.0, LONG_SIDE / max(image.size))
    size = (max(1, round(image.width * shrink)), max(1, round(image.height * shrink)))
    image.draft(None, size)  # a JPEG is then decoded at a fraction of its size
    deep_colour = image.mode == "RGB" and any(";16" in _raw_mode(tile) for tile in _tiles(image))
    image.load()
    profile, turn, stored = image.info.get("icc_profile"), _turn(image), image.size
    if deep_colour and np.max(image.getextrema()) < _WHITES[-2] / 256:
        image = _with_low_bytes(image, data)
    if turn is not None:
        image = image.transpose(turn)
    if image.size != stored:
        size = size[::-1]
    image = _eight_bit(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if image.size != size:
        image = image.resize(size, Image.Resampling.HAMMING, reducing_gap=2.0)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", size, "white"), image).convert("RGB")
    return np.asarray(_to_srgb(image, profile))


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Ask after loading: the TIFF and HEIF readers turn the pixels themselves, and clear the tag."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, OSError, struct.error):
        return None  # viewers also show a picture whose EXIF block is broken


def _tiles(image: Image.Image) -> list[Any]:
    return list(getattr(image, "tile", ())) if image.format in ("PNG", "TIFF") else []


def _raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, where 12-bit data is nearly black.

    Reading the file again in the opposite byte order gives the low byte.
    """
    low: Any = Image.open(io.BytesIO(data), formats=FORMATS)
    for at, tile in enumerate(_tiles(low)):
        mode = _raw_mode(tile)
        order = sys.byteorder[0].upper() if mode.endswith("N") else mode[-1]
        mode = mode[:-1] + ("B" if order == "L" else "L")
        low.tile[at] = tile._replace(
            args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:])
        )
    values = np.array(high, np.uint16)
    values <<= 8
    values |= np.asarray(low)
    return _scaled(values)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep greyscale down; Pillow's own conversion would clip it to white."""
    if not (image.mode.startswith("I") or image.mode == "F"):
        return image
    return _scaled(np.nan_to_num(np.asarray(image), posinf=0, neginf=0))


def _scaled(values: NDArray[Any]) -> Image.Image:
    peak = float(values.max())
    white = next((top for top in _WHITES if peak <= top), peak)
    scaled = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 256):  # in bands, as a whole scan in floats takes gigabytes
        band = values[top : top + 256].astype(np.float32) * (255 / white)
        scaled[top : top + 256] = band.clip(0, 255).round()
    return Image.fromarray(scaled)


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        try:
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # viewers also ignore a profile that is broken or is for another colour mode
    return image if image.mode == "RGB" else image.convert("RGB")


def pixel_digest(pixels: Pixels) -> str:
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]

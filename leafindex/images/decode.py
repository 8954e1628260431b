"""The one decoder, shared by ingest and queries: file bytes to upright sRGB pixels."""

import io
import warnings

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from leafindex.errors import BadInputError
from leafindex.images.limits import FORMATS, MAX_PIXELS, MIN_SIDE

Pixels = NDArray[np.uint8]
"""(height, width, 3), sRGB."""

LONG_SIDE = 1024

pillow_heif.register_heif_opener()
# Pillow warns from half of its own limit; ours is checked below, before any pixel is read.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(data: bytes, name: str) -> Pixels:
    """Decode an image file, at most `LONG_SIDE` pixels long. `name` is only for messages."""
    if not data:
        raise BadInputError(name, "the file is empty")
    too_large = f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels"
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise BadInputError(name, too_large)
        if min(image.size) < MIN_SIDE:
            size = f"{image.width}x{image.height}"
            raise BadInputError(name, f"{size} pixels is too small: the least is {MIN_SIDE} a side")
        return _to_pixels(image)
    except BadInputError:
        raise
    except UnidentifiedImageError:
        raise BadInputError(
            name, f"not an image in a known format ({', '.join(FORMATS)})"
        ) from None
    except Image.DecompressionBombError:
        raise BadInputError(name, too_large) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise BadInputError(name, f"damaged or truncated image ({error})") from error


def _to_pixels(image: Image.Image) -> Pixels:
    shrink = min(1.0, LONG_SIDE / max(image.size))
    size = (max(1, round(image.width * shrink)), max(1, round(image.height * shrink)))
    image.draft(None, size)  # a JPEG is then decoded at a fraction of its size
    image.load()
    turned = image.size
    ImageOps.exif_transpose(image, in_place=True)
    if image.size != turned:
        size = size[::-1]
    profile = image.info.get("icc_profile")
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


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep greyscale down; Pillow's own conversion would clip it to white."""
    if not (image.mode.startswith("I") or image.mode == "F"):
        return image
    values = np.nan_to_num(np.asarray(image))
    peak = float(values.max())
    # Scanners put 10, 12 or 14 bits in 16 without saying so.
    white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if peak <= top), peak)
    scaled = values.astype(np.float32)
    scaled *= 255 / white
    return Image.fromarray(scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8))


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        try:
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # viewers also ignore a profile that is broken or is for another colour mode
    return image if image.mode == "RGB" else image.convert("RGB")

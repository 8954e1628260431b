"""A decoded image and the views of its leaf that channels share."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize_long_side
from leafindex.images.outline import Outline, find_outline
from leafindex.records import Kind

THUMBNAIL_SIDE = 320
_TRUSTED = 0.5
_TRUSTED_ON_PAPER = 0.2  # the user vouches for a plain backdrop


class Picture:
    def __init__(self, pixels: Pixels, kind: Kind | None = None) -> None:
        self.pixels = pixels
        self._declared = kind

    @property
    def kind(self) -> Kind:
        """As declared; failing that, a picture with a clean outline counts as a scan."""
        return self._declared or ("scan" if self.outline else "photograph")

    def thumbnail(self) -> bytes:
        """A JPEG made from the pixels alone, so it carries no location or camera data."""
        small = resize_long_side(self.pixels, min(THUMBNAIL_SIDE, max(self.pixels.shape)))
        quality = [cv2.IMWRITE_JPEG_QUALITY, 80]
        return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), quality)[1].tobytes()

    @cached_property
    def outline(self) -> Outline | None:
        """The leaf's outline, or None when there is none that can be trusted."""
        needed = _TRUSTED_ON_PAPER if self._declared in ("scan", "scan-like") else _TRUSTED
        return find_outline(self.pixels, needed)

    @cached_property
    def leaf(self) -> "LeafCutout | None":
        return LeafCutout(self.pixels, self.outline.contour) if self.outline else None


class LeafCutout:
    """The leaf alone on white, so that no channel matches the ruler, the sheet or its tint."""

    def __init__(self, pixels: Pixels, contour: NDArray[np.float32]) -> None:
        margin = 8
        left, top, width, height = cv2.boundingRect(contour.astype(np.int32))
        self.origin = np.array([left - margin, top - margin], np.float32)
        """Where the cut-out's top-left pixel is in the picture."""
        self.contour: NDArray[np.float32] = contour - self.origin
        window = pixels[top : top + height, left : left + width]
        framed = cv2.copyMakeBorder(window, *(margin,) * 4, cv2.BORDER_REPLICATE)
        mask = np.zeros(framed.shape[:2], np.uint8)
        cv2.fillPoly(mask, [self.contour.astype(np.int32)], (255,))
        cover = cv2.cvtColor(cv2.GaussianBlur(mask, (3, 3), 0), cv2.COLOR_GRAY2RGB)
        self.pixels: Pixels = ~np.asarray(
            cv2.multiply(cv2.bitwise_not(framed), cover, scale=1 / 255), np.uint8
        )

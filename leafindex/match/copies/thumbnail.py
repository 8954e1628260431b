"""The views of a thumbnail that copies are found and compared by."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.match.copies.overlay import Grey

_LEVELS = (40, 80, 120, 160, 200, 230)
_POINTS = 64
_LEAST_AREA = 15  # pixels
_RECTANGLE = 0.88  # what fills this much of its box is a ruler or a card


@dataclass(frozen=True)
class Silhouette:
    level: int
    points: NDArray[np.complex128]
    """(64,) x + iy, evenly spaced along its edge."""
    colour: NDArray[np.float64]


class Thumbnail:
    def __init__(self, jpeg: bytes) -> None:
        self.jpeg = jpeg

    @cached_property
    def pixels(self) -> Pixels:
        if not self.jpeg:  # an index that was grown from descriptors alone
            return np.zeros((1, 1, 3), np.uint8)
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))

    @cached_property
    def grey(self) -> Grey:
        return np.asarray(cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY), np.float32)

    @cached_property
    def silhouettes(self) -> dict[int, Silhouette]:
        """By level: the largest shape clear of the frame that has less blue than that.

        Unlike an outline, these depend on nothing else in the frame, such as corners left by a turn.
        """
        blue = cv2.GaussianBlur(self.pixels[..., 2], (5, 5), 1)
        found = (self._silhouette(level, (blue < level).view(np.uint8)) for level in _LEVELS)
        return {one.level: one for one in found if one}

    def _silhouette(self, level: int, mask: NDArray[np.uint8]) -> Silhouette | None:
        contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        # Holes are traced the other way round, and so have an area below 0.
        sized = [(-cv2.contourArea(one, True), one) for one in contours if len(one) > 16]
        for area, contour in sorted(sized, key=lambda one: -one[0]):
            if area < _LEAST_AREA:
                break
            x, y, width, height = cv2.boundingRect(contour)
            clear = x and y and x + width < mask.shape[1] and y + height < mask.shape[0]
            if clear and area < _RECTANGLE * np.prod(np.add(cv2.minAreaRect(contour)[1], 1)):
                inside = np.zeros((height, width), np.uint8)
                cv2.fillPoly(inside, [contour], (1,), offset=(-x, -y))
                colour = cv2.mean(self.pixels[y : y + height, x : x + width], inside)[:3]
                return Silhouette(
                    level,
                    _evenly_spaced(np.asarray(contour[::-1, 0] @ [1, 1j], complex)),
                    np.array(colour),
                )
        return None


def _evenly_spaced(edge: NDArray[np.complex128]) -> NDArray[np.complex128]:
    # Pixel steps make diagonal edges longer than upright ones; smoothing evens that out.
    loop = np.convolve(np.concatenate([edge, edge[:7]]), np.ones(7) / 7, "valid")
    travelled = np.concatenate([[0], np.abs(np.diff(loop)).cumsum()])
    return np.asarray(np.interp(np.arange(_POINTS) * travelled[-1] / _POINTS, travelled, loop))

"""A smooth model of whatever the leaf lies on, and each pixel's contrast with it."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.support.kernels import kernel

_GRID = 48
_LIGHTNESS_WEIGHT = 0.3  # a shadow changes lightness and little else, so colour counts for more


def _quadratic_terms() -> NDArray[np.float64]:
    y, x = np.mgrid[-1 : 1 : _GRID * 1j, -1 : 1 : _GRID * 1j].reshape(2, -1)
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)


_TERMS = _quadratic_terms()
_BORDER = np.flatnonzero(np.abs(_TERMS[:, 1:3]).max(axis=1) == 1)
_WEIGHTS = np.array([_LIGHTNESS_WEIGHT, 1, 1], np.float32)


@dataclass(frozen=True)
class Backdrop:
    colours: NDArray[np.uint8]
    """(48, 48, 3) in OpenCV's 8-bit Lab, stretched over the whole picture."""

    @classmethod
    def fit(cls, pixels: Pixels) -> Self:
        """Start from the border's commonest colour and grow a quadratic surface over what matches."""
        coarse = cv2.resize(pixels, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
        lab = cv2.cvtColor(coarse, cv2.COLOR_RGB2LAB).reshape(-1, 3) * _WEIGHTS
        border = lab[_BORDER]
        alike = np.square(border[:, None] - border[None]).sum(axis=2) < 8**2
        # In a tight crop the leaf touches the sides, but the corners are still backdrop.
        cornerness = np.abs(_TERMS[_BORDER, 4]) + 0.2
        surface = np.broadcast_to(border[(alike @ cornerness).argmax()], lab.shape)
        stiffness = np.diag([0.0, 1, 1, 2, 2, 2])
        for _ in range(5):
            matches = np.square(lab - surface).sum(axis=1) < 9**2
            terms = _TERMS[matches]
            if not len(terms):
                break
            surface = _TERMS @ np.linalg.solve(terms.T @ terms + stiffness, terms.T @ lab[matches])
        colours = (surface / _WEIGHTS).round().clip(0, 255)
        return cls(colours.reshape(_GRID, _GRID, 3).astype(np.uint8))

    def contrast(
        self, pixels: Pixels, window: tuple[int, int, int, int] | None = None
    ) -> NDArray[np.uint8]:
        """Twice each pixel's weighted Lab distance from the backdrop, in (left, top, right, bottom)."""
        height, width = pixels.shape[:2]
        left, top, right, bottom = window or (0, 0, width, height)
        expected = cv2.resize(self.colours, (width, height))[top:bottom, left:right]
        lab = cv2.cvtColor(cv2.blur(pixels[top:bottom, left:right], (3, 3)), cv2.COLOR_RGB2LAB)
        return weighted_lengths(np.asarray(cv2.absdiff(lab, expected), np.uint8))


@kernel
def weighted_lengths(differences: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Twice the length of each Lab difference (height, width, 3), up to 255."""
    flat, weight = differences.ravel(), np.float32(_LIGHTNESS_WEIGHT**2)
    lengths = np.empty(len(flat) // 3, np.uint8)
    for i in range(len(lengths)):
        light, a, b = (
            np.float32(flat[3 * i]),
            np.float32(flat[3 * i + 1]),
            np.float32(flat[3 * i + 2]),
        )
        lengths[i] = min(
            np.rint(np.float32(2) * np.sqrt(weight * light * light + a * a + b * b)),
            np.float32(255),
        )
    return lengths.reshape(differences.shape[:2])

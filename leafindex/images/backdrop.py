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
    full_lightness: bool = False
    """Whether lightness counts as much as colour, of which a thin or pale leaf has little."""

    @classmethod
    def fit(cls, pixels: Pixels) -> Self:
        """Start from the border's commonest colour and grow a quadratic surface over what matches."""
        lab = _coarse_lab(pixels).reshape(-1, 3) * _WEIGHTS
        border = lab[_BORDER]
        alike = _squared_lengths(border[:, None] - border[None]) < 8**2
        # In a tight crop the leaf touches the sides, but the corners are still backdrop.
        cornerness = np.abs(_TERMS[_BORDER, 4]) + 0.2
        surface = np.broadcast_to(border[(alike @ cornerness).argmax()], lab.shape)
        stiffness = np.diag([0.0, 1, 1, 2, 2, 2])
        for _ in range(5):
            matches = _squared_lengths(lab - surface) < 9**2
            terms = _TERMS[matches]
            if not len(terms):
                break
            surface = _TERMS @ np.linalg.solve(terms.T @ terms + stiffness, terms.T @ lab[matches])
        colours = (surface / _WEIGHTS).round().clip(0, 255)
        return cls(colours.reshape(_GRID, _GRID, 3).astype(np.uint8))

    @classmethod
    def fit_bare(cls, pixels: Pixels) -> list[Self]:
        """Fits against which a faint leaf shows, to try in turn; none unless the sheet is bare."""
        lab = _coarse_lab(pixels)
        median = np.asarray(cv2.medianBlur(lab, 13), np.uint8)
        if (_distances(lab, median) > 8).mean() > 0.15:
            return []
        fits = [cls.fit(pixels).colours]
        # The running median follows any shading, but a broad blade too, whose edge is then a step.
        if _distances(median, cv2.blur(median, (5, 5)))[10:-10, 10:-10].max() <= 4:
            fits.append(median)
        return [cls(colours, full_lightness=True) for colours in fits]

    def contrast(
        self, pixels: Pixels, window: tuple[int, int, int, int] | None = None
    ) -> NDArray[np.uint8]:
        """Twice each pixel's weighted Lab distance from the backdrop, in (left, top, right, bottom)."""
        height, width = pixels.shape[:2]
        left, top, right, bottom = window or (0, 0, width, height)
        expected = cv2.resize(self.colours, (width, height))[top:bottom, left:right]
        lab = cv2.cvtColor(cv2.blur(pixels[top:bottom, left:right], (3, 3)), cv2.COLOR_RGB2LAB)
        return _distances(lab, expected, self.full_lightness)


def inside_bars(pixels: Pixels) -> tuple[slice, slice]:
    """The rows and columns that are left without the flat bars that pad a picture to a shape."""
    height, width = pixels.shape[:2]
    across = pixels.swapaxes(0, 1)
    return (
        slice(_bar_depth(pixels), height - _bar_depth(pixels[::-1])),
        slice(_bar_depth(across), width - _bar_depth(across[::-1])),
    )


def _bar_depth(pixels: Pixels) -> int:
    """How many of the first rows are of one colour that ends in a straight edge."""
    rows = pixels[: len(pixels) // 2 - 4, :: 1 + pixels.shape[1] // 64].astype(np.int16)
    if not len(rows) or np.ptp(rows[0], axis=0).max() > 16:
        return 0
    unlike = (np.abs(rows - np.median(rows[0], axis=0)).max(axis=2) > 8).mean(axis=1)
    edge = int((unlike > 0.5).argmax())
    # Resizing and JPEG smear the edge over a few rows on either side.
    return edge + 3 if edge and unlike[: max(1, edge - 3)].max() < 0.25 else 0


def _coarse_lab(pixels: Pixels) -> NDArray[np.uint8]:
    coarse = cv2.resize(pixels, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(coarse, cv2.COLOR_RGB2LAB), np.uint8)


def _squared_lengths(differences: NDArray[np.floating]) -> NDArray[np.floating]:
    squares = np.square(differences)  # NumPy is slow to sum along so short an axis
    return np.asarray(squares[..., 0] + squares[..., 1] + squares[..., 2])


def _distances(
    lab: cv2.typing.MatLike, other: cv2.typing.MatLike, full_lightness: bool = False
) -> NDArray[np.uint8]:
    differences = cv2.absdiff(lab, other)
    if full_lightness:
        differences = cv2.transform(differences, np.diag(1 / _WEIGHTS))
    return weighted_lengths(np.asarray(differences, np.uint8))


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

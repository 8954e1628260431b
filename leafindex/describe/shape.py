"""The outline alone: Directional Fragment Histogram and 8 parameters (Goëau et al. 2011, 3.2)."""

from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.images.geometry import resample_contour
from leafindex.images.outline import otsu_outline
from leafindex.images.picture import Picture

_ELEMENTS = 512
_DIRECTIONS, _LENGTHS = 8, 4
_RASTER_SIDE = 192


class Shape(Channel):
    name: ClassVar[str] = "shape"

    segmentation: Literal["leaf", "otsu"] = "leaf"
    segments: tuple[Literal[4, 8, 16, 32, 64, 128], ...] = (8, 32)
    """Lengths of the sliding segment, in 512ths of the contour: one histogram each."""

    def spaces(self) -> list[Space]:
        fragments = _DIRECTIONS * _LENGTHS * len(self.segments)
        return [
            Space("shape/fragments", "l1", fragments, 0.05),
            Space("shape/geometry", "l1", 8, 0.05),
        ]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        outline = picture.outline if self.segmentation == "leaf" else otsu_outline(picture.pixels)
        if outline is None:
            return {}
        directions = chain_directions(outline.contour)
        return {
            "shape/fragments": np.concatenate(
                [fragment_histogram(directions, length) for length in self.segments]
            ),
            "shape/geometry": geometric_parameters(outline.contour, max(picture.pixels.shape)),
        }


def chain_directions(contour: NDArray[np.float32]) -> NDArray[np.int64]:
    """Each of 512 contour elements' direction, 0 to 7, measured from the leaf's long axis."""
    points = resample_contour(contour, _ELEMENTS) @ np.array([1, 1j])
    centred = points - points.mean()
    axis = np.sqrt(np.square(centred).sum() + 1e-9)
    if (centred[0] / axis).real < 0:  # of the axis's two ends, take the one the walk starts at
        axis = -axis
    angles = np.angle((np.roll(points, -1) - points) / axis)
    return np.asarray((angles / (2 * np.pi) * _DIRECTIONS).round().astype(np.int64) % _DIRECTIONS)


def fragment_histogram(directions: NDArray[np.int64], length: int) -> NDArray[np.float32]:
    """Runs of one direction inside a sliding segment, by direction and share of it: (8 * 4,)."""
    windows = directions[
        (np.arange(len(directions))[:, None] + np.arange(length)) % len(directions)
    ]
    starts = np.flatnonzero(np.diff(windows, axis=1, prepend=-1))
    share = (np.diff(starts, append=windows.size) - 1) * _LENGTHS // length
    counts = np.bincount(
        windows.ravel()[starts] * _LENGTHS + share, minlength=_DIRECTIONS * _LENGTHS
    )
    return (counts / len(directions)).astype(np.float32)


def geometric_parameters(contour: NDArray[np.float32], picture_side: int) -> NDArray[np.float32]:
    """The paper's table 2, in its order, with each ratio turned to lie between 0 and 1."""
    hull = cv2.convexHull(contour)
    area, perimeter = cv2.contourArea(contour), cv2.arcLength(contour, True)
    corners = hull[:, 0] @ np.array([1, 1j])
    short, long = sorted(cv2.minAreaRect(hull)[1])
    moments = cv2.moments(contour)
    minor, major = np.linalg.eigvalsh(
        [[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]
    )
    return np.array(
        [
            np.abs(corners[:, None] - corners).max() / picture_side,
            short / long,
            area / (short * long),
            area / cv2.contourArea(hull),
            cv2.arcLength(hull, True) / perimeter,
            4 * np.pi * area / perimeter**2,
            _incircle_radius(contour) / cv2.minEnclosingCircle(hull)[1],
            np.sqrt(abs(minor / major)),
        ],
        np.float32,
    )


def _incircle_radius(contour: NDArray[np.float32]) -> float:
    shifted = contour - contour.min(axis=0)
    scale = (_RASTER_SIDE - 4) / shifted.max()
    mask = np.zeros((_RASTER_SIDE, _RASTER_SIDE), np.uint8)
    cv2.fillPoly(mask, [(shifted * scale + 2).astype(np.int32)], (1,))
    return float(cv2.distanceTransform(mask, cv2.DIST_L2, 5).max() / scale)

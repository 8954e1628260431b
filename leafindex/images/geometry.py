"""Resizing, and walking along a closed contour."""

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize without aliasing when shrinking and without blocks when growing."""
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)


def resize_long_side(pixels: Pixels, side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))


def resample_contour(contour: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """`count` evenly spaced points (count, 2) of a closed contour (n, 2).

    The walk starts at the point farthest from the centroid, so that turning the leaf does not
    move the samples along its edge.
    """
    moments = cv2.moments(contour)
    centroid = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    # Pixel steps make diagonal edges longer than upright ones; smoothing evens that out.
    smooth = np.array([np.roll(contour, shift, axis=0) for shift in range(-2, 3)], float).mean(
        axis=0
    )
    start = np.square(smooth - centroid).sum(axis=1).argmax()
    loop = np.concatenate([smooth[start:], smooth[: start + 1]])
    travelled = np.concatenate([[0], np.hypot(*np.diff(loop, axis=0).T).cumsum()])
    stops = np.linspace(0, travelled[-1], count, endpoint=False)
    return np.stack([np.interp(stops, travelled, axis) for axis in loop.T], 1).astype(np.float32)

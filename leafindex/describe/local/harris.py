"""Colour Harris points (Gouet and Boujemaa 2001)."""

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.support.kernels import kernel

_HARRIS_K = 0.04
_LEAST_RESPONSE = 4.0  # grey levels to the fourth power; flat JPEG areas stay below it
_SPACING = 2  # a point is the strongest within this many pixels


def harris_points(pixels: Pixels, count: int) -> NDArray[np.int64]:
    """At most `count` corners (n, 2), strongest first."""
    smooth = np.asarray(cv2.GaussianBlur(pixels, (3, 3), 0), np.uint8)
    xx, xy, yy = (
        np.asarray(cv2.GaussianBlur(plane, (7, 7), 1.5), np.float32)
        for plane in structure_tensor(np.stack(cv2.split(smooth)))
    )
    response = corner_response(xx, xy, yy)
    strongest = cv2.dilate(response, np.ones((2 * _SPACING + 1,) * 2, np.uint8))
    peaks = np.flatnonzero((response == strongest) & (response > _LEAST_RESPONSE))
    peaks = peaks[np.argsort(-response.ravel()[peaks], kind="stable")[:count]]
    return np.stack(np.divmod(peaks, pixels.shape[1])[::-1], axis=1)


@kernel
def structure_tensor(planes: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Gradient products xx, xy, yy (3, height, width), summed over colours (3, height, width)."""
    _, height, width = planes.shape
    tensor = np.zeros((3, height, width), np.float32)
    for y in range(1, height - 1):
        xx, xy, yy = tensor[0, y, 1:], tensor[1, y, 1:], tensor[2, y, 1:]
        for plane in planes:
            above, below = plane[y - 1, 1:], plane[y + 1, 1:]
            before, after = plane[y], plane[y, 2:]
            for x in range(width - 2):
                dx = np.float32(after[x]) - np.float32(before[x])
                dy = np.float32(below[x]) - np.float32(above[x])
                xx[x] += dx * dx
                xy[x] += dx * dy
                yy[x] += dy * dy
    return tensor


@kernel
def corner_response(
    xx: NDArray[np.float32], xy: NDArray[np.float32], yy: NDArray[np.float32]
) -> NDArray[np.float32]:
    return np.asarray(xx * yy - xy * xy - np.float32(_HARRIS_K) * (xx + yy) * (xx + yy))

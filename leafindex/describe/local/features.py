"""Colour Harris points (Gouet and Boujemaa 2001) at four resolutions, and 280 numbers around each."""

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.describe.histograms import fourier_histograms, hough_and_orientation, root_normalise
from leafindex.images.decode import Pixels
from leafindex.support.kernels import kernel

_RESOLUTIONS = 0.8 ** np.arange(4)
_PATCH = 32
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


def local_features(pixels: Pixels, limit: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Points (n, 2) in pixels and their descriptors (n, 280), with n at most `limit`."""
    quotas = (limit * _RESOLUTIONS / _RESOLUTIONS.sum()).astype(int)
    full = np.array(pixels.shape[1::-1])
    points, patches = [], []
    for resolution, quota in zip(_RESOLUTIONS, quotas, strict=True):
        size = np.maximum(4, (full * resolution).round()).astype(int)
        pixels = np.asarray(cv2.resize(pixels, size.tolist()), np.uint8)
        corners = harris_points(pixels, quota)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        framed = cv2.copyMakeBorder(grey, *(_PATCH,) * 4, cv2.BORDER_REPLICATE)
        patches.append(oriented_patches(np.asarray(framed, np.uint8), corners + _PATCH))
        points.append((corners + 0.5) * full / size - 0.5)
    stack = np.concatenate(patches)
    hough, orientation = hough_and_orientation(stack)
    blocks = [root_normalise(block) for block in (hough, orientation, fourier_histograms(stack))]
    return np.concatenate(points).astype(np.float32), np.concatenate(blocks, axis=1)


@kernel
def oriented_patches(grey: NDArray[np.uint8], centres: NDArray[np.int64]) -> NDArray[np.float32]:
    """Patches (n, 32, 32), each turned so that its brighter side is on the right.

    Centres (n, 2) must lie at least 32 pixels inside the image.
    """
    patches = np.empty((len(centres), _PATCH, _PATCH), np.float32)
    radius, middle = _PATCH // 2, np.float32((_PATCH - 1) / 2)
    steps = np.arange(-radius, radius + 1).astype(np.float32)
    falloff = np.exp(-steps * steps / np.float32(2 * (radius / 2.5) ** 2))
    moment = falloff * steps
    flat, width = grey.ravel(), np.uint32(grey.shape[1])
    one = np.uint32(1)
    for index in range(len(centres)):
        x, y = centres[index]
        gx = gy = np.float32(0)
        for j in range(len(steps)):
            row = grey[y - radius + j, x - radius :]
            for i in range(len(steps)):
                gx += np.float32(row[i]) * moment[i] * falloff[j]
                gy += np.float32(row[i]) * falloff[i] * moment[j]
        angle = np.arctan2(gy, gx)
        cos, sin = np.cos(angle), np.sin(angle)
        for j in range(_PATCH):
            v = np.float32(j) - middle
            for i in range(_PATCH):
                u = np.float32(i) - middle
                sx, sy = np.float32(x) + cos * u - sin * v, np.float32(y) + sin * u + cos * v
                column, line = np.uint32(sx), np.uint32(sy)
                fx, fy = sx - np.float32(column), sy - np.float32(line)
                at = line * width + column
                a, b = np.float32(flat[at]), np.float32(flat[at + one])
                c, d = np.float32(flat[at + width]), np.float32(flat[at + width + one])
                upper, lower = a + (b - a) * fx, c + (d - c) * fx
                patches[index, j, i] = upper + (lower - upper) * fy
    return patches

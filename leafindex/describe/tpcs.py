"""The triplet patch-pairs composite structure (TPCS) of SDePR, section 3.1: where patches lie."""

import numpy as np
from numpy.typing import NDArray

from leafindex.images.geometry import resample_contour

_DENSITY = 1024  # contour points among which the circle's crossings are sought


def patch_frames(contour: NDArray[np.float32], points: int, scales: int) -> NDArray[np.float32]:
    """Rectangles of every TPCS along a clockwise contour (n, 2), in pixels.

    Returns (scales, points, 3 pairs, left and right, 3, 2): a corner, the short side and the long
    side, the last two as vectors from that corner. The long side is the chord. The right patch is
    not mirrored, so its column `v` faces the left patch's column `width - 1 - v` (equation 3).
    """
    stride = -(-_DENSITY // points)
    dense = resample_contour(contour, points * stride).astype(np.float64) @ np.array([1, 1j])
    centres = dense[::stride]
    reach = np.abs(centres[:, None] - centres[None]).max(axis=1)  # equation 1
    radii = reach / 2.0 ** np.arange(1, scales + 1)[:, None]  # section 3.3
    ahead = (np.arange(points)[:, None] * stride + np.arange(len(dense))) % len(dense)
    left = _chords(dense[ahead] - centres[:, None], radii)
    right = _chords(dense[np.roll(ahead[:, ::-1], 1, axis=1)] - centres[:, None], radii)
    # With y down, multiplying by 1j turns clockwise on screen: from the left chord into the leaf.
    opening = np.angle(right / left) % (2 * np.pi)
    turn = np.exp(1j * opening[..., None] * np.arange(3) / 4)
    left, right = left[..., None] * turn, right[..., None] / turn
    centre = np.broadcast_to(centres[:, None], left.shape)
    frames = np.stack(
        [
            np.stack([centre + 0.5j * left, -0.5j * left, left], axis=-1),
            np.stack([centre, -0.5j * right, right], axis=-1),
        ],
        axis=-2,
    )
    return np.stack([frames.real, frames.imag], axis=-1).astype(np.float32)


def _chords(walks: NDArray[np.complex128], radii: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Where each walk (points, steps) from the origin first leaves each circle (scales, points)."""
    distance = np.abs(walks)
    outside = (distance >= radii[..., None]).argmax(axis=2)
    row = np.arange(len(walks))
    near, far = distance[row, outside - 1], distance[row, outside]
    before, after = walks[row, outside - 1], walks[row, outside]
    crossing = before + (after - before) * (radii - near) / (far - near)
    return np.asarray(crossing * radii / np.abs(crossing), np.complex128)

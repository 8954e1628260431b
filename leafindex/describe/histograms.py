"""Hough, edge-orientation and Fourier histograms of square grey patches (Ferecatu 2005)."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.support.kernels import kernel

RINGS, WEDGES = 8, 32


@kernel
def edge_histograms(patches: NDArray[np.float32]) -> NDArray[np.float32]:
    """Gradient magnitude in the inscribed disc of each patch (n, side, side), as (n, 8, 4).

    Bins are the gradient's direction in eighths of a turn, and the edge line's signed distance
    from the centre in quarters of the side. Both Hough and orientation histograms are sums of it.
    """
    count, side, _ = patches.shape
    centre = np.float32((side - 1) / 2)
    histograms = np.zeros((count, 32), np.float32)
    bins, weights = np.zeros(side * side, np.int32), np.zeros(side * side, np.float32)
    xs = (np.arange(side * side) % side).astype(np.float32)[side + 1 :] - centre
    ys = (np.arange(side * side) // side).astype(np.float32)[side + 1 :] - centre
    inside = (xs * xs + ys * ys <= (centre - 1) * (centre - 1)).astype(np.float32)
    inner = side * side - 2 * side - 2
    slope, zero = np.float32(np.tan(np.pi / 8)), np.float32(0)
    for index in range(count):
        flat = patches[index].ravel()
        above, before, after, below = flat[1:], flat[side:], flat[side + 2 :], flat[2 * side + 1 :]
        for i in range(inner):  # free of branches and scatters, so that it vectorises
            dx, dy = after[i] - before[i], below[i] - above[i]
            size = np.sqrt(dx * dx + dy * dy)
            steep = np.int32(abs(dy) > slope * abs(dx)) + np.int32(slope * abs(dy) > abs(dx))
            half = 4 - steep if dx < zero else steep
            direction = (8 - half if dy < zero else half) & 7
            reach, step = xs[i] * dx + ys[i] * dy, size * centre * np.float32(0.5)
            offset = np.int32(reach > -step) + np.int32(reach > zero) + np.int32(reach > step)
            bins[i], weights[i] = direction * 4 + offset, size * inside[i]
        for i in range(inner):
            histograms[index, np.uint32(bins[i])] += weights[i]
    return histograms.reshape(count, 8, 4)


def hough_and_orientation(
    patches: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """hough_4_4 (n, 16) and eoh_8 (n, 8)."""
    edges = edge_histograms(patches)
    # A line is the same line whichever way its gradient points; its distance then changes sign.
    return (edges[:, :4] + edges[:, 4:, ::-1]).reshape(-1, 16), edges.sum(axis=2)


def fourier_histograms(patches: NDArray[np.float32]) -> NDArray[np.float32]:
    """fourier_8_32 (n, 256): spectral amplitude in 8 rings by 32 wedges of the half plane."""
    import scipy.fft  # a query that stops early never waits for it

    window, polar = _fourier_tables(patches.shape[1])
    centred = patches - patches.mean(axis=(1, 2), keepdims=True)
    amplitude = np.abs(scipy.fft.rfft2(centred * window))
    return np.asarray(
        (polar @ amplitude.reshape(len(patches), polar.shape[1]).T).T, np.float32, order="C"
    )


@cache
def _fourier_tables(side: int) -> tuple[NDArray[np.float32], Any]:
    """A window, and the matrix that shares each frequency among the polar bins around it."""
    from scipy.sparse import csr_array

    rows, columns = np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")
    frequency = (columns + 1j * rows).reshape(-1, 1)
    angles = np.pi * (np.arange(WEDGES) + 0.5) / WEDGES - np.pi / 2
    centres = ((np.arange(RINGS)[:, None] + 0.75) / (2.5 * RINGS) * np.exp(1j * angles)).ravel()
    gap = np.minimum(np.abs(frequency - centres), np.abs(frequency + centres))
    polar = np.maximum(0, 1 - gap * 28)
    taper = np.hanning(side + 2)[1:-1]
    shares = csr_array((polar / polar.sum(axis=0)).T, dtype=np.float32)
    return np.outer(taper, taper).astype(np.float32), shares


def root_normalise(histograms: NDArray[np.float32]) -> NDArray[np.float32]:
    """Unit sum, then square root, so that Euclidean distance is Hellinger distance."""
    totals = histograms.sum(axis=-1, keepdims=True)
    return np.asarray(np.sqrt(histograms / np.maximum(totals, 1e-12)), np.float32)

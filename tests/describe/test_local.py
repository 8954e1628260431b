import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from leafindex.cli.drawn import draw_leaf
from leafindex.describe.histograms import edge_histograms, fourier_histograms, hough_and_orientation
from leafindex.describe.local.features import (
    corner_response,
    harris_points,
    local_features,
    oriented_patches,
    structure_tensor,
)
from leafindex.describe.local.rmmh import HashModel

random = np.random.default_rng(0)


def test_structure_tensor_and_response_equal_numpy():
    planes = random.integers(0, 256, (3, 20, 30), np.uint8)
    dy, dx = 2 * np.array(np.gradient(planes.astype(float), axis=(1, 2)))
    expected = np.array([dx * dx, dx * dy, dy * dy]).sum(axis=1)
    xx, xy, yy = tensor = structure_tensor(planes)
    np.testing.assert_allclose(tensor[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1])
    np.testing.assert_allclose(
        corner_response(xx, xy, yy), xx * yy - xy**2 - 0.04 * (xx + yy) ** 2, atol=2e3
    )


def test_harris_sees_corners_that_only_colour_shows():
    pixels = np.full((80, 80, 3), (200, 60, 60), np.uint8)
    pixels[20:60, 20:60] = (60, 131, 60)
    assert np.ptp(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) <= 1
    corners = harris_points(pixels, 4)
    assert {tuple(corner) for corner in (corners / 20).round()} == {(1, 1), (1, 3), (3, 1), (3, 3)}


def test_oriented_patches_equal_numpy():
    grey = cv2.GaussianBlur(random.integers(0, 256, (100, 100), np.uint8), (0, 0), 2)
    v, u = np.mgrid[-16:17, -16:17]
    moment = (grey[29:62, 34:67] * np.exp(-(u**2 + v**2) / (2 * 6.4**2)) * (u + 1j * v)).sum()
    v, u = np.mgrid[:32, :32] - 15.5
    at = 50 + 45j + (u + 1j * v) * moment / abs(moment)
    expected = map_coordinates(grey.astype(float), [at.imag, at.real], order=1)
    np.testing.assert_allclose(oriented_patches(grey, np.array([[50, 45]]))[0], expected, atol=0.02)


def test_edge_histograms_equal_numpy():
    patch = random.uniform(0, 255, (32, 32)).astype("f")
    dy, dx = 2 * np.array(np.gradient(patch))
    y, x = np.mgrid[:32, :32] - 15.5
    size, inside = np.hypot(dx, dy), np.hypot(x, y) <= 14.5
    direction = np.round(np.arctan2(dy, dx) / (np.pi / 4)).astype(int) % 8
    offset = np.digitize((x * dx + y * dy) / size, [-7.75, 0, 7.75])
    expected = np.bincount((direction * 4 + offset)[inside], size[inside], 32)
    np.testing.assert_allclose(edge_histograms(patch[None]).ravel(), expected, 1e-4)


def test_hough_ignores_which_side_of_a_line_is_bright():
    patches = random.uniform(0, 255, (3, 32, 32)).astype("f")
    np.testing.assert_allclose(
        hough_and_orientation(patches)[0], hough_and_orientation(255 - patches)[0], 1e-3
    )


def test_fourier_bins_follow_frequency_and_direction():
    y, x = np.mgrid[:32, :32]
    waves = np.array(
        [np.sin(2 * np.pi * phase) for phase in (0.09 * x, 0.34 * x, 0.24 * (x + y))], "f"
    )
    rings, wedges = np.divmod(fourier_histograms(waves).argmax(axis=1), 32)
    assert rings.tolist() == [1, 6, 6]
    assert wedges.tolist() == pytest.approx([15.5, 15.5, 23.5], abs=1.5)


def test_a_flat_picture_has_no_features():
    points, descriptors = local_features(np.full((90, 60, 3), 200, np.uint8), 500)
    assert (points.shape, descriptors.shape) == ((0, 2), (0, 280))


def test_rmmh_bits_are_balanced_and_keep_neighbours_close():
    points, descriptors = local_features(draw_leaf("Drawn birch", 0), 500)
    assert 400 < len(points) <= 500
    model = HashModel.from_bytes(HashModel.train(descriptors).to_bytes())
    codes = model.encode(points / 640, descriptors)["code"]
    bits = np.unpackbits(np.ascontiguousarray(codes).view(np.uint8), axis=1)
    assert np.abs(bits.mean(axis=0) - 0.5).mean() < 0.1
    hamming = (bits[:40, None] != bits[None]).sum(axis=2)
    nearest = np.linalg.norm(descriptors[:40, None] - descriptors[None], axis=2).argsort(axis=1)[
        :, 1
    ]
    assert hamming[np.arange(40), nearest].mean() < 0.7 * hamming.mean()

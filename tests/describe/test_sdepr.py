import numpy as np
import pytest

from leafindex.describe.profile import load_profile
from leafindex.describe.sdepr import aggregate, patch_frames
from leafindex.images.patches import PatchPlan

ANGLES = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
CIRCLE = (300 + 200 * np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)).astype(np.float32)


def test_tpcs_on_a_circle_has_the_geometry_of_section_3_1():
    corner, across, chord = np.moveaxis(patch_frames(CIRCLE, 8, 3) @ [1, 1j], -1, 0)
    assert chord.shape == (3, 8, 3, 2)
    for scale, radius in enumerate([200, 100, 50]):  # the diameter over 2, 4 and 8
        np.testing.assert_allclose(np.abs(chord[scale]), radius, 1e-3)
        np.testing.assert_allclose(np.abs(across[scale]), radius / 2, 1e-3)
        opening = 2 * np.arccos(radius / 400)
        between = np.abs(np.angle(chord[scale, ..., 1] / chord[scale, ..., 0]))
        np.testing.assert_allclose(between, np.tile([opening, opening / 2, 0], (8, 1)), atol=0.01)
    point = corner[..., 1]
    np.testing.assert_allclose(np.abs(point - 300 - 300j), 200, 1e-3)
    np.testing.assert_allclose(corner[..., 0] + across[..., 0], point, atol=0.01)
    assert (np.abs(corner + across / 2 + chord / 2 - 300 - 300j) < 200).all()


def test_a_symmetric_leaf_gives_mirrored_patches():
    y, x = np.mgrid[:600, :600]
    rings = np.repeat((128 + 100 * np.sin(np.hypot(x - 300, y - 300) / 9))[..., None], 3, axis=2)
    frames = patch_frames(CIRCLE, 4, 2).reshape(-1, 3, 2)
    pairs = (
        PatchPlan.of(rings.astype(np.uint8), frames, 64, 32)
        .cut()
        .reshape(-1, 2, 64, 32, 3)
        .astype(int)
    )
    assert np.abs(pairs[:, 0] - pairs[:, 1, :, ::-1]).mean() < 2
    assert np.abs(pairs[:, 0] - pairs[:, 1]).mean() > 20


def test_aggregation_normalises_each_pair_then_averages_points():
    pairs = np.random.default_rng(0).random((2, 5, 3, 7), np.float32)
    expected = [
        np.mean(
            [pairs[scale, point, t] / np.linalg.norm(pairs[scale, point, t]) for point in range(5)],
            0,
        )
        for scale in range(2)
        for t in range(3)
    ]
    assert aggregate(pairs) == pytest.approx(np.ravel(expected), 1e-5)


def test_the_papers_profile_has_the_papers_sizes():
    profile = load_profile("sdepr-paper")
    (channel,) = profile.channels
    assert patch_frames(CIRCLE, channel.points, channel.scales)[..., 0, 0].size == 1536
    assert (channel.networks()[0].height, channel.networks()[0].width) == (256, 128)
    assert [space.dimension for space in profile.spaces] == [3 * 512 * 4] * 2

import itertools

import numpy as np
import pytest

from leafindex.cli.drawn import draw_leaf
from leafindex.describe.holistic import Holistic
from leafindex.describe.shape import Shape, fragment_histogram, geometric_parameters
from leafindex.images.picture import Picture
from tests.helpers import moved


def test_fragment_histogram_equals_the_sliding_segment():
    directions = np.random.default_rng(0).integers(8, size=30).repeat(np.arange(30) % 7 + 1)
    expected = np.zeros((8, 4))
    for start in range(len(directions)):
        for direction, run in itertools.groupby(np.roll(directions, -start)[:16]):
            expected[direction, int(np.ceil(len(list(run)) / 4)) - 1] += 1 / len(directions)
    np.testing.assert_allclose(fragment_histogram(directions, 16), expected.ravel(), 1e-6)


def test_geometric_parameters_of_a_rectangle():
    contour = np.array([[0, 0], [400, 0], [400, 300], [0, 300]], np.float32)
    expected = [500 / 1000, 0.75, 1, 1, 1, 4 * np.pi * 120_000 / 1400**2, 150 / 250, 0.75]
    assert geometric_parameters(contour, 1000).tolist() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("segmentation", ["leaf", "otsu"])
def test_turning_a_leaf_changes_its_fragments_less_than_another_species_does(segmentation):
    oak, laurel = draw_leaf("Drawn oak", 0), draw_leaf("Drawn laurel", 0)
    first, turned, other = (
        Shape(segmentation=segmentation).describe(Picture(pixels), None)["shape/fragments"]
        for pixels in (oak, moved(oak, degrees=70), laurel)
    )
    assert np.abs(first - turned).sum() < 0.4 * np.abs(first - other).sum()


def test_whole_picture_histograms_fill_their_spaces():
    found = Holistic().describe(Picture(draw_leaf("Drawn oak", 0)), None)
    assert {key: one.shape for key, one in found.items()} == {
        s.key: (s.dimension,) for s in Holistic().spaces()
    }
    assert [one.sum() for one in found.values()] == pytest.approx([1] * 5, 1e-4)

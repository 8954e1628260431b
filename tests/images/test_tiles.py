import numpy as np
import pytest

from leafindex.describe.semantic import Semantic
from leafindex.images.tiles import oval_tiles


@pytest.mark.parametrize("count", [4, 256, 576])
@pytest.mark.parametrize("shape", [(600, 800), (800, 600), (224, 224), (32, 1024), (1024, 32)])
def test_an_oval_has_as_many_tiles_as_asked_and_each_knows_its_place(shape, count):
    y, x = np.mgrid[0 : 255 : shape[0] * 1j, 0 : 255 : shape[1] * 1j]
    tiles = oval_tiles(np.dstack([x, y, x]).round().astype(np.uint8), count)
    assert len(np.unique(tiles.places, axis=0)) == count
    np.testing.assert_allclose(tiles.pixels.mean(axis=(1, 2))[:, :2] / 255, tiles.places, atol=0.02)


def test_an_oval_reaches_past_the_middle_square_and_leaves_out_the_corners():
    offsets = np.abs(oval_tiles(np.zeros((600, 900, 3), np.uint8), 576).places - 0.5)
    assert offsets[:, 0].max() > 0.4
    assert offsets.min(axis=1).max() < 0.35


def test_a_stored_profile_that_names_no_view_keeps_the_middle_square():
    assert Semantic(size="base", side=336).view == "square"

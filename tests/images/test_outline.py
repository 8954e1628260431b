import cv2
import numpy as np
import pytest

from leafindex.cli.drawn import draw_leaf
from leafindex.images.backdrop import weighted_lengths
from leafindex.images.decode import decode
from leafindex.images.outline import find_outline
from leafindex.images.picture import Picture
from tests.helpers import real_leaves

LEAF = draw_leaf("Drawn oak", 0)
TRUTH = LEAF[..., 2] < 170


def on(backdrop):
    return np.where(TRUTH[..., None], LEAF, backdrop).astype(np.uint8)


def overlap(pixels, truth=TRUTH):
    mask = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillPoly(mask, [Picture(pixels).outline.contour.astype(np.int32)], 1)
    return (truth & (mask > 0)).sum() / (truth | (mask > 0)).sum()


@pytest.mark.parametrize(
    "paper", [(250, 250, 250), (8, 8, 8), (40, 70, 170), (220, 60, 70), (170, 160, 130)]
)
def test_the_leaf_is_found_on_any_paper(paper):
    assert overlap(on(np.array(paper))) > 0.93


def test_uneven_light_and_a_shadow_are_not_the_leaf():
    light = np.linspace(170, 250, 640)[None, :, None] * np.ones((640, 1, 3))
    shadow = cv2.GaussianBlur(np.roll(TRUTH, (18, 22), (0, 1)).astype(float), (0, 0), 5)
    assert overlap(on(light * (1 - 0.22 * shadow[..., None]))) > 0.9


def test_a_larger_ruler_and_colour_chart_are_not_the_leaf():
    sheet = np.full((900, 1000, 3), 235, np.uint8)
    sheet[:640, :640] = on(235)
    sheet[730:850, 40:760] = np.linspace(0, 200, 720).astype(np.uint8)[:, None]
    sheet[40:680, 800:960] = (
        np.random.default_rng(0).integers(0, 256, (8, 2, 3)).repeat(80, 0).repeat(80, 1)
    )
    assert overlap(sheet, np.pad(TRUTH, ((0, 260), (0, 360)))) > 0.93


def test_leaflets_with_an_invisible_stalk_are_one_leaf():
    truth = TRUTH.copy()
    truth[300:304] = False
    assert overlap(np.where(truth[..., None], LEAF, 245).astype(np.uint8)) > 0.9


def test_the_contour_runs_clockwise_on_screen():
    assert cv2.contourArea(find_outline(LEAF).contour, oriented=True) > 0


@pytest.mark.parametrize("cells", [1, 12, 60, 640])
def test_a_blank_or_busy_picture_has_no_trusted_outline(cells):
    busy = np.random.default_rng(cells).integers(0, 256, (cells, cells, 3), np.uint8)
    assert Picture(cv2.resize(busy, (640, 480))).outline is None


def test_real_leaves_are_told_from_their_rulers():
    """The rulers lie along the right and bottom edges, and the leaves do not."""
    inside = []
    for path in sorted(real_leaves("rulers").glob("*/*.jpg")):
        picture = Picture(decode(path.read_bytes(), path.name))
        reach = (
            picture.outline.contour.max(axis=0) / picture.pixels.shape[1::-1]
            if picture.outline
            else 1
        )
        inside.append(np.max(reach) < 0.9)
    assert np.mean(inside) >= 0.95


def test_weighted_lengths_equal_numpy():
    differences = np.random.default_rng(0).integers(0, 120, (30, 20, 3), np.uint8)
    expected = np.minimum(2 * np.linalg.norm(differences * [0.3, 1, 1], axis=2), 255)
    np.testing.assert_allclose(weighted_lengths(differences), expected, atol=0.51)

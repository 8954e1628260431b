import cv2
import numpy as np
import pytest

from leafindex.cli.drawn import draw_leaf
from leafindex.images.backdrop import weighted_lengths
from leafindex.images.decode import decode
from leafindex.images.outline import find_outline
from leafindex.images.picture import Picture
from tests.helpers import encoded, real_leaves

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


def compound_leaf(stalk):
    """Three blades 20 pixels apart on white, strung on a line of that grey."""
    pixels, truth = np.full((640, 640, 3), 250, np.uint8), np.zeros((640, 640), np.uint8)
    cv2.line(pixels, (320, 100), (320, 540), (stalk,) * 3, 3)
    for y in (150, 320, 490):
        cv2.ellipse(truth, (320, y), (110, 72), 0, 0, 360, 1, -1)
    pixels[truth > 0] = 70, 120, 50
    return pixels, truth > 0


def test_leaflets_on_a_barely_visible_stalk_are_one_leaf():
    assert overlap(*compound_leaf(stalk=235)) > 0.93


def test_leaves_with_no_stalk_between_them_stay_apart():
    assert overlap(*compound_leaf(stalk=250)) == pytest.approx(1 / 3, abs=0.03)


def qr_code():
    code = cv2.QRCodeEncoder.create().encode("herbarium sheet 1042")
    return cv2.resize(code, (380, 380), interpolation=cv2.INTER_NEAREST)[..., None]


@pytest.mark.parametrize("degrees", [0, 20])
@pytest.mark.parametrize("thing", [qr_code(), (235, 220, 150), (170, 210, 150), (160, 120, 70)])
def test_a_qr_code_or_a_card_beside_a_narrow_leaf_is_not_the_leaf(thing, degrees):
    sheet = np.full((640, 900, 3), 255, np.uint8)
    sheet[130:510, 330:710] = thing
    turn = cv2.getRotationMatrix2D((520, 320), degrees, 1)
    sheet = cv2.warpAffine(sheet, turn, (900, 640), borderValue=(255, 255, 255))
    willow = cv2.resize(draw_leaf("Drawn willow", 0), (250, 400))
    truth = np.pad(willow[..., 2] < 170, ((120, 120), (0, 650)))
    sheet[truth] = willow[willow[..., 2] < 170]
    assert overlap(sheet, truth) > 0.8


@pytest.mark.parametrize("bar", [0, 128, 255])
@pytest.mark.parametrize(
    "padding",
    [((0, 260), (0, 0)), ((0, 0), (180, 180)), ((150, 150), (0, 0)), ((40, 40), (40, 40))],
)
def test_bars_around_coloured_paper_are_not_the_backdrop(padding, bar):
    padded = np.pad(on(np.array([90, 120, 190])), (*padding, (0, 0)), constant_values=bar)
    assert overlap(decode(encoded(padded), "bars.jpg"), np.pad(TRUTH, padding)) > 0.93


@pytest.mark.parametrize("paper", [(250, 250, 250), (90, 100, 95)])
def test_faint_needles_are_found_on_bare_paper(paper):
    truth = np.zeros((224, 224), np.uint8)
    for tip in ((60, 170), (100, 180), (150, 160)):
        cv2.line(truth, (110, 60), tip, 1, 2)
    shade = 12 * np.sin(np.linspace(0, 5, 224))[:, None, None] + 12
    assert overlap((paper - shade - 45 * truth[..., None]).astype(np.uint8), truth > 0) > 0.5


def test_a_broad_faint_leaf_is_found_whole():
    assert overlap((255 - (255 - LEAF) * 0.2).astype(np.uint8)) > 0.93


def test_the_contour_runs_clockwise_on_screen():
    assert cv2.contourArea(find_outline(LEAF).contour, oriented=True) > 0


@pytest.mark.parametrize("cells", [1, 12, 60, 640])
def test_a_blank_or_busy_picture_has_no_trusted_outline(cells):
    busy = np.random.default_rng(cells).integers(0, 256, (cells, cells, 3), np.uint8)
    picture = cv2.resize(busy, (640, 480))
    assert Picture(picture).outline is None
    if cells > 1:
        assert Picture(np.pad(picture, ((40, 40), (40, 40), (0, 0)))).outline is None


def test_nearly_all_real_needles_are_outlined():
    """Most are faint, or on coloured paper beside a bar."""
    paths = sorted(real_leaves("leaves176").glob("queries/pinus_*/*.jpg"))[::2]
    found = [Picture(decode(path.read_bytes(), path.name)).outline is not None for path in paths]
    assert np.mean(found) >= 0.9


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

"""A leaf that was turned, rescaled, shifted or torn still finds its original."""

import cv2
import numpy as np
import pytest

import leafindex
from leafindex.images.decode import decode
from leafindex.images.picture import Picture
from tests.helpers import moved, real_leaves


@pytest.fixture(scope="module", params=["drawn", "real"])
def collection(request, tmp_path_factory, standard, leaves):
    """An index in which the originals have close relatives, and two originals."""
    if request.param == "drawn":
        return standard, [leaves / "Drawn hawthorn" / "2.jpg", leaves / "Drawn alder" / "4.jpg"]
    paths = sorted(real_leaves("grapevine").glob("*/*.jpg"))[42:58]
    folder = tmp_path_factory.mktemp("vines")
    (folder / "two.toml").write_text('[[channels]]\nuse = "sdepr"\n[[channels]]\nuse = "local"')
    index = leafindex.open(folder / "index", create=True, profile=folder / "two.toml")
    index.ingest(*paths)
    return index, [paths[3], paths[12]]


@pytest.mark.parametrize("channel", ["sdepr", "local"])
@pytest.mark.parametrize(
    "motion",
    [{"degrees": 37}, {"degrees": 180}, {"scale": 0.75}, {"scale": 1.5}, {"shift": (171, 60)}],
    ids=str,
)
def test_a_moved_leaf_finds_its_original(collection, channel, motion):
    index, originals = collection
    for path in originals:
        query = moved(decode(path.read_bytes(), path.name), **motion)
        assert index.search(query, channels=[channel]).matches[0].source == str(path.resolve())


@pytest.mark.parametrize("axis", [0, 1])
def test_half_a_leaf_finds_its_original(collection, axis):
    index, originals = collection
    for path in originals:
        pixels = decode(path.read_bytes(), path.name).copy()
        moments = cv2.moments(Picture(pixels).outline.contour)
        middle = int(moments["m10" if axis else "m01"] / moments["m00"])
        np.moveaxis(pixels, axis, 0)[middle:] = pixels[0, 0]
        assert index.search(pixels, channels=["local"]).matches[0].source == str(path.resolve())

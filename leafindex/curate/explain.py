"""Why two leaves were found alike: their outlines, and the local features that agree."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.extractor import Extractor
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.local.rmmh import Features
from leafindex.images.decode import decode
from leafindex.images.picture import Picture
from leafindex.match.local.verify import PlacedCodes, verified_matches
from leafindex.match.stored import stored_descriptors

_POINT_UNITS = 65_535
_OUTLINE_ERROR = 0.001  # of the long side: too little to see


@dataclass(frozen=True)
class Figure:
    """One of the two leaves. Points are (x, y) in fractions of the picture's long side."""

    jpeg: bytes
    size: tuple[float, float]
    outline: NDArray[np.float64]
    """(n, 2); empty when none can be trusted."""
    points: NDArray[np.float64]
    """(matches, 2). Row i of one figure matches row i of the other."""


def explain(
    snapshot: Snapshot, extractor: Extractor, query: Picture, id: str
) -> tuple[Figure, Figure]:
    """Figures of an image from outside, and of the stored image `id`."""
    catalogue, local = snapshot.catalogue, snapshot.profile.local
    ordinal = catalogue.resolve(id)
    # The store keeps no outline, so the stored leaf's is traced again in its thumbnail.
    thumbnail = catalogue.thumbnail(ordinal)
    stored = Picture(decode(thumbnail, id), catalogue.records([ordinal])[0].kind)
    here = there = np.empty((0, 2))
    if local:
        mine = extractor.describe(query, [local])
        theirs = stored_descriptors(catalogue, [ordinal], local.spaces())[ordinal]
        if mine and theirs:
            here, there = _agreeing_points(mine[LOCAL], theirs[LOCAL])
    return _figure(query, query.thumbnail(), here), _figure(stored, thumbnail, there)


def _agreeing_points(
    mine: Features, theirs: Features
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    codes, points = (np.array(theirs[part], order="C") for part in ("code", "point"))
    pairs = verified_matches(*PlacedCodes.of(mine), codes, points)
    return mine["point"][pairs[:, 0]] / _POINT_UNITS, points[pairs[:, 1]] / _POINT_UNITS


def _figure(picture: Picture, jpeg: bytes, points: NDArray[np.float64]) -> Figure:
    height, width = picture.pixels.shape[:2]
    side, outline = max(height, width), np.empty((0, 2))
    if picture.outline:
        corners = cv2.approxPolyDP(picture.outline.contour, _OUTLINE_ERROR * side, closed=True)
        outline = (np.asarray(corners, np.float64).reshape(-1, 2) + 0.5) / side
    return Figure(jpeg, (width / side, height / side), outline, points)

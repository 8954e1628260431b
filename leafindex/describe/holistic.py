"""Whole-picture histograms, which Goëau et al. 2011 (section 3.2) use for photographs."""

from typing import ClassVar

import cv2
import numpy as np

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.histograms import fourier_histograms, hough_and_orientation
from leafindex.images.geometry import resize
from leafindex.images.picture import Picture

_SIDE, _CELLS, _FOURIER_TILE = 256, 4, 32
_HSV_BINS = [8, 4, 4]
_DIMENSIONS = {"fourier": 256, "hough": 16, "hsv": 128, "edges": 8, "local-edges": 8 * _CELLS**2}


class Holistic(Channel):
    name: ClassVar[str] = "histograms"

    def spaces(self) -> list[Space]:
        return [
            Space(f"{self.name}/{part}", "l1", size, 0.05) for part, size in _DIMENSIONS.items()
        ]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        pixels = resize(picture.pixels, _SIDE, _SIDE)
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
        cells, tiles = (
            grey.reshape(-1, side, _SIDE // side, side).swapaxes(1, 2).reshape(-1, side, side)
            for side in (_SIDE // _CELLS, _FOURIER_TILE)
        )
        hough, edges = hough_and_orientation(grey[None])
        parts = {
            "fourier": fourier_histograms(tiles).sum(axis=0),
            "hough": hough,
            "hsv": cv2.calcHist([hsv], [0, 1, 2], None, _HSV_BINS, [0, 180, 0, 256, 0, 256]),
            "edges": edges,
            "local-edges": hough_and_orientation(cells)[1],
        }
        return {
            f"{self.name}/{part}": counts.ravel() / max(float(counts.sum()), 1e-12)
            for part, counts in parts.items()
        }

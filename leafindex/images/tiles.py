"""Cut a picture into a fixed number of small square tiles, spending none on an empty backdrop."""

import bisect
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize
from leafindex.images.picture import LeafCutout

TILE_SIDE = 14
FINEST_GRID = 37
"""The tiles a side that DINOv2 was trained with."""
_MARGIN = 1.03
_MASK_SIDE = 4 * FINEST_GRID
_FRAME_PER_OVAL = 1.6


class Tiles(NamedTuple):
    pixels: NDArray[np.uint8]
    """(n, 14, 14, 3)"""
    places: NDArray[np.float32]
    """(n, 2): each centre's x and y, in fractions of the rectangle that they were cut from."""


def middle_tiles(pixels: Pixels, grid: int) -> Tiles:
    """All `grid` by `grid` tiles of the picture's middle square."""
    height, width = pixels.shape[:2]
    side = min(height, width)
    square = pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    return _cut(square, grid, grid, np.arange(grid * grid))


def oval_tiles(pixels: Pixels, count: int) -> Tiles:
    """`count` tiles in an oval of the picture's proportions: the corners seldom hold the subject."""
    height, width = pixels.shape[:2]
    cells = int(count * _FRAME_PER_OVAL)
    rows = int(np.clip(round(np.sqrt(cells * height / width)), 1, count))
    columns = max(cells // rows, -(-count // rows))
    off_centre = np.square(_places(rows, columns) - 0.5).sum(axis=1)
    return _cut(pixels, rows, columns, np.argsort(off_centre, kind="stable")[:count])


def _square(leaf: LeafCutout) -> tuple[Pixels, NDArray[np.float32]]:
    """The leaf in the middle of a white square, and its contour in fractions of that square."""
    height, width = leaf.pixels.shape[:2]
    side = int(max(height, width) * _MARGIN)
    left, top = (side - width) // 2, (side - height) // 2
    borders = top, side - height - top, left, side - width - left
    square = cv2.copyMakeBorder(leaf.pixels, *borders, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    contour = (leaf.contour + np.array([left, top]) + 0.5) / side
    return np.asarray(square, np.uint8), contour.astype(np.float32)


def leaf_tiles(leaf: LeafCutout, count: int, backdrop: float = 0) -> Tiles:
    """`count` tiles of the finest grid on which they cover the leaf with `backdrop` of them to spare.

    The spare ones are those nearest to it.
    """
    square, contour = _square(leaf)
    mask = np.zeros((_MASK_SIDE, _MASK_SIDE), np.float32)
    cv2.fillPoly(mask, [(contour * _MASK_SIDE).astype(np.int32)], (1,))

    def cover(grid: int) -> NDArray[np.float32]:
        return np.asarray(cv2.resize(mask, (grid, grid), interpolation=cv2.INTER_AREA), np.float32)

    grids = range(int(np.ceil(np.sqrt(count))), FINEST_GRID + 1)
    fitting = bisect.bisect_right(
        grids, (1 - backdrop) * count, key=lambda grid: int((cover(grid) > 0).sum())
    )
    grid = grids[max(0, fitting - 1)]
    covered = cover(grid)
    worth = (covered > 0) + cv2.GaussianBlur(covered, (0, 0), 2)
    return _cut(square, grid, grid, np.argsort(-worth.ravel(), kind="stable")[:count])


def _places(rows: int, columns: int) -> NDArray[np.float32]:
    down, across = np.divmod(np.arange(rows * columns), columns)
    return np.asarray((np.stack([across, down], axis=1) + 0.5) / (columns, rows), np.float32)


def _cut(pixels: Pixels, rows: int, columns: int, cells: NDArray[np.int64]) -> Tiles:
    down, across = np.divmod(cells, columns)
    pixels = resize(pixels, columns * TILE_SIDE, rows * TILE_SIDE)
    tiles = pixels.reshape(rows, TILE_SIDE, columns, TILE_SIDE, 3)[down, :, across]
    return Tiles(tiles, _places(rows, columns)[cells])

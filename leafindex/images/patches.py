"""Cut rotated rectangles out of a picture, at any scale, without aliasing."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize

_LEVELS_PER_OCTAVE = 2


@dataclass(frozen=True)
class PatchPlan:
    """What to sample, apart from the sampling itself, which a GPU does on the device."""

    pyramid: dict[int, Pixels]
    levels: NDArray[np.int64]
    """(patches,) keys of `pyramid`."""
    transforms: NDArray[np.float64]
    """(patches, 2, 3) from a patch's (column, row, 1) to (x, y) in its level."""
    height: int
    width: int

    @classmethod
    def of(cls, pixels: Pixels, frames: NDArray[np.float32], height: int, width: int) -> Self:
        """`frames` (patches, 3, 2): a corner, the vector along a row, the vector down a column."""
        corner, across, down = frames[:, 0], frames[:, 1] / width, frames[:, 2] / height
        steps = np.maximum(np.hypot(down[:, 0], down[:, 1]), 1)
        levels = (np.log2(steps) * _LEVELS_PER_OCTAVE).round().astype(np.int64)
        transforms = np.stack([across, down, corner + (across + down) / 2], 2).astype(np.float64)
        full = np.array(pixels.shape[1::-1])
        pyramid = {}
        for level in np.unique(levels).tolist():
            size = np.maximum(1, (full / 2 ** (level / _LEVELS_PER_OCTAVE)).round()).astype(int)
            pyramid[level] = resize(pixels, *size.tolist()) if level else pixels
            scale = size / full
            transforms[levels == level] *= scale[:, None]
            transforms[levels == level, :, 2] += (scale - 1) / 2
        return cls(pyramid, levels, transforms, height, width)

    def cut(self) -> NDArray[np.uint8]:
        """(patches, height, width, 3). Beyond the picture, its edge is repeated."""
        patches = np.empty((len(self.levels), self.height, self.width, 3), np.uint8)
        for patch, level, transform in zip(patches, self.levels, self.transforms, strict=True):
            cv2.warpAffine(
                self.pyramid[level],
                transform,
                (self.width, self.height),
                patch,
                cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                cv2.BORDER_REPLICATE,
            )
        return patches

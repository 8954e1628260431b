"""Random Maximum Margin Hashing (Joly and Buisson 2011), and the record of one hashed feature."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from leafindex.support.kernels import multiply

CODE_BITS = 256
MAX_KEY_BITS = 28
MARGIN_LEVELS = 16
LEVELS_PER_DEVIATION = 6

FEATURE = np.dtype([("code", "<u8", 4), ("point", "<u2", 2), ("margin", "u1", MAX_KEY_BITS)])
"""Bit i of the code is bit i % 64 of word i // 64. `point` is in 65,535ths of the picture's long
side. `margin` is how far each leading bit is from flipping, which multi-probe needs."""
Features = NDArray[Any]
"""(n,) of dtype FEATURE."""

_SAMPLES_PER_BIT = 32


@dataclass(frozen=True)
class HashModel:
    planes: NDArray[np.float32]
    """(dimension, 256), scaled so that training descriptors project with unit deviation."""
    offsets: NDArray[np.float32]
    """(256,)"""

    @classmethod
    def train(cls, descriptors: NDArray[np.float32], seed: int = 0) -> Self:
        """Each bit is a hard-margin linear SVM between two random halves of 32 descriptors."""
        from sklearn.svm import SVC

        random = np.random.default_rng(seed)
        descriptors = np.unique(descriptors, axis=0)  # twins on opposite sides leave no margin
        sides = np.arange(_SAMPLES_PER_BIT) % 2
        machines = [
            SVC(kernel="linear", C=1e6).fit(
                random.choice(descriptors, _SAMPLES_PER_BIT, replace=False), sides
            )
            for _ in range(CODE_BITS)
        ]
        planes = np.stack([machine.coef_[0] for machine in machines], axis=1)
        offsets = np.array([machine.intercept_[0] for machine in machines])
        deviation = (descriptors @ planes).std(axis=0)
        return cls(
            (planes / deviation).astype(np.float32), (offsets / deviation).astype(np.float32)
        )

    def encode(self, points: NDArray[np.float32], descriptors: NDArray[np.float32]) -> Features:
        """`points` (n, 2) in fractions of the picture's long side; `descriptors` (n, dimension)."""
        projections = multiply(descriptors, self.planes) + self.offsets
        features = np.empty(len(points), FEATURE)
        features["code"] = np.packbits(projections > 0, axis=1, bitorder="little").view("<u8")
        features["point"] = (points.clip(0, 1) * 65535).round()
        margins = np.abs(projections[:, :MAX_KEY_BITS]) * LEVELS_PER_DEVIATION
        features["margin"] = np.minimum(margins, MARGIN_LEVELS - 1)
        return features

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({"planes": self.planes, "offsets": self.offsets})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**safetensors.numpy.load(data))


def shipped_hash_model() -> bytes:
    return files("leafindex.describe").joinpath("data/rmmh.safetensors").read_bytes()

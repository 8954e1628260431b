"""Turn stored vectors into the ones that are compared, under what a collection has taught."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Space
from leafindex.match.vectors.sketches import SKETCH_WIDTH, Sketches
from leafindex.support.kernels import kernel, multiply

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Projection:
    """All optional: with none of them, a space is compared as its channel defines it."""

    mean: Vectors | None = None
    """(dimension,) of `standardise`d vectors."""
    taught: Vectors | None = None
    """(dimension, outputs): the discriminant transform. Its outputs are compared by cosine."""
    sketch: Vectors | None = None
    """(dimension or outputs, 64): principal axes, scaled so that int8 holds the coordinates."""
    centres: Sketches | None = None
    """Of the cells that sketches are filed under. Present just when `sketch` is."""

    def is_cosine(self, space: Space) -> bool:
        return self.taught is not None or space.metric == "cosine"

    def apply(self, space: Space, stored: NDArray[Any]) -> Vectors:
        """(n, dimension) to (n, outputs)."""
        if not self.is_cosine(space):
            return stored.astype(np.float32)
        vectors = self._centred(space, stored)
        return unit(vectors if self.taught is None else multiply(vectors, self.taught))

    def sketch_input(self, space: Space, applied: Vectors) -> Vectors:
        return applied if self.is_cosine(space) else self._centred(space, applied)

    def sketches(self, space: Space, applied: Vectors) -> Sketches:
        assert self.sketch is not None
        coordinates = multiply(self.sketch_input(space, applied), self.sketch)
        sketches = np.zeros((len(applied), SKETCH_WIDTH), np.int8)
        sketches[:, : coordinates.shape[1]] = coordinates.round().clip(-127, 127)
        return sketches

    def _centred(self, space: Space, stored: NDArray[Any]) -> Vectors:
        vectors = standardise(space, stored)
        return vectors if self.mean is None else vectors - self.mean


Metric = Mapping[str, Projection]
"""By space key."""

UNTAUGHT = Projection()


def standardise(space: Space, stored: NDArray[Any]) -> Vectors:
    """Vectors between which Euclidean distance means something."""
    vectors = stored.astype(np.float32)
    if space.metric == "cosine":
        return unit(vectors)
    return signed_roots(vectors)


@kernel
def signed_roots(vectors: Vectors) -> Vectors:
    return np.asarray(np.sign(vectors) * np.sqrt(np.abs(vectors)))


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))

"""The `sdepr` channel: Structural Deep Patch Representation, sections 3.1 to 3.3 of its paper."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.networks.spec import VGG_MODEL, NetworkSpec, PairPooling, VggLayer
from leafindex.images.geometry import resample_contour
from leafindex.images.patches import PatchPlan
from leafindex.images.picture import LeafCutout, Picture

_MAPS = {"pool1": 64, "pool2": 128, "pool3": 256, "pool4": 512, "pool5": 512}
_POOLINGS = ("difference", "sum")
_PAIRS = 3
_DENSITY = 1024  # contour points among which the circle's crossings are sought


def patch_frames(contour: NDArray[np.float32], points: int, scales: int) -> NDArray[np.float32]:
    """Rectangles of every triplet patch-pairs composite structure (TPCS) along a clockwise contour (n, 2), in pixels.

    Returns (scales, points, 3 pairs, left and right, 3, 2): a corner, the short side and the long
    side, the last two as vectors from that corner. The long side is the chord. The right patch is
    not mirrored, so its column `v` faces the left patch's column `width - 1 - v` (equation 3).
    """
    stride = -(-_DENSITY // points)
    dense = resample_contour(contour, points * stride).astype(np.float64) @ np.array([1, 1j])
    centres = dense[::stride]
    reach = np.abs(centres[:, None] - centres[None]).max(axis=1)  # equation 1
    radii = reach / 2.0 ** np.arange(1, scales + 1)[:, None]  # section 3.3
    ahead = (np.arange(points)[:, None] * stride + np.arange(len(dense))) % len(dense)
    left = _chords(dense[ahead] - centres[:, None], radii)
    right = _chords(dense[np.roll(ahead[:, ::-1], 1, axis=1)] - centres[:, None], radii)
    # With y down, multiplying by 1j turns clockwise on screen: from the left chord into the leaf.
    opening = np.angle(right / left) % (2 * np.pi)
    turn = np.exp(1j * opening[..., None] * np.arange(3) / 4)
    left, right = left[..., None] * turn, right[..., None] / turn
    centre = np.broadcast_to(centres[:, None], left.shape)
    frames = np.stack(
        [
            np.stack([centre + 0.5j * left, -0.5j * left, left], axis=-1),
            np.stack([centre, -0.5j * right, right], axis=-1),
        ],
        axis=-2,
    )
    return np.stack([frames.real, frames.imag], axis=-1).astype(np.float32)


def _chords(walks: NDArray[np.complex128], radii: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Where each walk (points, steps) from the origin first leaves each circle (scales, points)."""
    distance = np.abs(walks)
    outside = (distance >= radii[..., None]).argmax(axis=2)
    row = np.arange(len(walks))
    near, far = distance[row, outside - 1], distance[row, outside]
    before, after = walks[row, outside - 1], walks[row, outside]
    crossing = before + (after - before) * (radii - near) / (far - near)
    return np.asarray(crossing * radii / np.abs(crossing), np.complex128)


class Sdepr(Channel):
    name: ClassVar[str] = "sdepr"

    points: int = Field(16, ge=2, le=256)
    """Time goes with points times scales: nine tenths of it is convolution, near a core's limit."""
    scales: int = Field(4, ge=1, le=6)
    patch_length: int = Field(64, ge=64, le=512, multiple_of=64)
    """Patches are this many pixels long and half as many wide."""
    layers: tuple[VggLayer, ...] = Field(("pool4",), min_length=1)
    poolings: tuple[PairPooling, ...] = Field(("difference", "sum"), min_length=1)
    """`difference` is the paper's. `sum`, the pair's mean activation, comes from the same pass."""

    @field_validator("layers", "poolings")
    @classmethod
    def _in_network_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))

    def spaces(self) -> list[Space]:
        return [
            Space(_key(layer, pooling), "l1", self.scales * _PAIRS * _MAPS[layer], 0.7)
            for layer in self.layers
            for pooling in self.poolings
        ]

    def networks(self) -> list[NetworkSpec]:
        height, width = self.patch_length, self.patch_length // 2
        return [NetworkSpec(model=VGG_MODEL, height=height, width=width, layers=self.layers)]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        if picture.leaf is None:
            return {}
        pooled = tools.runtime.network(self.networks()[0]).compare_pairs(self.patches(picture.leaf))
        pooled = pooled.reshape(self.scales, self.points, _PAIRS, len(_POOLINGS), -1)
        bounds = np.cumsum([_MAPS[layer] for layer in self.layers])[:-1]
        return {
            _key(layer, pooling): aggregate(maps[:, :, :, _POOLINGS.index(pooling)])
            for layer, maps in zip(self.layers, np.split(pooled, bounds, axis=-1), strict=True)
            for pooling in self.poolings
        }

    def patches(self, leaf: LeafCutout) -> PatchPlan:
        frames = patch_frames(leaf.contour, self.points, self.scales).reshape(-1, 3, 2)
        return PatchPlan.of(leaf.pixels, frames, self.patch_length, self.patch_length // 2)


def aggregate(pairs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Equations 4 and 5: (scales, points, 3, maps) to the image's vector (scales * 3 * maps,)."""
    unit = pairs / np.maximum(np.linalg.norm(pairs, axis=-1, keepdims=True), 1e-12)
    return np.asarray(unit.mean(axis=1).ravel(), np.float32)


def _key(layer: str, pooling: str) -> str:
    return f"sdepr/{layer}" if pooling == "difference" else f"sdepr/{layer}-{pooling}"

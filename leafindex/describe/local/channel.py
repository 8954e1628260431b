"""The `local` channel: hashed features of the leaf, or of the whole picture if it has no outline."""

from typing import ClassVar, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.local.features import local_features
from leafindex.describe.local.rmmh import CODE_BITS, MAX_KEY_BITS
from leafindex.images.geometry import resize_long_side
from leafindex.images.picture import Picture

LOCAL = "local"
_SIDES_PER_ROOT_AREA = 2.5


class Local(Channel):
    name: ClassVar[str] = LOCAL
    search_settings = Channel.search_settings | {
        "matching",
        "probes",
        "key_bits",
        "neighbours",
        "recall",
    }

    points: int = Field(500, ge=8, le=5000)
    region: Literal["leaf", "picture"] = "leaf"
    side: int = Field(640, ge=64, le=2048)
    """The longest side that is searched for points, in pixels."""

    matching: Literal["votes", "neighbours", "exhaustive"] = "votes"
    """`votes`: short postings vote for images, which are then matched one to one. `neighbours`: the
    paper's search for each feature's nearest codes. `exhaustive`: the same with no hash table."""
    probes: int = Field(16, ge=1, le=1024)
    """Buckets read for each feature, under `votes`."""
    key_bits: int | None = Field(None, ge=8, le=MAX_KEY_BITS)
    """The table's width. By default it grows with the collection."""
    neighbours: int = Field(600, ge=1)
    recall: float = Field(0.8, gt=0, lt=1)
    """Under `neighbours`, the share of the true neighbours that probing aims to find."""

    def spaces(self) -> list[Space]:
        return [Space(LOCAL, "matches", CODE_BITS, 0.3)]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        points, descriptors = self.features(picture)
        return {LOCAL: tools.hash_model.encode(points, descriptors)} if len(points) else {}

    def features(self, picture: Picture) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Points (n, 2) in fractions of the picture's long side, and descriptors (n, 280)."""
        pixels, origin, side = picture.pixels, np.zeros(2, np.float32), self.side
        if self.region == "leaf" and (leaf := picture.leaf):
            pixels, origin = leaf.pixels, leaf.origin
            # Scale by area, which turning the leaf keeps and tearing it changes least.
            slenderness = max(pixels.shape) / np.sqrt(cv2.contourArea(leaf.contour))
            side = round(side * min(1, slenderness / _SIDES_PER_ROOT_AREA))
        points, descriptors = local_features(resize_long_side(pixels, side), self.points)
        return (points * (max(pixels.shape) / side) + origin) / max(
            picture.pixels.shape
        ), descriptors

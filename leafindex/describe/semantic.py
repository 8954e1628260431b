"""The `semantic` channel: DINOv2's class token."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from leafindex.describe.channel import Channel, Descriptors, Space, Tools
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.picture import Picture
from leafindex.images.tiles import FINEST_GRID, TILE_SIDE, leaf_tiles, middle_tiles, oval_tiles

_FEATURES = {"small": 384, "base": 768, "large": 1024}


class Semantic(Channel):
    name: ClassVar[str] = "semantic"

    size: Literal["small", "base", "large"] = "small"
    tiles: int = Field(256, ge=4, le=FINEST_GRID**2)
    """How many 14-pixel tiles the network sees of a leaf. Its cost grows with them."""
    backdrop: float = Field(0, ge=0, lt=1)
    """The share of those that goes on the white around the leaf, which shows off its shape."""
    side: int = Field(224, ge=28, le=FINEST_GRID * TILE_SIDE, multiple_of=TILE_SIDE)
    """With no outline it sees as many tiles as a square of this many pixels has."""
    view: Literal["square", "oval"] = "square"
    """Where those lie: on the picture's middle square, or on an oval that spans most of it."""

    def spaces(self) -> list[Space]:
        features = _FEATURES[self.size]
        return [Space(f"{self.name}/{self.size}", "cosine", features, (features / 768) ** 2)]

    def networks(self) -> list[NetworkSpec]:
        model = f"vit_{self.size}_patch14_dinov2.lvd142m"
        return [NetworkSpec(model=model, height=TILE_SIDE, width=TILE_SIDE)]

    def describe(self, picture: Picture, tools: Tools) -> Descriptors:
        if picture.leaf:
            tiles = leaf_tiles(picture.leaf, self.tiles, self.backdrop)
        elif self.view == "oval":
            tiles = oval_tiles(picture.pixels, (self.side // TILE_SIDE) ** 2)
        else:
            tiles = middle_tiles(picture.pixels, self.side // TILE_SIDE)
        token = tools.runtime.network(self.networks()[0]).embed(tiles)
        return {self.spaces()[0].key: token / np.linalg.norm(token)}

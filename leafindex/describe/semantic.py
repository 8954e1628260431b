"""The `semantic` channel: DINOv2's class token."""

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field

from leafindex.describe.channel import Channel, Descriptors, Space
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize

if TYPE_CHECKING:
    from leafindex.describe.extractor import Tools
    from leafindex.images.picture import Picture

_FEATURES = {"small": 384, "base": 768, "large": 1024}
_MARGIN = 1.03


class Semantic(Channel):
    name: ClassVar[str] = "semantic"

    size: Literal["small", "base", "large"] = "small"
    side: int = Field(224, ge=28, le=518, multiple_of=14)
    """Of the square that the network sees, in pixels."""

    def spaces(self) -> list[Space]:
        features = _FEATURES[self.size]
        return [Space(f"{self.name}/{self.size}", "cosine", features, (features / 768) ** 2)]

    def networks(self) -> list[NetworkSpec]:
        model = f"vit_{self.size}_patch14_dinov2.lvd142m"
        return [NetworkSpec(model=model, height=self.side, width=self.side)]

    def describe(self, picture: "Picture", tools: "Tools") -> Descriptors:
        network = tools.runtime.network(self.networks()[0])
        token = network.embed(resize(square_view(picture), self.side, self.side)[None])[0]
        return {self.spaces()[0].key: token / np.linalg.norm(token)}


def square_view(picture: "Picture") -> Pixels:
    """The whole leaf on white or, with no outline, the middle of the picture."""
    pixels = picture.leaf.pixels if picture.leaf else picture.pixels
    height, width = pixels.shape[:2]
    if picture.leaf is None:
        side = min(height, width)
        return pixels[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
    side = int(max(height, width) * _MARGIN)
    square = np.full((side, side, 3), 255, np.uint8)
    square[(side - height) // 2 :, (side - width) // 2 :][:height, :width] = pixels
    return square

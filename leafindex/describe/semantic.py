"""The `semantic` channel: DINOv2's class token."""

from typing import TYPE_CHECKING, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from leafindex.describe.channel import Channel, Descriptors, Space
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.decode import Pixels
from leafindex.images.geometry import resize

if TYPE_CHECKING:
    from leafindex.describe.extractor import Tools
    from leafindex.images.picture import Picture

View = Literal["whole", "close"]
_FEATURES = {"small": 384, "base": 768, "large": 1024}
_CLOSE_SHARE = 0.6  # of a photograph's short side


class Semantic(Channel):
    name: ClassVar[str] = "semantic"

    size: Literal["small", "base", "large"] = "small"
    side: int = Field(224, ge=28, le=518, multiple_of=14)
    views: tuple[View, ...] = Field(("whole",), min_length=1)
    """Their tokens are averaged. `whole` shows the shape; `close` shows veins and surface."""

    def spaces(self) -> list[Space]:
        features = _FEATURES[self.size]
        return [Space(f"{self.name}/{self.size}", "cosine", features, (features / 768) ** 2)]

    def networks(self) -> list[NetworkSpec]:
        model = f"vit_{self.size}_patch14_dinov2.lvd142m"
        return [NetworkSpec(model=model, height=self.side, width=self.side)]

    def describe(self, picture: "Picture", tools: "Tools") -> Descriptors:
        views = np.stack([square_view(picture, view, self.side) for view in self.views])
        tokens = tools.runtime.network(self.networks()[0]).embed(views)
        tokens /= np.linalg.norm(tokens, axis=1, keepdims=True)
        return {self.spaces()[0].key: tokens.mean(axis=0)}


def square_view(picture: "Picture", view: View, side: int) -> Pixels:
    """A square of the leaf on white or, with no outline, of the middle of the picture."""
    leaf = picture.leaf
    pixels = leaf.pixels if leaf else picture.pixels
    height, width = pixels.shape[:2]
    x, y = width / 2, height / 2
    if leaf is None:
        extent = min(height, width) * (1 if view == "whole" else _CLOSE_SHARE)
    elif view == "whole":
        extent = max(height, width) * 1.03
    else:
        moments = cv2.moments(leaf.contour)
        x, y = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
        extent = max(32, np.sqrt(moments["m00"]))
    size = max(1, int(extent))
    left, top = round(x - size / 2), round(y - size / 2)
    square = np.full((size, size, 3), 255, np.uint8)
    seen = pixels[max(top, 0) : top + size, max(left, 0) : left + size]
    square[max(-top, 0) :, max(-left, 0) :][: seen.shape[0], : seen.shape[1]] = seen
    return resize(square, side, side)

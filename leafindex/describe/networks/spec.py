"""What identifies a network, without importing torch."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

VGG_MODEL = "vgg16.tv_in1k"
VggLayer = Literal["pool1", "pool2", "pool3", "pool4", "pool5"]
PairPooling = Literal["difference", "sum"]


class NetworkSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    """A timm name: VGG-16 for patch pairs, or any DINOv2 vision transformer."""
    height: int
    width: int
    """Of one patch or tile, in pixels."""
    layers: tuple[VggLayer, ...] = ()

    @property
    def is_vgg(self) -> bool:
        return self.model == VGG_MODEL

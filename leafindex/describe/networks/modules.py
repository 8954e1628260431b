"""The torch definitions. Each takes RGB in 0 to 255, channels last, and returns float vectors."""

import timm
import torch
from safetensors import safe_open
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from leafindex.describe.networks.spec import NetworkSpec
from leafindex.describe.networks.weights import weights_file


class ClassToken(nn.Module):
    """(images, height, width, 3) to DINOv2's class token (images, features)."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.transformer = timm.create_model(
            spec.model,
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights_file(spec.model))},
            img_size=(spec.height, spec.width),
        )
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_DEFAULT_MEAN))
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_DEFAULT_STD))

    def forward(self, images: Tensor) -> Tensor:
        normal = (images.to(self.mean.dtype) - self.mean) / self.std
        token: Tensor = self.transformer(normal.permute(0, 3, 1, 2))
        return token.float()


class PatchPairs(nn.Module):
    """(pairs, 2, height, width, 3) to (pairs, 2, channels of all the layers).

    Row 0 is SDePR's equation 3, averaged over positions: the squared difference between the left
    map and the mirrored right map. Row 1 is the two maps' mean activation.
    """

    std: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        with torch.device("meta"):  # the classifier is nine tenths of VGG-16, and is never loaded
            features = timm.create_model(spec.model).get_submodule("features")
        assert isinstance(features, nn.Sequential)
        with safe_open(weights_file(spec.model), "pt") as file:
            state = {name: file.get_tensor(f"features.{name}") for name in features.state_dict()}
        features.load_state_dict(state, assign=True)
        pools = [i for i, layer in enumerate(features) if isinstance(layer, nn.MaxPool2d)]
        self.taps = sorted(pools[int(layer[-1]) - 1] for layer in spec.layers)
        self.features = nn.Sequential(*list(features)[: self.taps[-1] + 1])
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_DEFAULT_STD))

    def forward(self, pairs: Tensor) -> Tensor:
        maps = pairs.flatten(0, 1).to(self.std.dtype).permute(0, 3, 1, 2)
        maps = (maps - maps.mean(dim=(2, 3), keepdim=True)) / self.std[:, None, None]
        pooled = []
        for position, layer in enumerate(self.features):
            maps = layer(maps)
            if position in self.taps:
                both = maps.float().unflatten(0, (-1, 2))  # squares overflow half precision
                difference = (both[:, 0] - both[:, 1].flip(-1)).square().mean(dim=(2, 3))
                pooled.append(torch.stack([difference, both.mean(dim=(3, 4)).mean(dim=1)], dim=1))
        return torch.cat(pooled, dim=2)


def build(spec: NetworkSpec) -> nn.Module:
    module = PatchPairs(spec) if spec.is_vgg else ClassToken(spec)
    return module.eval().requires_grad_(False)

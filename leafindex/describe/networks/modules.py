"""The torch definitions. Each takes RGB in 0 to 255, channels last, and returns float vectors."""

from typing import Any

import timm
import torch
from safetensors import safe_open
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention

from leafindex.describe.networks.spec import NetworkSpec
from leafindex.describe.networks.weights import weights_file
from leafindex.images.tiles import FINEST_GRID, TILE_SIDE


class ClassToken(nn.Module):
    """Tiles (images, n, 14, 14, 3) and places (images, n, 2) to DINOv2's token (images, features).

    timm's layers and weights, run on any choice of tiles instead of on a whole grid of them.
    """

    vit: Any
    mean: Tensor
    std: Tensor

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        source = {"file": str(weights_file(spec.model))}
        self.vit = timm.create_model(spec.model, pretrained=True, pretrained_cfg_overlay=source)
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_DEFAULT_MEAN * TILE_SIDE**2))
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_DEFAULT_STD * TILE_SIDE**2))
        patches = self.vit.patch_embed.proj
        self.stem = nn.Linear(patches.weight[0].numel(), len(patches.weight))
        weight = patches.weight.permute(0, 2, 3, 1).flatten(1)
        self.stem.load_state_dict({"weight": weight, "bias": patches.bias})
        for block in self.vit.blocks:  # a layer's scale is folded into it, and costs nothing
            for layer, scale in ((block.attn.proj, block.ls1), (block.mlp.fc2, block.ls2)):
                layer.weight.data *= scale.gamma.data[:, None]
                layer.bias.data *= scale.gamma.data

    def forward(self, pixels: Tensor, places: Tensor) -> Tensor:
        vit = self.vit
        tokens = self.stem((pixels.flatten(2).to(self.mean.dtype) - self.mean) / self.std)
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(pixels), -1, -1)
        tokens = torch.cat([first, tokens + self._positions(places)], dim=1)
        for block in vit.blocks:
            heads = block.attn.qkv(block.norm1(tokens)).unflatten(2, (3, block.attn.num_heads, -1))
            queries, keys, values = heads.permute(2, 0, 3, 1, 4)
            if block is vit.blocks[-1]:  # nothing reads the other tokens again
                queries, tokens = queries[:, :, :1], tokens[:, :1]
            attended = scaled_dot_product_attention(queries, keys, values)
            tokens = tokens + block.attn.proj(attended.transpose(1, 2).flatten(2))
            tokens = tokens + block.mlp(block.norm2(tokens))
        token: Tensor = vit.norm(tokens)[:, 0]
        return token.float()

    def _positions(self, places: Tensor) -> Tensor:
        """Bilinear samples of the learned grid. ONNX's GridSample takes ten times as long."""
        table: Tensor = self.vit.pos_embed[0, 1:]
        cells = (places * FINEST_GRID - 0.5).clamp(0, FINEST_GRID - 1)
        corner = cells.floor().clamp(max=FINEST_GRID - 2)
        across, down = (cells - corner).to(table.dtype)[..., None].unbind(-2)
        at = (corner[..., 1] * FINEST_GRID + corner[..., 0]).long()
        upper, lower = (
            embedding(row, table) * (1 - across) + embedding(row + 1, table) * across
            for row in (at, at + FINEST_GRID)
        )
        return upper * (1 - down) + lower * down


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

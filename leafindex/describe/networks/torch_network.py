"""Run a network in torch: half precision on a GPU, float32 on a CPU."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import grid_sample

from leafindex.describe.networks.batching import Coalesced
from leafindex.describe.networks.cores import available_cores
from leafindex.describe.networks.modules import build
from leafindex.describe.networks.spec import NetworkSpec
from leafindex.images.patches import PatchPlan
from leafindex.images.tiles import Tiles

_PIXELS_PER_CALL = {"cuda": 256 * 256 * 128, "cpu": 8 * 256 * 128}


class TorchNetwork:
    def __init__(self, spec: NetworkSpec, device: str) -> None:
        torch.set_num_threads(min(torch.get_num_threads(), available_cores()))
        self._device = device
        self._coalesced: dict[int, Coalesced[Tiles, NDArray[np.float32]]] = {}
        self._module = build(spec).to(device, torch.half if device == "cuda" else torch.float)

    def embed(self, tiles: Tiles) -> NDArray[np.float32]:
        # Only images of as many tiles can share a batch.
        return self._coalesced.setdefault(len(tiles.places), Coalesced(self._embed))(tiles)

    @torch.inference_mode()
    def _embed(self, images: list[Tiles]) -> NDArray[np.float32]:
        inputs = (
            torch.tensor(np.stack(arrays), device=self._device)
            for arrays in zip(*images, strict=True)
        )
        return np.asarray(self._module(*inputs).cpu().numpy())

    @torch.inference_mode()
    def compare_pairs(self, plan: PatchPlan) -> NDArray[np.float32]:
        pairs = cut_on_device(plan, self._device).reshape(-1, 2, plan.height, plan.width, 3)
        step = max(1, _PIXELS_PER_CALL[self._device] // (2 * plan.height * plan.width))
        return torch.cat([self._module(batch) for batch in torch.split(pairs, step)]).cpu().numpy()


def cut_on_device(plan: PatchPlan, device: str) -> torch.Tensor:
    """What `PatchPlan.cut` gives, with only the pyramid crossing to the device."""
    rows, columns = torch.meshgrid(
        torch.arange(plan.height, device=device),
        torch.arange(plan.width, device=device),
        indexing="ij",
    )
    cells = torch.stack([columns, rows, torch.ones_like(rows)], dim=-1).float()
    patches = torch.empty((len(plan.levels), *cells.shape), dtype=torch.uint8, device=device)
    for level, pixels in plan.pyramid.items():
        chosen = np.flatnonzero(plan.levels == level)
        transforms = torch.tensor(plan.transforms[chosen], dtype=torch.float, device=device)
        points = (transforms[:, None, None] * cells[..., None, :]).sum(dim=-1)
        grid = (2 * points + 1) / points.new_tensor(pixels.shape[1::-1]) - 1
        source = torch.tensor(pixels, device=device).permute(2, 0, 1)[None].float()
        cut = grid_sample(
            source, grid.flatten(0, 1)[None], padding_mode="border", align_corners=False
        )
        patches[chosen] = cut[0].permute(1, 2, 0).reshape(-1, *cells.shape).round().byte()
    return patches

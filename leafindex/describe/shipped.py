"""Remake the two small files in `data/` from a folder of real leaves.

    python -m leafindex.describe.shipped FOLDER

Indexes keep their own copy of the hash model. New ranges need a new export revision.
"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from leafindex.describe.local.channel import Local
from leafindex.describe.local.rmmh import HashModel
from leafindex.describe.networks.modules import build
from leafindex.describe.sdepr import Sdepr
from leafindex.images.decode import decode
from leafindex.images.limits import IMAGE_SUFFIXES
from leafindex.images.picture import Picture

_PICTURES = 200
_PAIRS_EACH = 4
_INPUT_RANGE = 4.0  # deviations from a patch's mean; black on white comes close to it
_KEPT = 0.99999  # clipping the rarest activations leaves finer steps for the rest


def activation_ranges(pictures: Sequence[Picture]) -> dict[str, float | list[float]]:
    channel, random = Sdepr(layers=("pool5",)), np.random.default_rng(0)
    pairs = []
    for leaf in filter(None, (picture.leaf for picture in pictures)):
        patches = channel.patches(leaf).cut()
        pairs.append(random.choice(patches.reshape(-1, 2, *patches.shape[1:]), _PAIRS_EACH))
    module = build(channel.networks()[0])
    ceilings: list[float] = []
    for layer in module.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.register_forward_hook(
                lambda _, __, maps: ceilings.append(
                    round(float(np.quantile(maps.numpy(), _KEPT)), 1)
                )
            )
    module(torch.from_numpy(np.concatenate(pairs)))
    return {"input": _INPUT_RANGE, "relu": ceilings}


def main(folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    chosen = [paths[i] for i in np.random.default_rng(0).permutation(len(paths))[:_PICTURES]]
    pictures = [Picture(decode(path.read_bytes(), str(path))) for path in chosen]
    descriptors = np.concatenate([Local().features(picture)[1] for picture in pictures])
    data = Path(__file__).parent / "data"
    (data / "rmmh.safetensors").write_bytes(HashModel.train(descriptors).to_bytes())
    (data / "vgg16_ranges.json").write_text(json.dumps(activation_ranges(pictures)) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Describing with SDePR, beside plain float32 VGG-16 on the same patches.

    python -m benchmarks.sdepr IMAGES

Both sides run 4 of the paper's 64 points, and their times are multiplied by 16.
"""

import sys
from pathlib import Path
from statistics import median

import timm
import torch

from benchmarks.common import interleaved, report, some_images
from leafindex.describe.channel import Tools
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.profile import load_profile
from leafindex.describe.sdepr import Sdepr
from leafindex.images.decode import decode
from leafindex.images.picture import Picture

_SHARE = 16


def main(folder: Path) -> None:
    pictures = [Picture(decode(path.read_bytes(), path.name)) for path in some_images(folder, 20)]
    pictures = [picture for picture in pictures if picture.leaf][:3]
    paper = load_profile("sdepr-paper").channels[0]
    paper = paper.model_copy(update={"points": paper.points // _SHARE})
    tools, vgg = (
        Tools(Runtime(), None),
        timm.create_model("vgg16.tv_in1k", pretrained=True).features.eval(),
    )

    @torch.inference_mode()
    def plain(channel: Sdepr, layers: int, picture: Picture) -> None:
        patches = torch.from_numpy(channel.patches(picture.leaf).cut()).permute(0, 3, 1, 2).float()
        for batch in patches.split(8 if channel is paper else 64):
            vgg[:layers]((batch - batch.mean(dim=(2, 3), keepdim=True)) / 58)

    times = interleaved(
        {
            "paper": lambda picture: paper.describe(picture, tools),
            "plain paper": lambda picture: plain(paper, 31, picture),
            "standard": lambda picture: Sdepr().describe(picture, tools),
            "plain standard": lambda picture: plain(Sdepr(), 24, picture),
        },
        pictures,
    )
    ours, plain_paper, standard, plain_standard = map(median, times.values())
    report("SDePR, the paper's setting", ours * _SHARE, {"plain torch": plain_paper * _SHARE})
    peers = {
        "plain torch": plain_standard,
        "the paper's setting in plain torch": plain_paper * _SHARE,
    }
    report("SDePR, the standard setting", standard, peers)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Channels that Ray's workers can import."""

import os
import signal
from pathlib import Path

import numpy as np

import leafindex

POISON_WIDTH = 333


class Witness(leafindex.Channel):
    """Tells where it ran, and kills its process on cue."""

    name = "witness"
    folder: str

    def spaces(self):
        return [leafindex.Space("witness", "l1", 3)]

    def describe(self, picture, tools):
        log = Path(self.folder, "described")
        with log.open("a") as file:
            file.write(f"{os.getpid()} {os.environ.get('CUDA_VISIBLE_DEVICES')}\n")
        cue = Path(self.folder, f"kill-at-{len(log.read_text().splitlines())}")
        if picture.pixels.shape[1] == POISON_WIDTH or cue.exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if Path(self.folder, "outage").exists():
            raise ConnectionError("the store is down")
        return {"witness": np.mean(picture.pixels, axis=(0, 1))}


class Stripes(leafindex.Channel):
    """The first and the last row of a picture 16 pixels wide."""

    name = "stripes"

    def spaces(self):
        return [
            leafindex.Space("stripes/top", "l1", 48),
            leafindex.Space("stripes/bottom", "cosine", 48),
        ]

    def describe(self, picture, tools):
        top, bottom = picture.pixels[[0, -1]].reshape(2, 48).astype(float)
        return {"stripes/top": top, "stripes/bottom": bottom}

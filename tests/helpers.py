"""What the tests and the benchmarks share: leaves, commands, servers and copies of an index."""

import io
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from leafindex.blobs import open_blobs
from leafindex.cli.drawn import SPECIES, draw_leaf

LABELS = list(SPECIES)
LEAVES_EACH = 5
ROOT = Path(__file__).parent.parent
LIGHT_PROFILE = Path(__file__).parent / "light.toml"


def real_leaves(name):
    """A folder of public leaf images kept beside the checkout, or a skip."""
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        pytest.skip(f"the {name} images are not part of the repository, and are not beside it")
    return folder


def encoded(pixels, format="JPEG", **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, format, **options)
    return file.getvalue()


def leaf_bytes(label="Drawn oak", seed=100):
    """By default, a leaf that is not in the `leaves` fixture."""
    return encoded(draw_leaf(label, seed), quality=90)


def moved(pixels, *, degrees=0.0, scale=1.0, shift=(0, 0)):
    """The same leaf turned, rescaled or shifted, on a sheet that is large enough for it."""
    image = Image.fromarray(pixels)
    paper = tuple(np.median([pixels[0, 0], pixels[0, -1], pixels[-1, 0]], axis=0).astype(int))
    image = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=paper)
    image = image.resize([round(side * scale) for side in image.size], Image.Resampling.LANCZOS)
    sheet = Image.new("RGB", (image.width + shift[0], image.height + shift[1]), paper)
    sheet.paste(image, shift)
    return np.asarray(sheet)


def run_cli(*arguments, status=0, **options):
    """Run the real command. `.lines` holds its output as JSON, when asked for that."""
    arguments = [str(argument) for argument in arguments]
    done = subprocess.run(
        [sys.executable, "-m", "leafindex", *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    if "--json" in arguments:
        done.lines = [json.loads(line) for line in done.stdout.splitlines()]
    return done


@contextmanager
def running(*arguments, seconds=120):
    """A command that serves, once it is ready, with `url`. Afterwards `log` holds all that it said."""
    command = [sys.executable, "-m", "leafindex", *map(str, arguments), "--port", "0"]
    with (
        tempfile.NamedTemporaryFile() as log,  # a pipe that nobody reads would fill, and stop it
        subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT) as process,
    ):

        def ready():
            assert process.poll() is None, said()
            return re.search(r"Ready: (\S+)\s", said())

        said = Path(log.name).read_text
        try:
            process.url = eventually(ready, seconds)[1]
            yield process
        finally:
            process.terminate()
            process.wait(seconds)
            process.log = said()
    assert "Traceback" not in process.log, process.log


@contextmanager
def server_url(index, *options):
    """Of a `leafindex serve` with no limit on the rate, which may first have a cache to build."""
    with running("serve", "--index", index, "--rate", 1_000_000, *options, seconds=900) as server:
        yield server.url


def copy_index(folder, uri):
    """Copy a folder's files, less any cache, to another folder or to S3."""
    blobs = open_blobs(str(uri))
    for path in Path(folder).rglob("*"):
        if path.is_file() and (key := path.relative_to(folder)).parts[0] != "cache":
            blobs.create(key.as_posix(), path.read_bytes())
    return uri


def eventually(condition, seconds=60):
    """What `condition` returns, once that is true."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never came true"
        time.sleep(0.1)
    return result

"""What the benchmarks share."""

import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

import leafindex
from leafindex.coordinator.query_image import QueryImage
from leafindex.images.limits import IMAGE_SUFFIXES
from tests.helpers import copy_index, encoded


@contextmanager
def scratch_copy(folder: Path) -> Iterator[leafindex.Index]:
    """An index that may be changed freely."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        leafindex.open(copy_index(folder, scratch)) as index,
    ):
        yield index


def stored_queries(index: leafindex.Index) -> list[tuple[leafindex.Record, QueryImage]]:
    """Every image with its stored descriptors, which are the ones a query would compute."""
    catalogue = index._snapshots.catalogue()
    ordinals = catalogue.live_ordinals()
    rows = zip(
        catalogue.records(ordinals), index.cross_validation().descriptors(ordinals), strict=True
    )
    return [(record, QueryImage.stored(record.source, found)) for record, (_, found) in rows]


def some_images(folder: Path, count: int | None = None) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        sys.exit(f"{folder} holds no images")
    return [paths[at] for at in np.random.default_rng(0).permutation(len(paths))[:count]]


def retouched(data: bytes, number: int) -> bytes:
    """A new image for each number. An index knows an image by its pixels, so other bytes would not do."""
    pixels = np.array(Image.open(io.BytesIO(data)).convert("RGB"))
    pixels[:8, :8] = np.random.default_rng(number).integers(0, 256, (8, 8, 3))
    return encoded(pixels, quality=90)


def milliseconds(work: Callable[..., object], inputs: Iterable[object]) -> list[float]:
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return times


def interleaved(
    contestants: dict[str, Callable[..., object]], inputs: Sequence[object]
) -> dict[str, list[float]]:
    """Milliseconds for each input. They take turns in blocks, so that drift hits all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for work in contestants.values():
        work(inputs[0])
    for start in range(0, len(inputs), 10):
        for name, work in contestants.items():
            time.sleep(0.2)  # until the last one's idle threads stop spinning
            times[name] += milliseconds(work, inputs[start : start + 10])
    return times


def report(work: str, ours: float, peers: dict[str, float], note: str = "") -> None:
    """One line for each peer. Times are in milliseconds."""
    for name, theirs in peers.items():
        print(f"{work}: {ours:.4g} ms | {name}: {theirs:.4g} ms | {theirs / ours:.2f}x", flush=True)
    if note:
        print(f"  {note}", flush=True)

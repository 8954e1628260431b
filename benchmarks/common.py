"""What the benchmarks share."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import leafindex
from leafindex.coordinator.subject import Subject
from leafindex.images.limits import IMAGE_SUFFIXES


@contextmanager
def scratch_copy(folder: Path) -> Iterator[leafindex.Index]:
    """An index that may be changed freely."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(
            folder, Path(scratch, "index"), ignore=shutil.ignore_patterns("cache")
        )
        with leafindex.open(copy) as index:
            yield index


def stored_subjects(index: leafindex.Index) -> list[tuple[leafindex.Record, Subject]]:
    """Every image with its stored descriptors, which are the ones a query would compute."""
    catalogue = index.engine.catalogue()
    ordinals = catalogue.live_ordinals()
    rows = zip(
        catalogue.records(ordinals), index.engine.population().descriptors(ordinals), strict=True
    )
    return [(record, Subject.stored(record.source, found)) for record, (_, found) in rows]


def some_images(folder: Path, count: int) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    return [paths[at] for at in np.random.default_rng(0).permutation(len(paths))[:count]]


def milliseconds(work: Callable[..., object], inputs: Iterable[object]) -> list[float]:
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return times

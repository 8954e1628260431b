import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from leafindex.match.cache.runs import Runs
from leafindex.store.state import Segment


def segments(sizes):
    starts = np.cumsum([0, *sizes])
    return [
        Segment.of(f"segments/{start}", range(start, start + size), described=True)
        for start, size in zip(starts.tolist(), sizes, strict=False)
    ]


class Builder:
    def __init__(self):
        self.built = 0

    def __call__(self, segment):
        self.built += 1
        return {"a/b:ordinals": segment.ordinals()}


def held(runs):
    return np.concatenate([run["a/b:ordinals"] for run in runs]).tolist()


def test_inserts_build_each_segment_once_and_leave_few_runs(tmp_path):
    every, build = segments([1] * 300), Builder()
    runs = Runs(tmp_path, build)
    for count in range(1, 301):
        covering = runs.cover(every[:count])
        assert held(covering) == list(range(count))
        assert len(covering) <= 9
    assert build.built == 300
    assert len(list(tmp_path.iterdir())) == 2  # 256 and 32; the rest are too small to cache


def test_a_new_process_builds_only_what_is_new(tmp_path):
    every, build = segments([50, 50, 50, 50]), Builder()
    Runs(tmp_path, Builder()).cover(every[:3])
    assert held(Runs(tmp_path, build).cover(every)) == list(range(200))
    assert build.built == 1


@pytest.mark.parametrize(
    "harm", [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 900)]
)
def test_a_half_deleted_cache_is_rebuilt(tmp_path, harm):
    every, build = segments([50, 50]), Builder()
    Runs(tmp_path, Builder()).cover(every)
    harm(next(tmp_path.glob("*/*")))
    for _ in range(2):
        assert held(Runs(tmp_path, build).cover(every)) == list(range(100))
    assert build.built == 2


def test_cached_arrays_hold_no_file_open_and_outlive_their_files(tmp_path):
    arrays = {
        "codes": np.arange(12, dtype=np.uint64).reshape(3, 4),
        "none": np.empty((0, 7), np.int8),
        "strided": np.arange(6, dtype=np.float32)[::2],
    }
    Runs(tmp_path / "cache", lambda _: arrays).cover(segments([50]))
    descriptors = len(list(Path("/dev/fd").iterdir()))
    (run,) = Runs(tmp_path / "cache", build=None).cover(segments([50]))
    assert len(list(Path("/dev/fd").iterdir())) <= descriptors
    shutil.rmtree(tmp_path / "cache")
    for name, array in arrays.items():
        np.testing.assert_array_equal(run[name], array, strict=True)


def test_a_cache_that_cannot_be_written_costs_only_speed(tmp_path):
    (tmp_path / "file").touch()
    assert held(Runs(tmp_path / "file" / "cache", Builder()).cover(segments([50]))) == list(
        range(50)
    )

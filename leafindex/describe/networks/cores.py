"""How many threads can run at once. Imports nothing heavy, so it can be asked before NumPy loads."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # versions 2 and 1


def available_cores() -> int:
    """The cores that this process may use, or its container's CPU quota if that is less."""
    cores = _visible_cores()
    for files in _QUOTA_FILES:
        with suppress(OSError):
            quota, period = " ".join((_CGROUP / file).read_text() for file in files).split()
            if quota not in ("max", "-1"):
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def limit_thread_pools() -> None:
    """For a process that is leafindex's own. BLAS, Arrow and torch read this once, as they load."""
    if (cores := available_cores()) < _visible_cores():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _visible_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # os.process_cpu_count is newer than Python 3.12
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

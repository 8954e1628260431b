"""Keep a long-lived process as small as what it uses.

glibc spreads threads over many arenas, and each keeps up to 64 MB that was freed at its end. Only
the first can be told to give that back. Fits and reloads run on new threads, so a process left to
itself grows with each of them until every arena has had its turn.
"""

import ctypes
import platform

import pyarrow as pa

ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
"""For the environment of a process that is yet to start."""
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def use_one_arena() -> None:
    """For a process that is leafindex's own, before it starts any thread."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    pa.default_memory_pool().release_unused()  # Arrow has an allocator of its own
    if _GLIBC:
        _GLIBC.malloc_trim(0)

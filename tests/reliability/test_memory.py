"""What a burst of work on many threads has freed goes back to the system, with the next fit."""

import os
import platform
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import leafindex
from leafindex.fit.discriminant import LEAST_IMAGES
from leafindex.fit.refit import refit
from tests.helpers import ROOT, eventually, running
from tests.reliability import tiny
from tests.server.serving import Client

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc")

THREADS, MEGABYTES = 12, 16  # three blocks fit in the 64 MB of a thread's heap
ALLOWED_MEGABYTES = 64
BURSTING_IMAGE = 200
_survivors = []


def burst():
    """Leaves freed memory both at the end of each thread's heap and below what stays in use."""
    np.ones((MEGABYTES + 1) << 20, np.uint8)  # freeing it makes glibc keep smaller ones on the heap
    together = threading.Barrier(THREADS)

    def work(_):
        blocks = [np.ones(MEGABYTES << 20, np.uint8)]
        together.wait()
        _survivors.append(np.empty(MEGABYTES << 20, np.uint8))  # never touched, so never resident
        together.wait()
        blocks.append(np.ones(MEGABYTES << 20, np.uint8))
        together.wait()

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))


class Bursting(tiny.Colour):
    def describe(self, picture, tools):
        if picture.pixels[0, 0].tolist() == [BURSTING_IMAGE, 0, 1]:
            burst()
        return super().describe(picture, tools)


def private_megabytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


def test_a_server_shrinks_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("LEAFINDEX_CHANNELS", f"{__name__}:Bursting")
    with tiny.create(tmp_path / "index", Bursting) as index:
        for number in range(LEAST_IMAGES):
            index.add(tiny.image(number), label="a")
    with running("serve", "--index", tmp_path / "index") as server, Client(server.url) as client:

        def add_until_refitted(first):
            fit = index._snapshots.catalogue().state.fit
            for number in range(first, first + 5):
                client.add(tiny.image(number), label="a")
            eventually(lambda: index._snapshots.catalogue().state.fit != fit)

        add_until_refitted(100)  # the first one imports SciPy
        allowed = private_megabytes(server.pid) + ALLOWED_MEGABYTES
        client.identify(tiny.image(BURSTING_IMAGE))
        assert private_megabytes(server.pid) > allowed
        add_until_refitted(110)
        eventually(lambda: private_megabytes(server.pid) < allowed, 10)


def test_a_shard_shrinks_again(light_folder, ray_address):
    import ray

    with leafindex.open(light_folder, ray=ray_address) as index:
        index._snapshots.snapshot()
        call = index._snapshots.backends.shards.actors[0].__ray_call__.remote
        ray.get(call(lambda _: burst))  # imports this module there
        pid = ray.get(call(lambda _: os.getpid()))
        allowed = private_megabytes(pid) + ALLOWED_MEGABYTES
        ray.get(call(lambda _: burst()))
        assert private_megabytes(pid) > allowed
        index.relabel(next(iter(index.records())).id, "Another")
        refit(index._store, threads=1)
        index._snapshots.snapshot()
        assert private_megabytes(pid) < allowed

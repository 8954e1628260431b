"""Every other command and route, on indexes of any size.

    python -m benchmarks.commands IMAGE INDEX...

Each INDEX is copied first, with its cache, by hard links. Commands run in a cold process. Those that go through every
image are run for 200 of them, and give their time until the first and their time for each.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import httpx

import leafindex
from benchmarks.common import milliseconds, retouched
from leafindex.evaluate.protocols import evaluate_identify, evaluate_retrieval
from tests.helpers import server_url

_PASS_IMAGES, _REQUESTS = 200, 9


def commands(folder: Path, image: str, record: leafindex.Record) -> None:
    (names := folder.with_name("names.csv")).write_text(f"old,new\n{record.label},renamed\n")
    lines = {
        "info": [],
        "identify": [image],
        "search": [image],
        "relabel": [record.id, "other"],
        "relabel --map": [names],
        "remove": [record.id],
        "restore": [record.id],
        "export": [folder.with_name("records.parquet")],
        "export, to CSV": [folder.with_name("records.csv")],
        "verify": [],
        "compact": [],
    }
    for name, arguments in lines.items():
        line = [sys.executable, "-m", "leafindex", *name.partition(",")[0].split(), *arguments]
        run = partial(subprocess.run, check=True, capture_output=True)
        print(f"  {name}: {milliseconds(run, [[*line, '--index', folder]])[0] / 1000:.2f} s")


def routes(folder: Path, image: bytes, record: leafindex.Record) -> None:
    new = [
        {"files": {"image": retouched(image, at)}, "data": {"label": record.label}}
        for at in range(_REQUESTS)
    ]
    one, upload, added = f"/v1/images/{record.id}", {"files": {"image": image}}, []
    requests: dict[str, Callable[[int], httpx.Response]] = {
        "POST identify": lambda _: client.post("/v1/identify", **upload),
        "POST search": lambda _: client.post("/v1/search", **upload),
        "POST explain": lambda _: client.post(
            "/v1/explain", params={"example": record.id}, **upload
        ),
        "POST Pl@ntNet identify": lambda _: client.post(
            "/v2/identify/all?no-reject=true", files={"images": image}
        ),
        "POST images": lambda at: added.append(client.post("/v1/images", **new[at])) or added[-1],
        "PATCH image": lambda at: client.patch(one, json={"contributor": str(at)}),
        "DELETE image": lambda at: client.delete(f"/v1/images/{added[at].json()['id']}"),
        "GET images": lambda _: client.get("/v1/images"),
        "GET images, filtered": lambda _: client.get("/v1/images", params={"label": record.label}),
        "GET image": lambda _: client.get(one),
        "GET thumbnail": lambda _: client.get(f"{one}/thumbnail"),
        "GET labels": lambda _: client.get("/v1/labels"),
        "GET status": lambda _: client.get("/v1/status"),
        "GET metrics": lambda _: client.get("/metrics"),
    }
    if not leafindex.open(folder).thumbnail(record.id):  # a grown index has none to explain with
        del requests["POST explain"]
    with server_url(folder) as url, httpx.Client(base_url=url, timeout=600) as client:
        for name, request in requests.items():
            times = milliseconds(
                lambda at, ask=request: ask(at).raise_for_status(), range(_REQUESTS)
            )
            print(f"  {name}: {median(times):.1f} ms, at most {max(times):.0f}", flush=True)


class _EnoughError(Exception):
    pass


def passes(index: leafindex.Index) -> None:
    works = {
        "duplicates": lambda tick: list(index.duplicates(tick)),
        "check": lambda tick: [tick(done) for done, _ in enumerate(index.check(), 1)],
        "evaluate identify": lambda tick: evaluate_identify(index, advance=tick),
        "evaluate retrieval": lambda tick: evaluate_retrieval(index, advance=tick),
    }
    for name, work in works.items():
        start, ticks = time.perf_counter(), []

        def tick(done: int, ticks: list[tuple[int, float]] = ticks) -> None:
            ticks.append((done, time.perf_counter()))
            if done - ticks[0][0] >= _PASS_IMAGES:
                raise _EnoughError

        with suppress(_EnoughError):
            work(tick)
        (first, began), (last, ended) = ticks[0], ticks[-1]
        each = 1000 * (ended - began) / (last - first) if last > first else math.nan
        print(f"  {name}: {began - start:.1f} s, then {each:.1f} ms an image", flush=True)


def main(image: Path, original: Path) -> None:
    with tempfile.TemporaryDirectory(dir=original.parent) as scratch:
        folder = shutil.copytree(original, Path(scratch, "index"), copy_function=os.link)
        with leafindex.open(folder) as index:
            print(
                f"{original.name}: {index._snapshots.snapshot().catalogue.count} images", flush=True
            )
            record = next(index.records())
            passes(index)
        routes(folder, image.read_bytes(), record)
        commands(folder, str(image), record)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        main(Path(sys.argv[1]), Path(name))

"""What HTTP adds to `identify`, and what continuous inserts do to its p95.

    python -m benchmarks.http_latency INDEX QUERIES INSERTS

It works on a temporary copy of INDEX. The exit status is 1 if a query failed or no insert got through.
"""

import argparse
import itertools
import json
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

import leafindex
from benchmarks.common import retouched, scratch_copy, some_images
from tests.helpers import server_url


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path, help="an index's folder")
    parser.add_argument("queries", type=Path, help="a folder of images to identify")
    parser.add_argument("inserts", type=Path, help="a folder of other images, to insert")
    parser.add_argument("--count", type=int, default=200, help="queries in each phase")
    arguments = parser.parse_args()
    queries = some_images(arguments.queries, arguments.count)
    queries = list(itertools.islice(itertools.cycle(queries), arguments.count))
    with scratch_copy(arguments.index) as index, server_url(index.uri) as url:
        figures = measure(index, url, queries, some_images(arguments.inserts))
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))
    sys.exit(0 if figures["inserted"] and not figures["failed_queries"] else 1)


def measure(
    index: leafindex.Index, url: str, queries: Sequence[Path], inserts: Sequence[Path]
) -> dict[str, float]:
    failures, stop = [], threading.Event()
    with client_of(url) as client, ThreadPoolExecutor(1) as pool:

        def over_http(path: Path) -> None:
            response = client.post("/v1/identify", files={"image": path.read_bytes()})
            if not response.is_success:
                failures.append(response)

        index.search(queries[0])  # loads every network, as the server did
        # Turn about, so that the machine's drift falls on both alike.
        pairs = [(timed(index.identify, path), timed(over_http, path)) for path in queries]
        python, idle = zip(*pairs, strict=True)
        started, inserting = time.perf_counter(), pool.submit(insert_until, stop, url, inserts)
        try:
            busy = [timed(over_http, path) for path in queries]
        finally:
            stop.set()
        inserted, seconds = inserting.result(), time.perf_counter() - started
    return {
        "queries": len(queries),
        "python_median_ms": np.median(python),
        "http_median_ms": np.median(idle),
        "http_adds_ms": np.median(idle) - np.median(python),
        "median_of_differences_ms": np.median(np.subtract(idle, python)),
        "idle_p95_ms": np.percentile(idle, 95),
        "inserting_median_ms": np.median(busy),
        "inserting_p95_ms": np.percentile(busy, 95),
        "p95_slowdown": np.percentile(busy, 95) / np.percentile(idle, 95),
        "inserted": inserted,
        "inserts_per_second": inserted / seconds,
        "failed_queries": len(failures),
    }


def insert_until(stop: threading.Event, url: str, paths: Sequence[Path]) -> int:
    inserted = 0
    with client_of(url) as client:
        while not stop.is_set():
            path = paths[inserted % len(paths)]
            files = {"image": retouched(path.read_bytes(), inserted)}
            client.post(
                "/v1/images", files=files, data={"label": path.parent.name}
            ).raise_for_status()
            inserted += 1
    return inserted


def client_of(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=600, trust_env=False)


def timed(ask: Callable[[Path], object], path: Path) -> float:
    """Milliseconds from the file to the answer."""
    started = time.perf_counter()
    ask(path)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    main()

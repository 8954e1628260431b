"""Mixed queries, inserts, relabels and removals on the local cluster, watching errors and memory.

    python -m cluster python -m benchmarks.soak INDEX IMAGES MINUTES

INDEX is copied into the cluster's S3. Each insert is one of IMAGES with a few other pixels.
Each line gives the least and the most private memory of two minutes: a leak raises the first, a fit the second.
"""

import itertools
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

import leafindex
from benchmarks.common import retouched, some_images
from tests.helpers import copy_index, server_url

_PAUSE = 1.0
_GROUPS = ("ray::Shard", "gcs_server", "redis", "weed")


def private_megabytes() -> dict[str, int]:
    """Of the processes below the one that started the cluster."""
    statuses, memory = {}, Counter()
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            statuses[int(path.parent.name)] = dict(
                line.split(":\t", 1) for line in path.read_text().splitlines() if ":\t" in line
            )
    for pid, status in statuses.items():
        ancestor = pid
        while ancestor in statuses and ancestor != os.getppid():
            ancestor = int(statuses[ancestor]["PPid"])
        if ancestor == os.getppid() and "RssAnon" in status:
            name = status["Name"]
            group = next((one for one in _GROUPS if name.startswith(one)), "Ray and the rest")
            is_server = int(status["PPid"]) == os.getpid()
            memory["server" if is_server else group] += int(status["RssAnon"].split()[0]) // 1024
    return dict(sorted(memory.items()))


def memory_ranges(seconds: float) -> str:
    end, samples = time.monotonic() + seconds, []
    while not samples or time.monotonic() < end:
        samples.append(private_megabytes())
        time.sleep(2)
    series = {name: [sample.get(name, 0) for sample in samples] for name in samples[0]}
    return ", ".join(f"{name} {min(values)}-{max(values)}" for name, values in series.items())


def main(folder: Path, images: Path, minutes: float) -> None:
    uri, files = (
        os.environ["LEAFINDEX_INDEX"],
        [path.read_bytes() for path in some_images(images, 300)],
    )
    copy_index(folder, uri)
    end, outcomes = time.monotonic() + 60 * minutes, Counter()

    def request(method: str, path: str, **options: object) -> dict:
        reply = client.request(method, path, **options)
        body = reply.json() if reply.content else {}
        outcomes[
            method,
            path.split("/")[2],
            reply.status_code,
            *(["partial"] if body.get("missing") else []),
        ] += 1
        time.sleep(_PAUSE)
        return body

    def rounds():
        return itertools.takewhile(
            lambda _: time.monotonic() < end, enumerate(itertools.cycle(files))
        )

    def ask() -> None:
        for number, data in rounds():
            request(
                "POST", "/v1/search" if number % 5 == 0 else "/v1/identify", files={"image": data}
            )

    def write() -> None:
        for number, data in rounds():
            added = request(
                "POST",
                "/v1/images",
                files={"image": retouched(data, number)},
                data={"label": "new"},
            )
            if number % 3 == 1:
                request("PATCH", f"/v1/images/{added['id']}", json={"label": "newer"})
            elif number % 3 == 2:
                request("DELETE", f"/v1/images/{added['id']}")

    with (
        server_url(uri, "--shards", "2") as url,
        httpx.Client(base_url=url, timeout=300) as client,
        ThreadPoolExecutor(3) as pool,
    ):
        clients = [pool.submit(work) for work in (ask, ask, write)]
        while (left := end - time.monotonic()) > 0:
            memory = memory_ranges(min(120, left))
            print(f"{outcomes.total()} requests; MB: {memory}", flush=True)
        for one in clients:
            one.result()
    print(dict(outcomes), "problems:", leafindex.open(uri).verify())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))

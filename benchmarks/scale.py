"""Matching time, memory, opening time and bytes as an index grows.

    python -m benchmarks.scale INDEX INDEX_OF_QUERIES FOLDER SIZE... [--light] [--plot FILE]

The images are perturbed copies of INDEX's, with no thumbnails, and stay in FOLDER. `--light` keeps 100
local codes and one SDePR scale of each, so that a million fit on a small disk; queries keep all their codes.
Recall is the share of `search`'s top 10 that stays when every vector is scored exactly.
"""

import argparse
import json
import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

import leafindex
from benchmarks.common import milliseconds
from benchmarks.synthetic import Breeder
from leafindex.coordinator import retriever
from leafindex.coordinator.identify import identify
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.search import search
from leafindex.describe.channel import Descriptors
from leafindex.describe.profile import Profile, load_profile
from leafindex.fit.refit import is_due, refit


def light_profile() -> Profile:
    settings = load_profile("standard").model_dump(mode="json")
    settings["channels"][-1]["scales"] = 1
    return Profile.model_validate(settings)


def measure(folder: Path, queries: list[Descriptors]) -> dict[str, float]:
    start = time.perf_counter()
    snapshot = leafindex.open(folder)._snapshots.snapshot()
    opened = time.perf_counter() - start
    queries = [QueryImage.stored("", query) for query in queries]

    def find(query: QueryImage) -> set[str]:
        result = search(snapshot, query, snapshot.catalogue.alive, top=10)
        return {match.id for match in result.matches}

    milliseconds(find, queries[::2])  # pages the cache in
    searches = milliseconds(find, queries[1::2])
    names = milliseconds(
        lambda one: identify(snapshot, [one], snapshot.voters(), top=5), queries[1::2]
    )
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    found = [find(query) for query in queries[1::2]]
    with patch.object(retriever, "EXACT_UP_TO", math.inf):
        shared = [ids & find(one) for ids, one in zip(found, queries[1::2], strict=True)]
    return {
        "recall_percent": 10 * fmean(map(len, shared)),
        "open_s": opened,
        "search_ms": median(searches),
        "search_p95_ms": float(np.percentile(searches, 95)),
        "identify_ms": median(names),
        "private_mb": int(status["RssAnon"].split()[0]) / 1024,
        "mapped_mb": int(status["RssFile"].split()[0]) / 1024,
    }


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def plot(rows: list[dict[str, float]], file: Path) -> None:
    figure = Figure((12, 2.8), layout="constrained")
    panels = {
        "search_ms": "matching, ms",
        "private_mb": "private memory, MB",
        "open_s": "opening, s",
        "store_bytes": "stored bytes an image",
    }
    for axes, (key, title) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        for light in sorted({row["light"] for row in rows}):
            line = [(row["images"], row[key]) for row in rows if row["light"] == light]
            axes.semilogx(
                *zip(*line, strict=True), marker="o", label="light" if light else "standard"
            )
        axes.set(title=title, xlabel="images", ylim=0)
    axes.legend()
    figure.savefig(file, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("real", "queries", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("sizes", type=int, nargs="*")
    parser.add_argument("--light", action="store_true")
    parser.add_argument("--plot", type=Path, help="Plot every size that was measured in FOLDER.")
    options = parser.parse_args()
    profile = light_profile() if options.light else load_profile("standard")
    breeder, asked = (
        Breeder(options.real, profile, 100 if options.light else 500),
        Breeder(options.queries, profile),
    )
    queries = [asked.trimmed(one) for one in asked.parents[::4]]
    for size in options.sizes:
        folder = options.folder / f"{'light' if options.light else 'standard'}-{size}"
        store, start = breeder.grow(folder, size), time.perf_counter()
        if is_due(store.catalogue):
            refit(store, 2)
        fitted = time.perf_counter() - start
        del store
        runs = []
        for _ in range(2):  # the first builds the cache
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                runs.append(pool.submit(measure, folder, queries).result())
        row = {
            "images": size,
            "light": options.light,
            **runs[1],
            "first_open_s": runs[0]["open_s"],
            "fit_s": fitted,
        }
        row |= {
            "store_bytes": _size(folder / "segments") / size,
            "cache_bytes": _size(folder / "cache") / size,
        }
        folder.with_suffix(".json").write_text(json.dumps(row))
        print({key: round(value, 1) for key, value in row.items()}, flush=True)
    if options.plot:
        rows = [json.loads(path.read_text()) for path in options.folder.glob("*.json")]
        plot(sorted(rows, key=lambda row: row["images"]), options.plot)


if __name__ == "__main__":
    main()

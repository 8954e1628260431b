"""Images a second under the `fast` profile, beside the peer; and on Ray, beside one process.

    python -m benchmarks.ingest SOURCE            beside the peer
    python -m benchmarks.ingest SOURCE PROFILE    `--ray local` beside one process

Times run from opening the index or loading the model to the end, the fit included.
"""

import sys
import tempfile
import time
from pathlib import Path

import leafindex
from benchmarks.common import report, some_images


def ours(source: Path, profile: str, ray: str | None = None) -> tuple[float, float]:
    """Milliseconds an image: in all, and up to the last description."""
    with tempfile.TemporaryDirectory() as scratch:
        start, ticks = time.perf_counter(), []
        with leafindex.open(scratch, create=True, profile=profile, ray=ray) as index:
            added = index.ingest(source, progress=lambda _: ticks.append(time.perf_counter())).added
        return 1000 * (time.perf_counter() - start) / added, 1000 * (ticks[-1] - start) / added


def beside_peer(source: Path) -> None:
    whole, describing = ours(source, "fast")

    from benchmarks.peer import DTYPES, Peer

    paths, peers = some_images(source, 400), {}
    for dtype in DTYPES:
        peer, start = Peer("small", dtype), time.perf_counter()
        peer.add(peer.embed_files(paths), [""] * len(paths))
        peers[f"DINOv2-small {dtype}"] = 1000 * (time.perf_counter() - start) / len(paths)
    report("ingest --profile fast, each image", whole, peers, f"{describing:.1f} ms before the fit")


def on_ray(source: Path, profile: str) -> None:
    embedded = ours(source, profile)[0]
    report(
        f"ingest --ray local, {profile}, each image",
        ours(source, profile, "local")[0],
        {"one process": embedded},
    )


if __name__ == "__main__":
    on_ray(Path(sys.argv[1]), sys.argv[2]) if sys.argv[2:] else beside_peer(Path(sys.argv[1]))

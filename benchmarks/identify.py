"""`identify` from file to answer, warm and cold, beside the peer; and the accuracy of each.

    python -m benchmarks.identify INDEX QUERIES [OTHER_INDEX...]

Other indexes hold the same images under other profiles, and are not served over HTTP.
The peer's gallery is the index's source images. Its vectors are cached beside the index.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, median

import httpx
import numpy as np
import torch
from PIL import Image

import leafindex
from benchmarks.common import interleaved, milliseconds, report
from benchmarks.peer import DTYPES, Peer
from leafindex.sources.collection import Collection
from tests.helpers import server_url

PEERS = [*(("small", dtype) for dtype in DTYPES), ("base", torch.float32)]


def peer_vectors(folder: Path, size: str) -> Path:
    cached = folder.with_name(f"{folder.name}.peer-{size}.npz")
    if not cached.exists():
        records = list(leafindex.open(folder).records())
        vectors = Peer(size, DTYPES[-1]).embed_files([Path(record.source) for record in records])
        np.savez(cached, vectors=vectors, labels=[record.label for record in records])
    return cached


def main(folder: Path, queries: Path, others: list[Path]) -> None:
    truth = {item.source: item.fields["label"] for item in Collection.of([queries]).items()}
    paths = np.random.default_rng(0).permutation(sorted(truth)).tolist()
    said, reached = {}, Counter()

    def asking(index: leafindex.Index) -> Callable[[str], str]:
        profile = index.info().profile

        def ask(path: str) -> str:
            answer = index.identify(path)
            reached[f"{profile}: {', '.join(answer.channels)}"] += 1
            return answer.predictions[0].label

        return ask

    def http(path: str) -> str:
        reply = client.post("/v1/identify", files={"image": Path(path).read_bytes()})
        return reply.json()["predictions"][0]["label"]

    ours_in_process = {one.name: asking(leafindex.open(one)) for one in (folder, *others)}
    ours, peers = ours_in_process | {"HTTP": http}, {}
    for size, dtype in PEERS:
        peer, saved = Peer(size, dtype), np.load(peer_vectors(folder, size))
        peer.add(saved["vectors"], saved["labels"])
        peers[f"DINOv2-{size} {dtype}"] = peer.identify

    def noted(name: str, work):
        return lambda path: said.setdefault(name, {}).update({path: work(path)})

    with server_url(folder) as url, httpx.Client(base_url=url, timeout=60) as client:
        times = interleaved(
            {name: noted(name, work) for name, work in (ours | peers).items()}, paths
        )
    for name in ours:
        spread = (
            ", ".join(f"p{rank} {np.percentile(times[name], rank):.0f} ms" for rank in (25, 75, 95))
            + f", mean {fmean(times[name]):.0f} ms"
        )
        report(
            f"identify, {name}, median",
            median(times[name]),
            {one: median(times[one]) for one in peers},
            spread,
        )
    print(
        "  top-1:",
        {
            name: round(fmean(one[path] == truth[path] for path in one), 3)
            for name, one in said.items()
        },
    )
    print("  channels used:", dict(reached))

    with tempfile.TemporaryDirectory() as scratch:
        photos = [str(Path(scratch, f"{at}.jpg")) for at in range(20)]
        for path, photo in zip(paths, photos, strict=False):
            image = Image.open(path)
            scale = (12e6 / (image.width * image.height)) ** 0.5
            image.resize([round(side * scale) for side in image.size]).save(photo, quality=92)
        name, first = next(iter(peers.items()))
        times = interleaved(ours_in_process | {name: first}, photos)
        for one in ours_in_process:
            report(
                f"identify, 12 megapixels, {one}", median(times[one]), {name: median(times[name])}
            )

    def cold(*command: str) -> list[float]:
        def run(path: str) -> None:
            subprocess.run([sys.executable, "-m", *command, path], check=True, capture_output=True)

        return milliseconds(run, paths[:21])

    script = median(cold("benchmarks.peer", str(peer_vectors(folder, "small"))))
    for one in (folder, *others):
        times = cold("leafindex", "identify", "--index", str(one))
        slowest = f"at most {max(times):.0f} ms"
        report(
            f"identify, cold, {one.name}", median(times), {"the peer as a script": script}, slowest
        )
    print(f"--help: {median(cold('leafindex', '--help')):.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(other) for other in sys.argv[3:]])

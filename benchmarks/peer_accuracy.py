"""The peers' accuracy on the images of leafindex indexes, in bfloat16.

python -m benchmarks.peer_accuracy INDEX INDEX_OF_QUERIES      identification
python -m benchmarks.peer_accuracy INDEX                       leave-one-out retrieval
"""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import leafindex
from benchmarks.identify import peer_vectors
from leafindex.evaluate.scores import bulls_eye, imageclef_score


def identification(size: str, gallery: Path, asked: Path) -> None:
    known, queries = (np.load(peer_vectors(folder, size)) for folder in (gallery, asked))
    records = list(leafindex.open(asked).records())
    peers = {
        "10 neighbours": KNeighborsClassifier(10),
        "linear probe": LogisticRegression(C=100, max_iter=300),
    }
    for name, peer in peers.items():
        right = (
            peer.fit(known["vectors"], known["labels"]).predict(queries["vectors"])
            == queries["labels"]
        )
        scores = {}
        for kind in sorted({record.kind for record in records}):
            rows = [at for at, record in enumerate(records) if record.kind == kind]
            scores[kind] = round(
                imageclef_score([records[at] for at in rows], right[rows].tolist()), 3
            )
        print(
            f"DINOv2-{size}, {name}: top-1 {right.mean():.3f}, S {fmean(scores.values()):.3f} {scores}",
            flush=True,
        )


def retrieval(size: str, folder: Path) -> None:
    saved = np.load(peer_vectors(folder, size))
    hits = (
        saved["labels"][np.argsort(-saved["vectors"] @ saved["vectors"].T)[:, 1:]]
        == saved["labels"][:, None]
    )
    eye = fmean(bulls_eye(row, row.sum()) for row in hits)
    print(f"DINOv2-{size}: top-1 {hits[:, 0].mean():.3f}, Bull's-eye {eye:.3f}", flush=True)


if __name__ == "__main__":
    for size in ("small", "base"):
        (identification if sys.argv[2:] else retrieval)(size, *map(Path, sys.argv[1:]))

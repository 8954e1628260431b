"""Is `confident` false for species that the index lacks?

    python -m benchmarks.open_set INDEX

Five times over, half the labels are removed, and 40% of the other labels' images; the index is
fitted again, and everything that was removed is identified.
"""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import scratch_copy, stored_queries
from leafindex.coordinator.identify import identify


def main(folder: Path) -> None:
    known, unknown = [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        with scratch_copy(folder) as index:
            labels = list(index.labels())
            kept = set(random.permutation(labels)[: len(labels) // 2])
            images = stored_queries(index)
            queries = []
            for label in labels:
                own = [
                    images[at]
                    for at in random.permutation(len(images))
                    if images[at][0].label == label
                ]
                queries += own[: round(0.4 * len(own))] if label in kept else own
            index.remove(*(record.id for record, _ in queries))
            index._writer.wrote(ingest=True)
            snapshot = index._snapshots.snapshot()
            for record, query in queries:
                answer = identify(snapshot, [query], snapshot.voters(), top=1)
                (known if record.label in kept else unknown).append(answer.confident)
    print(
        f"confident: {fmean(known):.1%} of {len(known)} known, {fmean(unknown):.1%} of {len(unknown)} unknown"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

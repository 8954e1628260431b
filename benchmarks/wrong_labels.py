"""Do answers survive wrong labels, and another order of arrival?

    python -m benchmarks.wrong_labels GALLERY QUERIES

The gallery's stored descriptors are written to a new index in a random order: once as they are, and
once with another label, drawn at random, on 10% of them. GALLERY's fit must be up to date.
"""

import sys
from statistics import fmean

import numpy as np

import leafindex
from benchmarks.common import stored_queries
from benchmarks.synthetic import rewritten
from leafindex.coordinator.identify import identify
from leafindex.coordinator.snapshot import Snapshot


def main(gallery: str, queries: str) -> None:
    index, random = leafindex.open(gallery), np.random.default_rng(0)
    asked = [one for one in stored_queries(leafindex.open(queries)) if one[0].label]
    labels = sorted(index.labels())

    def answers(snapshot: Snapshot, name: str) -> list[leafindex.Identification]:
        found = [identify(snapshot, [query], snapshot.voters(), top=5) for _, query in asked]
        pairs = zip(found, asked, strict=True)
        right = fmean(one.predictions[0].label == record.label for one, (record, _) in pairs)
        sure = fmean(one.confident for one in found)
        print(f"{name}: top-1 {right:.3f}, confident {sure:.3f}", flush=True)
        return found

    def sometimes_wrong(record: leafindex.Record) -> leafindex.Record:
        if not record.label or random.random() >= 0.1:
            return record
        label = str(random.choice([one for one in labels if one != record.label]))
        return record.model_copy(update={"label": label})

    before = answers(index._snapshots.snapshot(), "as it is")
    shuffled = random.permutation(index._snapshots.catalogue().live_ordinals())
    with rewritten(index, shuffled) as snapshot:
        same = sum(a == b for a, b in zip(before, answers(snapshot, "shuffled"), strict=True))
    print(f"  {same} of {len(asked)} answers are the same to the last digit", flush=True)
    with rewritten(index, shuffled, sometimes_wrong) as snapshot:
        answers(snapshot, "10% of labels wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])

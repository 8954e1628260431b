"""Do several images of one plant give a better answer than one?

python -m benchmarks.together INDEX INDEX_OF_QUERIES
"""

import sys
from collections import defaultdict
from statistics import fmean

import leafindex
from benchmarks.common import stored_queries
from leafindex.coordinator.identify import identify
from leafindex.evaluate.scores import calibration_error

_IMAGES = 3


def main(gallery: str, queries: str) -> None:
    snapshot, plants = leafindex.open(gallery)._snapshots.snapshot(), defaultdict(list)
    for record, query in stored_queries(leafindex.open(queries)):
        plants[record.plant, record.label].append(query)
    triples = [
        (label, queries[at : at + _IMAGES])
        for (_, label), queries in plants.items()
        for at in range(0, len(queries) - _IMAGES + 1, _IMAGES)
    ]
    singles = [(label, [query]) for label, queries in triples for query in queries]
    for name, cases in (("one by one", singles), (f"{_IMAGES} together", triples)):
        best = [
            identify(snapshot, queries, snapshot.voters(), top=1).predictions[0]
            for _, queries in cases
        ]
        right = [found.label == label for found, (label, _) in zip(best, cases, strict=True)]
        error = calibration_error([found.score for found in best], right)
        print(f"{name}: top-1 {fmean(right):.3f} of {len(cases)}, calibration error {error:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

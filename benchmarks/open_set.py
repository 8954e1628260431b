"""Is `confident` false for species that the index lacks?

    python -m benchmarks.open_set relatives GALLERY QUERIES
    python -m benchmarks.open_set few GALLERY QUERIES

`relatives` removes every second species of each genus that has four or more. `few` keeps 9, 12 or
15 species, in nine draws. An index is made of the rest, and all the queries are identified.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

import leafindex
from benchmarks.common import stored_queries
from benchmarks.synthetic import rewritten
from leafindex.coordinator.identify import identify

_LARGE_GENUS = 4


def relatives(labels: list[str]) -> Iterator[list[str]]:
    genera = defaultdict(list)
    for label in labels:
        genera[re.split("[ _]", label)[0]].append(label)
    yield [one for genus in genera.values() if len(genus) >= _LARGE_GENUS for one in genus[1::2]]


def few(labels: list[str]) -> Iterator[list[str]]:
    for seed, kept in enumerate([9, 12, 15] * 3):
        yield np.random.default_rng(seed).permutation(labels)[kept:].tolist()


def main(protocol: str, gallery: str, queries: str) -> None:
    asked, answers = stored_queries(leafindex.open(queries)), defaultdict(list)
    draws = {"relatives": relatives, "few": few}[protocol]
    index = leafindex.open(gallery)
    catalogue = index._snapshots.catalogue()
    for absent in draws(sorted(index.labels())):
        kept = catalogue.alive & ~catalogue.matching({"label": absent})
        with rewritten(index, np.flatnonzero(kept)) as snapshot:
            for record, query in asked:
                if record.label:
                    answer = identify(snapshot, [query], snapshot.voters(), top=1)
                    answers["absent" if record.label in absent else "known"].append(
                        (record, answer)
                    )
    for name, pairs in answers.items():
        sure = [one.predictions[0].label == record.label for record, one in pairs if one.confident]
        certain = fmean(one.calibrated and one.predictions[0].score >= 0.99 for _, one in pairs)
        print(
            f"{len(pairs)} {name}: {len(sure) / len(pairs):.1%} confident ({sum(sure)} of {len(sure)} "
            f"right), {certain:.1%} score 0.99, {fmean(one.calibrated for _, one in pairs):.0%} calibrated"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

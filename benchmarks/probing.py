"""What probing costs in accuracy, on scans.

    python -m benchmarks.probing INDEX INDEX_OF_QUERIES

First the default `local` channel, with its votes and with an exhaustive search for 600 neighbours; both
count the top 10 images. Then the share of true neighbours that `inria-run1` finds.
"""

import sys
import tempfile
from dataclasses import replace
from statistics import fmean

import numpy as np

import leafindex
from benchmarks.common import stored_queries
from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.identify import identify
from leafindex.describe.local.channel import Local
from leafindex.evaluate.scores import imageclef_score
from leafindex.match.local.neighbours import NeighbourSearch
from leafindex.match.stored import by_space

SCANS = {"kind": "scan"}


def main(gallery: str, asked: str) -> None:
    index = leafindex.open(gallery)
    queries = [one for one in stored_queries(leafindex.open(asked)) if one[0].kind == "scan"]
    snapshot = index._snapshots.snapshot()
    allowed, spaces = snapshot.voters(SCANS), snapshot.profile.local.spaces()
    rows = by_space(
        dict(index.cross_validation().descriptors(np.flatnonzero(allowed), spaces)), spaces
    )["local"]
    counting = snapshot.profile.model_copy(update={"vote": "count", "voters": 10})
    searches = {
        "default": snapshot.retriever.local,
        "exhaustive": NeighbourSearch(rows, Local(matching="exhaustive")),
    }
    for name, local in searches.items():
        variant = replace(
            snapshot,
            retriever=replace(snapshot.retriever, profile=counting, local=local),
            fit=Fit(),
        )
        answers = [
            identify(variant, [query], allowed, top=1, channels=["local"]) for _, query in queries
        ]
        right = [
            one.predictions[0].label == record.label
            for one, (record, _) in zip(answers, queries, strict=True)
        ]
        score = imageclef_score([record for record, _ in queries], right)
        print(f"{name}: S {score:.3f}, top-1 {fmean(right):.3f} of {len(right)}", flush=True)

    with (
        tempfile.TemporaryDirectory() as scratch,
        leafindex.open(scratch, create=True, profile="inria-run1") as paper,
    ):
        paper.ingest(*(record.source for record in index.records(SCANS)))
        snapshot, found = paper._snapshots.snapshot(), []
        for record, _ in queries[::20]:
            features = paper._queries.image(snapshot, record.source, None).descriptors(
                snapshot.profile.channels
            )["local"][::5]
            probed, exact = (
                snapshot.retriever.local.neighbours(
                    features, snapshot.catalogue.alive, exhaustive=mode
                )
                for mode in (False, True)
            )
            found += [
                np.isin(truth, rows).mean()
                for (rows, _), (truth, _) in zip(probed, exact, strict=True)
            ]
        target = snapshot.profile.local.recall
        print(f"inria-run1: recall {fmean(found):.3f} of {target} over {len(found)} features")


if __name__ == "__main__":
    main(*sys.argv[1:])

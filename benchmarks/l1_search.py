"""The 10 nearest of 100,000 SDePR vectors by L1, beside FAISS.

    python -m benchmarks.l1_search INDEX INDEX_OF_QUERIES

The vectors are perturbed copies of INDEX's, and no label teaches the metric.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

import faiss
import numpy as np

import leafindex
from benchmarks.common import interleaved, report
from benchmarks.synthetic import Breeder
from leafindex.describe.profile import Profile
from leafindex.fit.refit import refit
from leafindex.match.vectors.distances import smallest

_VECTORS, _KEY = 100_000, "sdepr/pool4"


def main(real: Path, asked: Path) -> None:
    channel = {"use": "sdepr", "poolings": ["difference"]}
    profile = Profile.model_validate({"name": "l1", "learn": False, "channels": [channel]})
    breeder = Breeder(real, profile)
    having = [at for at, parent in enumerate(breeder.parents) if _KEY in parent]
    breeder.parents, breeder.labels = [breeder.parents[at] for at in having], breeder.labels[having]
    queries = [one[_KEY] for one in Breeder(asked, profile).parents if _KEY in one][::10]
    with tempfile.TemporaryDirectory() as scratch:
        refit(breeder.grow(Path(scratch), _VECTORS), 2)
        index = leafindex.open(scratch)
        snapshot = index._snapshots.snapshot()
        flat = faiss.IndexFlat(profile.spaces[0].dimension, faiss.METRIC_L1)
        vectors = np.array(
            [one[_KEY] for _, one in index.cross_validation().descriptors(range(_VECTORS))],
            np.float32,
        )
        flat.add(vectors)
        axes = faiss.PCAMatrix(flat.d, 64)
        axes.train(np.sqrt(vectors[::50]))
        reduced = np.concatenate([axes.apply(np.sqrt(part)) for part in np.split(vectors, 20)])
        del vectors
        shortlists = {
            name: faiss.index_factory(64, name) for name in ("SQ8", "IVF256,SQ8", "PQ32x4fs")
        }
        for shortlist in shortlists.values():
            shortlist.train(reduced)
            shortlist.add(reduced)
        shortlists["IVF256,SQ8"].nprobe = 8

        def ours(query):
            evidence = snapshot.retriever.gather({_KEY: query}, snapshot.catalogue.alive)
            return evidence.ordinals[smallest(evidence.distances[0], evidence.ordinals, 10)]

        def refined(shortlist, count):
            def work(query):
                query = query[None].astype(np.float32)
                rows = shortlist.search(axes.apply(np.sqrt(query)), count)[1][0]
                distances = faiss.pairwise_distances(
                    query, flat.reconstruct_batch(rows), faiss.METRIC_L1
                )
                return rows[distances[0].argsort()[:10]]

            return work

        methods = {
            "ours": ours,
            "flat L1": lambda query: flat.search(query[None].astype(np.float32), 10)[1][0],
        }
        methods |= {
            f"PCA64,{name}, refining {count}": refined(one, count)
            for name, one in shortlists.items()
            for count in (100, 400)
        }
        found = {
            name: [set(work(query).tolist()) for query in queries] for name, work in methods.items()
        }
        times = interleaved(methods, queries)
    recalls = {
        name: fmean(len(a & b) / 10 for a, b in zip(sets, found["flat L1"], strict=True))
        for name, sets in found.items()
    }
    names = {name: f"{name} (recall {recall:.3f})" for name, recall in recalls.items()}
    report(
        f"L1 top-10, {names['ours']}",
        median(times.pop("ours")),
        {names[name]: median(one) for name, one in times.items()},
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

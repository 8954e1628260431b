"""One query's local features against 2 million codes, verification included, beside FAISS and OpenCV.

    python -m benchmarks.local_matching INDEX INDEX_OF_QUERIES

The gallery is INDEX's scans, filled up with other images' codes that are too scrambled to match.
Accuracy is top-1 by a vote of the 10 images with the most inliers.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, median

import cv2
import faiss
import numpy as np

import leafindex
from benchmarks.common import interleaved, report, stored_queries
from benchmarks.synthetic import Breeder
from cluster.services import redis_server
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.search import search
from leafindex.describe.profile import Profile
from leafindex.match.local.verify import PlacedCodes

_IMAGES, _QUERIES, _VERIFIED = 4100, 140, 40


class Padded(Breeder):
    """Real scans first. Later images mix many photographs' features, so none of them is a leaf."""

    def child(self, number):
        if number < len(self.scans):
            return {"local": self.scans[number]}
        features = self.clutter[self._random.integers(len(self.clutter), size=500)]
        features["code"] ^= self._flips[number * 100 :][:500]
        return {"local": features}


class FaissMatcher:
    def __init__(self, index, images, neighbours):
        self._index, self._images, self._neighbours = index, images, neighbours
        self._owners = np.repeat(np.arange(len(images)), [len(image) for image in images])
        self._points = np.concatenate(images)["point"].astype(np.float32)

    def top(self, features):
        _, found = self._index.search(_bytes(features), self._neighbours)
        mine, theirs = np.nonzero(found >= 0)[0], found[found >= 0]
        _, first = np.unique(self._owners[theirs] * len(features) + mine, return_index=True)
        mine, theirs = mine[first], theirs[first]
        best, tolerance = (
            np.argsort(-np.bincount(self._owners[theirs]))[:_VERIFIED],
            PlacedCodes.of(features).tolerance,
        )
        inliers = []
        for image in best:
            pairs = slice(*self._owners[theirs].searchsorted([image, image + 1]))
            there, here = (
                self._points[theirs[pairs]],
                features["point"][mine[pairs]].astype(np.float32),
            )
            mask = (
                cv2.estimateAffinePartial2D(
                    there, here, ransacReprojThreshold=tolerance, maxIters=128, refineIters=0
                )[1]
                if len(here) > 2
                else None
            )
            inliers.append(0 if mask is None else int(mask.sum()))
        return best[np.argsort(np.negative(inliers), kind="stable")[:10]].tolist()


def _bytes(features):
    return np.ascontiguousarray(features["code"]).view(np.uint8)


def faiss_matchers(images):
    codes = _bytes(np.concatenate(images))
    flat, hashed = faiss.IndexBinaryFlat(256), faiss.IndexBinaryMultiHash(256, 8, 20)
    inverted = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(256), 256, 2048)
    inverted.cp.niter = 5
    inverted.train(codes[::20])
    for index in (flat, hashed, inverted):
        index.add(codes)

    def probing(probes, neighbours):
        matcher = FaissMatcher(inverted, images, neighbours)
        return lambda features: (setattr(inverted, "nprobe", probes), matcher.top(features))[1]

    return {
        "flat": FaissMatcher(flat, images, 200).top,
        "multi-hash": FaissMatcher(hashed, images, 200).top,
        **{
            f"IVF, {probes} lists, k {k}": probing(probes, k)
            for probes, k in ((1, 100), (4, 200), (16, 200), (16, 600))
        },
    }


def main(real: Path, asked: Path) -> None:
    profile = Profile.model_validate(
        {"name": "local", "learn": False, "channels": [{"use": "local"}]}
    )
    gallery, queries = (
        [
            (record, query.descriptors([profile.local]).get("local"))
            for record, query in stored_queries(leafindex.open(one))
        ]
        for one in (real, asked)
    )
    scans = [(record.label, features) for record, features in gallery if record.kind == "scan"]
    queries = [(record.label, features) for record, features in queries if record.kind == "scan"][
        ::3
    ][:_QUERIES]
    breeder = Padded(real, profile)
    breeder.scans = [features for _, features in scans]
    breeder.clutter = np.concatenate(
        [features for record, features in gallery if record.kind == "photograph"]
    )
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as (url, _):
        breeder.grow(folder := Path(scratch, "index"), _IMAGES)
        with leafindex.open(folder) as memory, leafindex.open(folder, redis=url) as remote:
            images = [
                query.descriptors([profile.local])["local"] for _, query in stored_queries(memory)
            ]

            def ours(index):
                def top(features):
                    snapshot = index._snapshots.snapshot()
                    found = search(
                        snapshot,
                        QueryImage.stored("", {"local": features}),
                        snapshot.catalogue.alive,
                        top=10,
                    )
                    return [int(match.id, 16) for match in found.matches]

                return top

            methods, right = (
                {"memory": ours(memory), "Redis": ours(remote), **faiss_matchers(images)},
                {},
            )

            def scored(name):
                def work(at):
                    votes = Counter(
                        scans[image][0]
                        for image in methods[name](queries[at][1])
                        if image < len(scans)
                    )
                    right[name, at] = bool(votes) and votes.most_common(1)[0][0] == queries[at][0]

                return work

            times = interleaved({name: scored(name) for name in methods}, range(len(queries)))
    names = {
        name: f"{name} (top-1 {fmean(right[name, at] for at in range(len(queries))):.3f})"
        for name in methods
    }
    print(f"{sum(map(len, images))} codes")
    for place in ("memory", "Redis"):
        report(
            f"local matching, {names[place]}",
            median(times[place]),
            {names[name]: median(times[name]) for name in list(methods)[2:]},
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

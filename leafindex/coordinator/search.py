"""Which images are like this one? Every channel takes part."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import Match, SearchResult
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.retriever import SHORTLIST
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors
from leafindex.describe.local.channel import LOCAL
from leafindex.match.local.verify import inlier_distance

_DUPLICATE_SHARE = 0.4  # of the query's features; leaves of one plant seldom share half of that
_DUPLICATE_LEAST = 40


def search(
    snapshot: Snapshot,
    image: QueryImage,
    allowed: NDArray[np.bool_],
    *,
    top: int,
    channels: Sequence[str] | None = None,
) -> SearchResult:
    descriptors = image.descriptors(snapshot.profile.select(channels))
    evidence = snapshot.retriever.gather(descriptors, allowed, max(SHORTLIST, top))
    order, scores = ranked(snapshot, evidence)
    order = order[:top]
    rows = snapshot.catalogue.table(evidence.ordinals[order]).select(
        ["id", "label", "source", "external_id"]
    )
    duplicate = same_leaf(descriptors, evidence)
    matches = [
        Match(**row, score=scores[position], duplicate=duplicate[position])
        for row, position in zip(rows.to_pylist(), order, strict=True)
    ]
    return SearchResult(
        query=image.name,
        matches=matches,
        channels=evidence.channels,
        missing=list(evidence.missing),
    )


def ranked(snapshot: Snapshot, evidence: Evidence) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Candidates' positions, best first, and each candidate's score between 0 and 1."""
    if not len(evidence.ordinals):
        return np.empty(0, np.int64), np.empty(0)
    model = snapshot.fit.fusion_model(evidence, snapshot.profile)
    scores = 1 / (1 - model.scores(evidence) / (model.weights_of(evidence).sum() + 1e-12))
    return np.argsort(-scores, kind="stable"), scores


def same_leaf(descriptors: Descriptors, evidence: Evidence) -> NDArray[np.bool_]:
    """By candidate: more local features agree than two leaves ever share."""
    keys = [space.key for space in evidence.spaces]
    if LOCAL not in keys:
        return np.zeros(len(evidence.ordinals), bool)
    needed = max(_DUPLICATE_LEAST, _DUPLICATE_SHARE * len(descriptors[LOCAL]))
    return np.asarray(evidence.distances[keys.index(LOCAL)] <= inlier_distance(np.array(needed)))

"""Which images are like this one? Every channel takes part."""

from collections.abc import Container, Sequence

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import Match, SearchResult
from leafindex.coordinator.copies import candidates, scored
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.retriever import SHORTLIST
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors
from leafindex.errors import LeafIndexError

_COMPARED = 10  # further down, only a signature marks a match as a possible copy
_STORE_SECONDS = 3  # a search must outlive a store that hangs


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
    missing = list(evidence.missing)
    copies: Container[int] = ()
    if image.thumbnail:
        descriptors = {} if missing else descriptors  # a late shard is not waited for twice
        try:
            copies = _copies_among(
                snapshot, image.thumbnail(), descriptors, evidence.ordinals[order]
            )
        except LeafIndexError, OSError:  # the matches themselves need no store
            missing = missing or ["thumbnails"]
    matches = [
        Match(**row, score=scores[position], duplicate=evidence.ordinals[position] in copies)
        for row, position in zip(rows.to_pylist(), order, strict=True)
    ]
    return SearchResult(
        query=image.name,
        matches=matches,
        channels=evidence.channels,
        missing=missing,
    )


def ranked(snapshot: Snapshot, evidence: Evidence) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Candidates' positions, best first, and each candidate's score between 0 and 1."""
    if not len(evidence.ordinals):
        return np.empty(0, np.int64), np.empty(0)
    model = snapshot.fit.fusion_model(evidence, snapshot.profile)
    scores = 1 / (1 - model.scores(evidence) / (model.weights_of(evidence).sum() + 1e-12))
    return np.argsort(-scores, kind="stable"), scores


def _copies_among(
    snapshot: Snapshot, thumbnail: bytes, descriptors: Descriptors, found: NDArray[np.int64]
) -> Container[int]:
    allowed = np.zeros(len(snapshot.catalogue.alive), bool)
    allowed[found] = True
    closest = found[:_COMPARED].tolist()
    asked = candidates(snapshot, thumbnail, descriptors, allowed, closest)
    return scored(snapshot, [asked], _STORE_SECONDS)[0]

"""Which plant is this? Cheap evidence first; dearer channels only for close calls."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import Identification, Prediction, Taxon
from leafindex.coordinator.calibration import LabelScores, Signals, sigmoid
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.fusion import FusionModel
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.retriever import Retrieval
from leafindex.coordinator.snapshot import Snapshot
from leafindex.coordinator.vote import combine
from leafindex.describe.channel import Channel

_SURE_TAXON = 0.85
_EXAMPLES = 4
_RANKS: tuple[Literal["genus", "family"], ...] = ("genus", "family")


@dataclass(frozen=True)
class StageResult:
    """One image's evidence, and what was made of it."""

    evidence: Evidence
    model: FusionModel
    scores: LabelScores


def identify(
    snapshot: Snapshot,
    images: Sequence[QueryImage],
    allowed: NDArray[np.bool_],
    *,
    top: int,
    channels: Sequence[str] | None = None,
) -> Identification:
    """One answer for images of one plant. `allowed` must hold only labelled images.

    Naming channels, or passing several images, turns the early stop off.
    """
    profile = snapshot.profile
    staged = channels is None and len(images) == 1
    stages = profile.stages() if staged else [profile.select(channels)]
    results = [one for image in images if (one := run_stages(snapshot, image, allowed, stages))]
    query = images[0].name if len(images) == 1 else [image.name for image in images]
    if not results:
        return Identification(
            query=query, predictions=[], confident=False, calibrated=False, channels=[]
        )
    scores = joint_scores(results)
    took_part = {name for result in results for name in result.evidence.channels}
    return Identification(
        query=query,
        predictions=_predictions(snapshot, scores, top),
        confident=scores.confident,
        calibrated=scores.known is not None,
        taxon=None if scores.confident else _sure_taxon(snapshot, results[0].model, scores),
        channels=[name for name in profile.channel_names if name in took_part],
        missing=sorted({part for result in results for part in result.evidence.missing}),
    )


def run_stages(
    snapshot: Snapshot,
    image: QueryImage,
    allowed: NDArray[np.bool_],
    stages: Sequence[Sequence[Channel]],
) -> StageResult | None:
    result: StageResult | None = None
    used: set[str] = set()
    if snapshot.fit.doubted:
        allowed = allowed & snapshot.undoubted
    retrieval = Retrieval(snapshot.retriever, allowed, labels_of=snapshot.candidates)
    for stage in stages:
        descriptors = image.descriptors(stage)
        if descriptors.keys() == used:
            continue
        used = set(descriptors)
        asked = [space for channel in stage for space in channel.spaces()]
        evidence = retrieval.gather(descriptors, asked)
        if not len(evidence.ordinals):
            continue
        model = snapshot.fit.fusion_model(evidence, snapshot.profile)
        candidates = snapshot.candidates(evidence.ordinals)
        scores = model.label_scores(evidence, candidates, snapshot.profile, snapshot.label_count)
        result = StageResult(evidence, model, scores)
        if model.stops(scores):
            break
    return result


def joint_scores(results: Sequence[StageResult]) -> LabelScores:
    scored = [result.scores for result in results]
    if len(scored) == 1:
        return scored[0]
    places = np.concatenate([np.arange(len(scores.ranking)) for scores in scored])
    joint = LabelScores(
        combine([scores.vote for scores in scored]),
        Signals(*np.mean([scores.signals for scores in scored], axis=0).tolist()),
        np.concatenate([scores.ranking for scores in scored])[places.argsort(kind="stable")],
    )
    odds = [(one.known, one.familiar_from, one.prior) for one in scored if one.known is not None]
    if not odds:
        return joint
    known, familiar_from, prior = np.mean(odds, axis=0).tolist()
    return replace(joint, known=known, familiar_from=familiar_from, prior=prior)


def _predictions(snapshot: Snapshot, scores: LabelScores, top: int) -> list[Prediction]:
    catalogue = snapshot.catalogue
    labels, names = catalogue.codes("label", scores.ranking), catalogue.values("label")
    predictions = []
    for label, probability in zip(scores.vote.labels[:top], scores.probabilities, strict=False):
        best = list(dict.fromkeys(scores.ranking[labels == label].tolist()))[:_EXAMPLES]
        examples = [catalogue.id_of(ordinal) for ordinal in best]
        predictions.append(
            Prediction(label=str(names[label]), score=probability, examples=examples)
        )
    return predictions


def _sure_taxon(snapshot: Snapshot, model: FusionModel, scores: LabelScores) -> Taxon | None:
    catalogue = snapshot.catalogue
    for rank in _RANKS:
        if odds := getattr(model, rank):
            taxon, share = scores.vote.grouped(
                catalogue.taxa(rank, scores.ranking)[scores.vote.labels]
            )
            probability = sigmoid(odds.log_odds(scores.signals, share))
            if taxon and probability >= _SURE_TAXON:
                return Taxon(rank=rank, name=str(catalogue.values(rank)[taxon]), score=probability)
    return None

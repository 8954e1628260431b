"""Which plant is this? Cheap evidence first; dearer channels only for close calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import Identification, Prediction, Taxon
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.judge import Judge, Verdict, sigmoid
from leafindex.coordinator.subject import Subject
from leafindex.coordinator.vote import combine
from leafindex.describe.channel import Channel

_CONFIDENT_SHARE = 0.8
_SURE_TAXON = 0.85
_EXAMPLES = 4
_RANKS: tuple[Literal["genus", "family"], ...] = ("genus", "family")


@dataclass(frozen=True)
class Hearing:
    """One image's evidence, and what was made of it."""

    evidence: Evidence
    judge: Judge
    verdict: Verdict


def identify(
    snapshot: Snapshot,
    subjects: Sequence[Subject],
    allowed: NDArray[np.bool_],
    *,
    top: int,
    channels: Sequence[str] | None = None,
) -> Identification:
    """One answer for images of one plant. `allowed` must hold only labelled images.

    Naming channels, or passing several images, turns the early stop off.
    """
    profile = snapshot.profile
    staged = channels is None and len(subjects) == 1
    stages = profile.stages() if staged else [profile.select(channels)]
    hearings = [one for subject in subjects if (one := hear(snapshot, subject, allowed, stages))]
    query = subjects[0].name if len(subjects) == 1 else [subject.name for subject in subjects]
    if not hearings:
        return Identification(query=query, predictions=[], confident=False, channels=[])
    verdict = joint_verdict(hearings)
    confident = verdict.familiar and bool(verdict.tally.shares[0] >= _CONFIDENT_SHARE)
    took_part = {name for hearing in hearings for name in hearing.evidence.channels}
    return Identification(
        query=query,
        predictions=_predictions(snapshot, verdict, top),
        confident=confident,
        taxon=None if confident else _sure_taxon(snapshot, hearings[0].judge, verdict),
        channels=[name for name in profile.channel_names if name in took_part],
        missing=sorted({part for hearing in hearings for part in hearing.evidence.missing}),
    )


def hear(
    snapshot: Snapshot,
    subject: Subject,
    allowed: NDArray[np.bool_],
    stages: Sequence[Sequence[Channel]],
) -> Hearing | None:
    hearing: Hearing | None = None
    heard: set[str] = set()
    for stage in stages:
        descriptors = subject.descriptors(stage)
        if descriptors.keys() == heard:
            continue
        heard = set(descriptors)
        asked = [space for channel in stage for space in channel.spaces()]
        earlier = hearing.evidence if hearing else None
        evidence = snapshot.gallery.gather(descriptors, allowed, asked=asked, earlier=earlier)
        if not len(evidence.ordinals):
            continue
        judge = snapshot.fit.judge(evidence, snapshot.profile)
        ballot = snapshot.ballot(evidence.ordinals)
        hearing = Hearing(evidence, judge, judge.verdict(evidence, ballot, snapshot.profile))
        if judge.stop_at and hearing.verdict.probabilities[0] >= judge.stop_at:
            break
    return hearing


def joint_verdict(hearings: Sequence[Hearing]) -> Verdict:
    verdicts = [hearing.verdict for hearing in hearings]
    if len(verdicts) == 1:
        return verdicts[0]
    known = [verdict.known for verdict in verdicts if verdict.known is not None]
    places = np.concatenate([np.arange(len(verdict.ranking)) for verdict in verdicts])
    return Verdict(
        combine([verdict.tally for verdict in verdicts]),
        float(np.mean([verdict.strangeness for verdict in verdicts])),
        float(np.mean(known)) if known else None,
        np.concatenate([verdict.ranking for verdict in verdicts])[places.argsort(kind="stable")],
    )


def _predictions(snapshot: Snapshot, verdict: Verdict, top: int) -> list[Prediction]:
    catalogue = snapshot.catalogue
    labels, names = catalogue.codes("label", verdict.ranking), catalogue.values("label")
    predictions = []
    for label, probability in zip(verdict.tally.labels[:top], verdict.probabilities, strict=False):
        best = list(dict.fromkeys(verdict.ranking[labels == label].tolist()))[:_EXAMPLES]
        examples = [catalogue.id_of(ordinal) for ordinal in best]
        predictions.append(
            Prediction(label=str(names[label]), score=probability, examples=examples)
        )
    return predictions


def _sure_taxon(snapshot: Snapshot, judge: Judge, verdict: Verdict) -> Taxon | None:
    catalogue = snapshot.catalogue
    for rank in _RANKS:
        if odds := getattr(judge, rank):
            taxon, share = verdict.tally.grouped(
                catalogue.taxa(rank, verdict.ranking)[verdict.tally.labels]
            )
            probability = sigmoid(odds.log_odds(verdict.strangeness, share))
            if taxon and probability >= _SURE_TAXON:
                return Taxon(rank=rank, name=str(catalogue.values(rank)[taxon]), score=probability)
    return None

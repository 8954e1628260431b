"""Is this what the packet says?"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import LabelCheck, Opinion
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.identify import hear, joint_verdict
from leafindex.coordinator.subject import Subject

_AGREES = 0.5
_DISAGREES = 0.1
_RIVAL = 0.4


def check_label(
    snapshot: Snapshot, subjects: Sequence[Subject], claimed: str, allowed: NDArray[np.bool_]
) -> LabelCheck:
    """Weigh a claimed label against the allowed labelled images, using every channel."""
    catalogue = snapshot.catalogue
    stages = [snapshot.profile.channels]
    hearings = [one for subject in subjects if (one := hear(snapshot, subject, allowed, stages))]
    scores: dict[str, float] = {}
    if hearings:
        verdict, names = joint_verdict(hearings), catalogue.values("label")
        labels = [str(names[code]) for code in verdict.tally.labels]
        scores = dict(zip(labels, verdict.probabilities.tolist(), strict=True))
    # Looking through every image for the label is the exception: mostly it has just had votes.
    referenced = claimed in scores or (allowed & catalogue.matching({"label": claimed})).any()
    score = scores.pop(claimed, 0.0)
    alternative, rival = next(iter(scores.items()), (None, 0.0))
    opinion: Opinion = "unsure"
    if not referenced:
        opinion = "no reference"
    elif score >= _AGREES:
        opinion = "agrees"
    elif score < _DISAGREES and rival >= _RIVAL:
        opinion = "disagrees"
    return LabelCheck(
        subject=subjects[0].name,
        label=claimed,
        verdict=opinion,
        score=score,
        alternative=alternative,
        alternative_score=rival,
    )

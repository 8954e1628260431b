"""Weigh one query's evidence into label probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.vote import CandidateLabels, VoteShares, count_vote, weighted_vote
from leafindex.describe.channel import Space
from leafindex.describe.profile import Profile

NEIGHBOURS = 10
_PEERS = 12
UNTAUGHT_SHARPNESS = 16.0
_AMPLE_IMAGES = 32
_PRIOR_ODDS_KNOWN = 19  # most queries are of plants that the index has


class Odds(BaseModel):
    """A logistic model over how strange a query is and how clearly one name won its vote."""

    model_config = ConfigDict(frozen=True)

    bias: float
    strangeness: float
    share: float

    def log_odds(self, strangeness: float, share: float) -> float:
        return self.bias + self.strangeness * strangeness + self.share * logit(share)


@dataclass(frozen=True)
class LabelScores:
    vote: VoteShares
    strangeness: float
    """Distance to the winning label's best image, over what is usual for a plant that is known."""
    known: float | None
    """Log odds, from even, that the index has this plant; None without a calibration."""
    ranking: NDArray[np.int64]
    """Ordinals of the candidates, best first."""

    @property
    def familiar(self) -> bool:
        return self.known is not None and self.known > 0

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """By `vote.labels`. What they lack of 1 is the chance that the plant is none of them."""
        if self.known is None:
            return self.vote.shares
        return self.vote.shares * sigmoid(self.known + np.log(_PRIOR_ODDS_KNOWN))


class FusionModel(BaseModel):
    """What a collection has taught about one set of spaces."""

    model_config = ConfigDict(frozen=True)

    weights: dict[str, float]
    """Log votes lost for each unit of relative distance, by space key."""
    handicaps: tuple[float, float] = (0, 0)
    """Log votes lost for each unit of `advantages`."""
    usual: dict[str, float] = {}
    """By space key, the median distance from a new plant to its own label's best image."""
    known: Odds | None = None
    genus: Odds | None = None
    family: Odds | None = None
    stop_at: float | None = None
    """The probability from which dearer channels were seen to change nothing."""

    @classmethod
    def untaught(cls, spaces: Sequence[Space], *, equal: bool = False) -> Self:
        weights = {space.key: 1.0 if equal else space.weight for space in spaces}
        total = sum(weights.values())
        return cls(weights={key: UNTAUGHT_SHARPNESS * one / total for key, one in weights.items()})

    def narrowed(self, keys: Sequence[str]) -> Self:
        """For some of its spaces, as sharp as it was for all."""
        weights = {key: self.weights[key] + 1e-3 for key in keys}
        scale = sum(self.weights.values()) / sum(weights.values())
        scaled = {key: weight * scale for key, weight in weights.items()}
        return self.model_copy(update={"weights": scaled, "stop_at": None})

    def weights_of(self, evidence: Evidence) -> NDArray[np.float64]:
        return np.array([self.weights[space.key] for space in evidence.spaces])

    def scores(self, evidence: Evidence) -> NDArray[np.float64]:
        """By candidate; higher is closer."""
        return np.asarray(-(self.weights_of(evidence) @ relative_distances(evidence.distances)))

    def label_scores(
        self,
        evidence: Evidence,
        candidates: CandidateLabels,
        profile: Profile,
    ) -> LabelScores:
        """There must be a candidate."""
        scores = self.scores(evidence) - np.array(self.handicaps) @ advantages(evidence, candidates)
        labels = candidates.labels
        if profile.vote == "count":
            vote = count_vote(scores, labels, profile.voters)
        else:
            vote = weighted_vote(scores, candidates, profile.voters)
        order = np.argsort(-scores, kind="stable")
        strangeness = 1.0
        if self.usual:
            best = evidence.distances[:, order[labels[order] == vote.labels[0]][0]]
            ratios = best / [self.usual[space.key] for space in evidence.spaces]
            weights = (self.weights_of(evidence) + 1e-6) * ~np.isnan(ratios)
            strangeness = float(np.average(np.nan_to_num(ratios), weights=weights))
        known = self.known.log_odds(strangeness, vote.shares[0]) if self.known else None
        return LabelScores(vote, strangeness, known, evidence.ordinals[order])


def advantages(evidence: Evidence, candidates: CandidateLabels) -> NDArray[np.float64]:
    """(2, candidates): what makes an image close to a query whatever its label.

    One is being taken in the same way. The other is having many images under its label, since the
    best of many is closer than the best of few.
    """
    return np.stack([evidence.alike, np.log(np.minimum(candidates.label_sizes, _AMPLE_IMAGES))])


def logit(probability: float) -> float:
    clipped = min(max(probability, 1e-3), 1 - 1e-3)
    return float(np.log(clipped / (1 - clipped)))


def sigmoid(log_odds: float) -> float:
    return float(0.5 + 0.5 * np.tanh(log_odds / 2))


def relative_distances(distances: NDArray[np.float32]) -> NDArray[np.float64]:
    """Divide each space (row) by the query's mean distance to its 10 nearest there; fill the gaps.

    A candidate that lacks a space gets the mean of the candidates that have it and that rank next
    to it in the other spaces. So lacking a space neither helps nor hurts.
    """
    nearest = np.sort(distances, axis=1)[:, :NEIGHBOURS].astype(np.float64)
    relative = (distances + 1e-6) / (np.nanmean(nearest, axis=1, keepdims=True) + 1e-6)
    gaps = np.isnan(relative)
    if not gaps.any():
        return np.asarray(relative)
    complete = ~gaps.any(axis=1)
    overall = relative[complete].mean(axis=0) if complete.any() else np.nanmean(relative, axis=0)
    order = overall.argsort(kind="stable")
    for row, gap in zip(relative, gaps, strict=True):
        if gap.any():
            having = order[~gap[order]]
            peers = min(_PEERS, len(having))
            first = (overall[having].searchsorted(overall[gap]) - peers // 2).clip(
                0, len(having) - peers
            )
            sums = np.concatenate([[0], row[having].cumsum()])
            row[gap] = (sums[first + peers] - sums[first]) / peers
    return np.asarray(relative)

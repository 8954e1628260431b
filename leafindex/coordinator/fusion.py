"""Weigh one query's evidence into label probabilities."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from leafindex.coordinator.calibration import LabelScores, Odds, Signals, prior_log_odds
from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.vote import (
    CandidateLabels,
    VoteShares,
    count_vote,
    softmax_shares,
    weighted_vote,
)
from leafindex.describe.channel import Space
from leafindex.describe.profile import Profile

NEIGHBOURS = 10
_PEERS = 12
UNTAUGHT_SHARPNESS = 16.0
_AMPLE_IMAGES = 32


class FusionModel(BaseModel):
    """What a collection has taught about one set of spaces."""

    model_config = ConfigDict(frozen=True)

    weights: dict[str, float]
    """Log votes lost for each unit of relative distance, by space key."""
    handicaps: tuple[float, float] = (0, 0)
    """Log votes lost for each unit of `advantages`."""
    vote_weight: float = 1
    ridge: dict[str, tuple[float, float]] = {}
    """A label's log share is its `label_terms` times `vote_weight` and, by space key, these."""
    usual: dict[str, float] = {}
    """By space key, the median distance from a new plant to its own label's best image."""
    known: Odds | None = None
    familiar_from: float = 0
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

    def stops(self, scores: LabelScores) -> bool:
        return self.stop_at is not None and bool(scores.probabilities[0] >= self.stop_at)

    def weights_of(self, evidence: Evidence) -> NDArray[np.float64]:
        return np.array([self.weights[space.key] for space in evidence.spaces])

    def scores(self, evidence: Evidence) -> NDArray[np.float64]:
        """By candidate; higher is closer."""
        return np.asarray(-(self.weights_of(evidence) @ relative_distances(evidence.distances)))

    def label_scores(
        self, evidence: Evidence, candidates: CandidateLabels, profile: Profile, labels: int
    ) -> LabelScores:
        """For an index of this many labels. There must be a candidate."""
        closeness = self.scores(evidence)
        vote = self.vote(evidence, candidates, closeness, profile)
        return self.calibrated(self.decide(evidence, candidates, closeness, vote), labels)

    def vote(
        self,
        evidence: Evidence,
        candidates: CandidateLabels,
        closeness: NDArray[np.float64],
        profile: Profile,
    ) -> VoteShares:
        scores = closeness - np.array(self.handicaps) @ advantages(evidence, candidates)
        if profile.vote == "count":
            return count_vote(scores, candidates.labels, profile.voters)
        return weighted_vote(scores, candidates, profile.voters)

    def decide(
        self,
        evidence: Evidence,
        candidates: CandidateLabels,
        closeness: NDArray[np.float64],
        vote: VoteShares,
    ) -> LabelScores:
        """Adds the ridge scores to the vote, and measures how well the winner fits."""
        strangeness, support, remoteness = 1.0, 0.0, 0.0
        if keys := [key for key in self.ridge if key in evidence.ridge]:
            weights = np.array([self.ridge[key] for key in keys])
            labels, terms = vote.labels, label_terms(evidence, vote, keys)
            vote = softmax_shares(labels, np.append(self.vote_weight, weights) @ terms)
            fits = terms[1:, labels == vote.labels[0]].reshape(-1, 2) * [1, -1]
            says = weights.sum(axis=1) + [self.weights[key] + 1e-6 for key in keys]
            support, remoteness = (says @ fits / says.sum()).tolist()
        order = np.argsort(-closeness, kind="stable")
        if self.usual:
            best = evidence.distances[:, order[candidates.labels[order] == vote.labels[0]][0]]
            ratios = best / [self.usual[space.key] for space in evidence.spaces]
            says = (self.weights_of(evidence) + 1e-6) * ~np.isnan(ratios)
            strangeness = float(np.nansum(ratios * says) / says.sum())
        return LabelScores(
            vote, Signals(strangeness, support, remoteness), evidence.ordinals[order]
        )

    def calibrated(self, scores: LabelScores, labels: int) -> LabelScores:
        if not self.known:
            return scores
        known = self.known.log_odds(scores.signals, scores.vote.shares[0])
        prior = prior_log_odds(labels)
        return replace(scores, known=known, familiar_from=self.familiar_from, prior=prior)


def label_terms(evidence: Evidence, vote: VoteShares, keys: Sequence[str]) -> NDArray[np.float64]:
    """(1 + 2 keys, labels of the vote): log shares, then each space's scores and minus remoteness."""
    ridge = [evidence.ridge[key].of(vote.labels) * [[1], [-1]] for key in keys]
    return np.vstack([np.log(vote.shares), *ridge])


def advantages(evidence: Evidence, candidates: CandidateLabels) -> NDArray[np.float64]:
    """(2, candidates): what makes an image close to a query whatever its label.

    One is being taken in the same way. The other is having many images under its label, since the
    best of many is closer than the best of few.
    """
    return np.stack([evidence.alike, np.log(np.minimum(candidates.label_sizes, _AMPLE_IMAGES))])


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

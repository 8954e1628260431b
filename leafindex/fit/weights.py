"""The weights under which the trials' true labels are most likely."""

from collections.abc import Sequence
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from leafindex.coordinator.fusion import FusionModel, advantages, label_terms, relative_distances
from leafindex.coordinator.vote import VoteShares, vote_strengths
from leafindex.fit.trials import Trial

_PULL_TO_DEFAULT = 0.01  # per squared unit of weight, against the log likelihood of all trials
_MOST_SIZE_HANDICAP = 1.0  # at 1, a label's vote is a mean over its images rather than a sum
_LEAST_VOTE_WEIGHT = 0.1  # ridge knows nothing of local features, nor of the handicaps

Floats = NDArray[np.float64]


def vote_weights(trials: Sequence[Trial], voters: int) -> FusionModel:
    """The spaces' weights and the two handicaps. Each trial has a candidate with its label."""
    untaught = FusionModel.untaught(trials[0].evidence.spaces).weights
    terms = [
        -np.vstack(
            [relative_distances(one.evidence.distances), advantages(one.evidence, one.candidates)]
        )
        for one in trials
    ]
    weights = default = np.array([*untaught.values(), 0, 0])
    bounds = [(0, np.inf)] * (len(default) - 1) + [(0, _MOST_SIZE_HANDICAP)]
    hits = [trial.hits for trial in trials]
    for _ in range(2):  # who votes depends on the weights, though only a little
        orders = (np.argsort(-weights @ one, kind="stable") for one in terms)
        strengths = [
            vote_strengths(order, trial.candidates.labels, trial.candidates.plants, voters)
            for trial, order in zip(trials, orders, strict=True)
        ]
        weights = _likeliest(trials, terms, hits, np.concatenate(strengths), default, bounds)
    own = np.array([np.fmin.reduce(one.evidence.distances[:, one.hits], axis=1) for one in trials])
    usual = np.nanmedian(np.where(np.isnan(own).all(axis=0), 1, own), axis=0).clip(1e-6)
    *by_space, alike, size = weights.tolist()
    return FusionModel(
        weights=dict(zip(untaught, by_space, strict=True)),
        handicaps=(alike, size),
        usual=dict(zip(untaught, usual.tolist(), strict=True)),
    )


def ridge_weights(
    model: FusionModel, trials: Sequence[Trial], votes: Sequence[VoteShares]
) -> FusionModel:
    """The model, with the say of its vote and of each space's ridge scores."""
    keys = [key for key in model.weights if all(key in one.evidence.ridge for one in trials)]
    voted = [(t, vote) for t, vote in zip(trials, votes, strict=True) if t.label in vote.labels]
    if not keys or not voted:
        return model
    vote_weight, *ridge = _likeliest(
        [trial for trial, _ in voted],
        [label_terms(trial.evidence, vote, keys) for trial, vote in voted],
        [vote.labels == trial.label for trial, vote in voted],
        np.ones(1),
        np.array([1.0] + [0, 0] * len(keys)),
        [(_LEAST_VOTE_WEIGHT, 1)] + [(0, np.inf)] * 2 * len(keys),
    ).tolist()
    ridge_by_key = dict(zip(keys, batched(ridge, 2, strict=True), strict=True))
    return model.model_copy(update={"vote_weight": vote_weight, "ridge": ridge_by_key})


def _likeliest(
    trials: Sequence[Trial],
    terms: Sequence[Floats],
    hits: Sequence[NDArray[np.bool_]],
    strengths: Floats,
    default: Floats,
    bounds: Sequence[tuple[float, float]],
) -> Floats:
    """Each trial chooses among the columns of its `terms`, by strength times exp(weights @ terms).

    `hits` are its right choices, and `strengths` those of every trial's columns in turn.
    """
    sizes = np.array([len(one) for one in hits])
    starts, columns, right_ones = sizes.cumsum() - sizes, np.hstack(terms), np.concatenate(hits)
    # A plant with many images is still one case.
    plants = np.array([trial.plant for trial in trials])
    importance = 1 / np.sqrt(np.bincount(plants)[plants])

    def loss(weights: Floats) -> tuple[float, Floats]:
        scores = np.einsum("s,sc->c", weights, columns)
        votes = strengths * np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
        votes /= np.add.reduceat(votes, starts).repeat(sizes)
        right = np.add.reduceat(votes * right_ones, starts)
        floor = right + 1e-3  # a wrong label in the collection must not dominate the fit
        slopes = votes * (right_ones - right.repeat(sizes)) * (importance / floor).repeat(sizes)
        pull = _PULL_TO_DEFAULT * (weights - default)
        value = -importance @ np.log(floor) + pull @ (weights - default)
        return float(value), 2 * pull - np.einsum("sc,c->s", columns, slopes)

    return np.asarray(minimize(loss, default, jac=True, bounds=bounds, tol=1e-5).x)

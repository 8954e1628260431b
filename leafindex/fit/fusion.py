"""Fusion weights, calibration and the early stop, all from held-out trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.fusion import (
    FusionModel,
    LabelScores,
    Odds,
    advantages,
    logit,
    relative_distances,
)
from leafindex.coordinator.vote import CandidateLabels, vote_strengths
from leafindex.describe.profile import Profile
from leafindex.fit.sample import Sample, groups_of
from leafindex.fit.trials import Trial

_LEAST_TRIALS = 12
_TRIALS_OF_ITS_OWN = 50  # fewer, and a set of spaces borrows the trials that had more of them
_PULL_TO_DEFAULT = 0.02  # per squared unit of weight, against the log likelihood of all trials
_MOST_SIZE_HANDICAP = 1.0  # at 1, a label's vote is a mean over its images rather than a sum
_ERRORS_A_STOP_MAY_ADD = 0.002


@dataclass(frozen=True)
class FusionTrainer:
    sample: Sample
    profile: Profile
    trials: Sequence[Trial]

    def models(self) -> tuple[FusionModel, ...]:
        """One for each set of spaces that a stage of `identify`, or a channel alone, will meet."""
        stages = [
            {s.key for channel in stage for s in channel.spaces()}
            for stage in self.profile.stages()
        ]
        alone = [
            {s.key for s in self.profile.spaces if s.channel == name}
            for name in self.profile.channel_names
        ]
        met: defaultdict[frozenset[str], dict[int, Trial]] = defaultdict(dict)
        for asked in (*stages, *alone):
            for position, trial in enumerate(self.trials):
                if keys := _keys(trial.evidence) & asked:
                    met[keys][position] = trial
        models = {}
        for keys, own in met.items():
            trials = list(own.values())
            if sum(trial.known for trial in trials) < _TRIALS_OF_ITS_OWN:
                trials = [trial for trial in self.trials if _keys(trial.evidence) >= keys]
            if model := self._model([_narrowed(trial, keys) for trial in trials]):
                models[keys] = model
        self._set_stops(models, stages[:-1])
        return tuple(models.values())

    def _model(self, trials: Sequence[Trial]) -> FusionModel | None:
        known = [trial for trial in trials if trial.known and self._hits(trial).any()]
        if len(known) < _LEAST_TRIALS:
            return None
        keys = [space.key for space in known[0].evidence.spaces]
        *weights, alike, size = self._weights(known).tolist()
        own = np.array(
            [np.fmin.reduce(one.evidence.distances[:, self._hits(one)], axis=1) for one in known]
        )
        usual = np.nanmedian(np.where(np.isnan(own).all(axis=0), 1, own), axis=0).clip(1e-6)
        model = FusionModel(
            weights=dict(zip(keys, weights, strict=True)),
            handicaps=(alike, size),
            usual=dict(zip(keys, usual.tolist(), strict=True)),
        )
        scored = [self._label_scores(model, trial) for trial in trials]
        is_known = np.array([trial.known for trial in trials])
        strangeness = [scores.strangeness for scores in scored]
        shares = [float(scores.vote.shares[0]) for scores in scored]
        odds = {"known": fit_odds(strangeness, shares, is_known, is_known)}
        for rank, taxa in self.sample.taxa.items():
            named = [i for i, trial in enumerate(trials) if taxa[self.sample.labels[trial.image]]]
            winners = [scored[i].vote.grouped(taxa[scored[i].vote.labels]) for i in named]
            truth = taxa[self.sample.labels[[trials[i].image for i in named]]]
            right = np.array([taxon for taxon, _ in winners]) == truth
            odds[rank] = fit_odds(
                [strangeness[i] for i in named],
                [share for _, share in winners],
                right,
                is_known[named],
            )
        return model.model_copy(update=odds)

    def _weights(self, trials: Sequence[Trial]) -> NDArray[np.float64]:
        """The spaces' weights and the two handicaps under which the true labels are most likely."""
        sizes = np.array([len(trial.evidence.ordinals) for trial in trials])
        starts = sizes.cumsum() - sizes
        relative = np.hstack([self._costs(trial) for trial in trials])
        hits = np.concatenate([self._hits(trial) for trial in trials])
        # A plant with many images is still one case.
        plants = groups_of(self.sample.plants)[[trial.image for trial in trials]]
        importance = 1 / np.sqrt(np.bincount(plants)[plants])
        default = np.array(
            [*FusionModel.untaught(trials[0].evidence.spaces).weights.values(), 0, 0]
        )
        bounds = [(0, None)] * (len(default) - 1) + [(0, _MOST_SIZE_HANDICAP)]
        weights = default

        def loss(
            weights: NDArray[np.float64], strengths: NDArray[np.float64]
        ) -> tuple[float, NDArray[np.float64]]:
            scores = -np.einsum("s,sc->c", weights, relative)
            votes = strengths * np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
            votes /= np.add.reduceat(votes, starts).repeat(sizes)
            right = np.add.reduceat(votes * hits, starts)
            floor = right + 1e-3  # a wrong label in the collection must not dominate the fit
            slopes = votes * (hits - right.repeat(sizes)) * (importance / floor).repeat(sizes)
            pull = _PULL_TO_DEFAULT * (weights - default)
            value = -importance @ np.log(floor) + pull @ (weights - default)
            return float(value), np.einsum("sc,c->s", relative, slopes) + 2 * pull

        for _ in range(2):  # who votes depends on the weights, though only a little
            parts = zip(
                map(self._candidates, trials), np.split(weights @ relative, starts[1:]), strict=True
            )
            strengths = np.concatenate(
                [
                    vote_strengths(part.argsort(), one.labels, one.plants, self.profile.voters)
                    for one, part in parts
                ]
            )
            weights = minimize(loss, weights, (strengths,), jac=True, bounds=bounds, tol=1e-5).x
        return weights

    def _set_stops(
        self, models: dict[frozenset[str], FusionModel], early: Sequence[set[str]]
    ) -> None:
        """Let each early stage answer from the lowest probability at which the full answer is no better."""
        waiting = [
            trial for trial in self.trials if trial.known and _keys(trial.evidence) in models
        ]
        full = {
            id(t): self._is_right(self._label_scores(models[_keys(t.evidence)], t), t)
            for t in waiting
        }
        floors = self.profile.least_stops
        for asked, least in zip(early, chain(floors, repeat(floors[-1])), strict=False):
            for keys in {_keys(trial.evidence) & asked for trial in waiting} & models.keys():
                trials = [
                    t for t in waiting if _keys(t.evidence) & asked == keys != _keys(t.evidence)
                ]
                scored = [
                    self._label_scores(models[keys], _narrowed(trial, keys)) for trial in trials
                ]
                sureness = np.array([one.probabilities[0] for one in scored])
                added = [
                    full[id(t)] - self._is_right(one, t)
                    for t, one in zip(trials, scored, strict=True)
                ]
                stop = stop_threshold(sureness, np.array(added), least)
                models[keys] = models[keys].model_copy(update={"stop_at": stop})
                stopped = {
                    id(t) for t, sure in zip(trials, sureness, strict=True) if stop and sure >= stop
                }
                waiting = [trial for trial in waiting if id(trial) not in stopped]

    def _candidates(self, trial: Trial) -> CandidateLabels:
        labels = self.sample.labels[trial.evidence.ordinals]
        return CandidateLabels(
            labels, self.sample.plants[trial.evidence.ordinals], trial.label_sizes[labels]
        )

    def _costs(self, trial: Trial) -> NDArray[np.float64]:
        evidence = trial.evidence
        return np.vstack(
            [relative_distances(evidence.distances), advantages(evidence, self._candidates(trial))]
        )

    def _hits(self, trial: Trial) -> NDArray[np.bool_]:
        return np.asarray(self._candidates(trial).labels == self.sample.labels[trial.image])

    def _label_scores(self, model: FusionModel, trial: Trial) -> LabelScores:
        return model.label_scores(trial.evidence, self._candidates(trial), self.profile)

    def _is_right(self, scores: LabelScores, trial: Trial) -> int:
        return int(scores.vote.labels[0] == self.sample.labels[trial.image])


def stop_threshold(
    sureness: NDArray[np.float64], added_errors: NDArray[np.int64], least: float
) -> float | None:
    """Walk down from the surest trial until stopping there would have added too many errors."""
    order = np.argsort(-sureness)
    fine = added_errors[order].cumsum() <= _ERRORS_A_STOP_MAY_ADD * len(order)
    reach = int(np.logical_and.accumulate(fine & (sureness[order] >= least)).sum())
    return float(sureness[order[reach - 1]]) if reach >= _LEAST_TRIALS else None


def fit_odds(
    strangeness: Sequence[float],
    shares: Sequence[float],
    outcomes: NDArray[np.bool_],
    known: NDArray[np.bool_],
) -> Odds | None:
    """Logistic regression in which known and unknown plants weigh alike.

    A stranger query may only lower the odds, and a clearer vote only raise them.
    """
    if min(known.sum(), (~known).sum()) < _LEAST_TRIALS:
        return None
    signals = np.array(
        [np.ones(len(known)), np.array(strangeness) - 1, [logit(share) for share in shares]]
    )
    importance = 0.5 * len(known) / np.where(known, known.sum(), (~known).sum())
    ridge = np.array([0.01, 0.002, 0.5])

    def loss(terms: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        log_odds = terms @ signals
        value = importance @ (np.logaddexp(0, log_odds) - outcomes * log_odds) + ridge @ terms**2
        return float(value), signals @ (
            importance * (expit(log_odds) - outcomes)
        ) + 2 * ridge * terms

    bias, strange, share = minimize(
        loss, np.zeros(3), jac=True, bounds=[(None, None), (None, 0), (0, None)]
    ).x
    return Odds(bias=bias - strange, strangeness=strange, share=share)


def _keys(evidence: Evidence) -> frozenset[str]:
    return frozenset(space.key for space in evidence.spaces)


def _narrowed(trial: Trial, keys: frozenset[str]) -> Trial:
    return replace(trial, evidence=trial.evidence.within(keys))

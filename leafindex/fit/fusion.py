"""Fusion weights, calibration and the early stop, all from held-out trials."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from leafindex.coordinator.calibration import LabelScores, Odds, prior_log_odds
from leafindex.coordinator.fusion import FusionModel
from leafindex.describe.profile import Profile
from leafindex.fit.calibration import (
    AS_USUAL,
    LEAST_TRIALS,
    SLIGHT,
    familiar_threshold,
    fit_odds,
    stop_threshold,
)
from leafindex.fit.sample import Sample
from leafindex.fit.trials import Trial
from leafindex.fit.weights import ridge_weights, vote_weights

_TRIALS_OF_ITS_OWN = 50  # fewer, and a set of spaces borrows the trials that had more of them

Keys = frozenset[str]


class FusionTrainer:
    def __init__(self, sample: Sample, profile: Profile, trials: Sequence[Trial]) -> None:
        self._taxa, self._labels = sample.taxa, sample.label_count
        self._profile, self._trials = profile, trials
        known = sum(trial.known for trial in trials)
        self._absent_weight = (
            known / max(len(trials) - known, 1) / np.exp(prior_log_odds(self._labels))
        )
        """Makes trials of absent plants as common as such queries are taken to be."""
        self._models: dict[Keys, FusionModel] = {}
        self._scores: dict[Keys, dict[int, LabelScores]] = {}
        """What each model made of its trials, by their position."""

    def models(self) -> tuple[FusionModel, ...]:
        """One for each set of spaces that a stage of `identify`, or a channel alone, will meet."""
        stages = [
            {s.key for channel in stage for s in channel.spaces()}
            for stage in self._profile.stages()
        ]
        alone = [
            {s.key for s in self._profile.spaces if s.channel == name}
            for name in self._profile.channel_names
        ]
        met: defaultdict[Keys, dict[int, Trial]] = defaultdict(dict)
        for asked in (*stages, *alone):
            for position, trial in enumerate(self._trials):
                if keys := trial.keys & asked:
                    met[keys][position] = trial
        for keys, trials in met.items():
            if sum(trial.known for trial in trials.values()) < _TRIALS_OF_ITS_OWN:
                trials = {at: one for at, one in enumerate(self._trials) if one.keys >= keys}
            if trained := self._train([trial.within(keys) for trial in trials.values()]):
                self._models[keys] = trained[0]
                self._scores[keys] = dict(zip(trials, trained[1], strict=True))
        self._set_stops(stages[:-1])
        return tuple(self._models.values())

    def _train(self, trials: Sequence[Trial]) -> tuple[FusionModel, list[LabelScores]] | None:
        answerable = [trial for trial in trials if trial.known and trial.hits.any()]
        if len(answerable) < LEAST_TRIALS:
            return None
        model = vote_weights(answerable, self._profile.voters)
        asked = [(one.evidence, one.candidates, model.scores(one.evidence)) for one in trials]
        votes = [model.vote(*one, self._profile) for one in asked]
        model = ridge_weights(model, trials, votes)
        scored = [model.decide(*one, vote) for one, vote in zip(asked, votes, strict=True)]

        known = np.array([trial.known for trial in trials])
        shares = [float(one.vote.shares[0]) for one in scored]
        odds = {rank: self._taxon_odds(rank, trials, scored) for rank in self._taxa}
        pull = AS_USUAL if model.ridge else SLIGHT
        odds["known"] = fit_odds([one.signals for one in scored], shares, known, known, pull)
        model = model.model_copy(update=odds)
        if model.known:
            scored = [model.calibrated(one, self._labels) for one in scored]
            least = familiar_threshold(scored, known, self._profile.absent_confident, self._labels)
            model = model.model_copy(update={"familiar_from": least})
        return model, [model.calibrated(one, self._labels) for one in scored]

    def _taxon_odds(
        self, rank: str, trials: Sequence[Trial], scored: Sequence[LabelScores]
    ) -> Odds | None:
        taxa = self._taxa[rank]
        named = [at for at, trial in enumerate(trials) if taxa[trial.label]]
        winners = [scored[at].vote.grouped(taxa[scored[at].vote.labels]) for at in named]
        return fit_odds(
            [scored[at].signals for at in named],
            [share for _, share in winners],
            np.array([taxon for taxon, _ in winners]) == taxa[[trials[at].label for at in named]],
            np.array([trials[at].known for at in named], bool),
        )

    def _set_stops(self, early: Sequence[set[str]]) -> None:
        """Let each early stage answer from the lowest probability at which the full answer is no better."""
        models, floors = self._models, self._profile.least_stops
        waiting = {at: trial for at, trial in enumerate(self._trials) if trial.keys in models}
        for asked, least in zip(early, chain(floors, repeat(floors[-1])), strict=False):
            for keys in {trial.keys & asked for trial in waiting.values()} & models.keys():
                if not models[keys].known:
                    continue  # a share of the vote says nothing about when to stop
                here = [at for at, one in waiting.items() if one.keys & asked == keys != one.keys]
                scores = self._scores[keys]
                sureness = np.array([scores[at].probabilities[0] for at in here])
                added = np.array([self._added_errors(at, scores[at]) for at in here])
                stop = stop_threshold(sureness, added, least)
                models[keys] = models[keys].model_copy(update={"stop_at": stop})
                for at in here:
                    if models[keys].stops(scores[at]):
                        del waiting[at]

    def _added_errors(self, position: int, early: LabelScores) -> float:
        """By stopping. For an absent plant, the error is to be confident."""
        trial = self._trials[position]
        full = self._scores[trial.keys][position]
        if not trial.known:
            return float(self._absent_weight * (early.confident - full.confident))
        return int(early.vote.labels[0] != trial.label) - int(full.vote.labels[0] != trial.label)

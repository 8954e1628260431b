"""Ask the sample about its own images, with nothing of the asking plant in the metric or the gallery."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.retriever import Retrieval, Retriever
from leafindex.coordinator.vote import CandidateLabels, LabelsOf
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.profile import Profile
from leafindex.fit.discriminant import MetricTrainer
from leafindex.fit.sample import Sample, deal_folds, groups_of
from leafindex.match.local.buckets import MemoryBuckets, key_bits_for, posting_run
from leafindex.match.local.hash_table import HashTable
from leafindex.match.vectors.shard import Shard, ShardsInProcess, code_run, vector_run

_PLANT_FOLDS, _LABEL_FOLDS = 4, 3
_KNOWN_TRIALS, _UNKNOWN_TRIALS = 700, 300
_DEPTH = 24


@dataclass(frozen=True)
class Trial:
    label: int
    plant: int
    evidence: Evidence
    """Its ordinals are positions in the sample."""
    labels_of: LabelsOf
    known: bool
    """False when its whole label was kept out, to show what a plant that the index lacks looks like."""

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(space.key for space in self.evidence.spaces)

    @cached_property
    def candidates(self) -> CandidateLabels:
        return self.labels_of(self.evidence.ordinals)

    @cached_property
    def hits(self) -> NDArray[np.bool_]:
        return np.asarray(self.candidates.labels == self.label)

    def within(self, keys: frozenset[str]) -> Trial:
        return self if keys == self.keys else replace(self, evidence=self.evidence.within(keys))


def held_out_trials(
    sample: Sample, profile: Profile, trainer: MetricTrainer, threads: int
) -> list[Trial]:
    labelled, plants = trainer.trusted, groups_of(sample.plants)
    batch = sample.batch(profile)
    codes, local = [], None
    if profile.local:
        bits = key_bits_for(len(labelled))
        codes = [code_run(batch[LOCAL])]
        local = HashTable(
            MemoryBuckets([posting_run(batch[LOCAL], bits)], bits), profile.local.probes
        )

    def trials(held: NDArray[np.bool_], askers: NDArray[np.int64], known: bool) -> list[Trial]:
        # As in the index, the gallery is just what taught the metric, which draws those images together.
        metric, allowed = trainer.metric_without(held), labelled & ~held
        shard = Shard([vector_run(batch, profile.vector_spaces, metric)], codes)
        retriever, made = Retriever(profile, metric, ShardsInProcess([shard]), local), []
        labels_of = partial(_labels_of, sample, np.bincount(sample.labels[allowed]))
        for image in askers.tolist():
            retrieval = Retrieval(retriever, allowed, _DEPTH, labels_of)
            evidence = retrieval.gather(sample.descriptors[image], profile.spaces)
            if len(evidence.ordinals):
                made.append(Trial(sample.labels[image], plants[image], evidence, labels_of, known))
        return made

    protocols = [
        (
            plants,
            _PLANT_FOLDS,
            _some(replace(sample, labels=sample.labels * labelled).answerable, _KNOWN_TRIALS),
            True,
        ),
        (sample.labels.astype(np.int64), _LABEL_FOLDS, _some(labelled, _UNKNOWN_TRIALS), False),
    ]
    with ThreadPoolExecutor(threads) as pool:
        folds = []
        for groups, count, askers, known in protocols:
            fold_of = deal_folds(groups, sample.labels, count)
            for held in (fold_of == fold for fold in np.unique(fold_of[askers])):
                folds.append(pool.submit(trials, held, askers[held[askers]], known))
        return [trial for fold in folds for trial in fold.result()]


def _labels_of(
    sample: Sample, sizes: NDArray[np.int64], images: NDArray[np.int64]
) -> CandidateLabels:
    return CandidateLabels(
        sample.labels[images], sample.plants[images], sizes[sample.labels[images]]
    )


def _some(mask: NDArray[np.bool_], most: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:most])

"""Ask the sample about its own images, with nothing of the asking plant in the metric or the gallery."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.retriever import Retriever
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
    image: int
    """Its position in the sample, which the evidence's ordinals are too."""
    evidence: Evidence
    label_sizes: NDArray[np.int64]
    """By label, how many images it was asked against."""
    known: bool
    """False when its whole label was kept out, to show what a plant that the index lacks looks like."""


def held_out_trials(
    sample: Sample, profile: Profile, trainer: MetricTrainer, threads: int
) -> list[Trial]:
    labelled, plants = sample.labels > 0, groups_of(sample.plants)
    pairs = np.unique(np.stack([sample.labels, plants]), axis=1)
    answerable = labelled & (np.bincount(pairs[0])[sample.labels] > 1)
    batch = sample.batch(profile)
    codes, local = [], None
    if profile.local:
        bits = key_bits_for(len(labelled))
        codes = [code_run(batch[LOCAL])]
        local = HashTable(
            MemoryBuckets([posting_run(batch[LOCAL], bits)], bits), profile.local.probes
        )

    def trials(
        groups: NDArray[np.int64], held: NDArray[np.bool_], askers: NDArray[np.int64], known: bool
    ) -> list[Trial]:
        metric = trainer.metric(~held, learn=True)
        shard = Shard([vector_run(batch, profile.vector_spaces, metric)], codes)
        retriever, made = Retriever(profile, metric, ShardsInProcess([shard]), local), []
        for image in askers.tolist():
            allowed = labelled & (groups != groups[image])
            evidence = retriever.gather(sample.descriptors[image], allowed, _DEPTH, profile.spaces)
            if len(evidence.ordinals):
                made.append(Trial(image, evidence, np.bincount(sample.labels[allowed]), known))
        return made

    protocols = [
        (plants, _PLANT_FOLDS, _some(answerable, _KNOWN_TRIALS), True),
        (sample.labels.astype(np.int64), _LABEL_FOLDS, _some(labelled, _UNKNOWN_TRIALS), False),
    ]
    with ThreadPoolExecutor(threads) as pool:
        folds = []
        for groups, count, askers, known in protocols:
            fold_of = deal_folds(groups, sample.labels, count)
            for held in (fold_of == fold for fold in np.unique(fold_of[askers])):
                folds.append(pool.submit(trials, groups, held, askers[held[askers]], known))
        return [trial for fold in folds for trial in fold.result()]


def _some(mask: NDArray[np.bool_], most: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(mask))[:most])

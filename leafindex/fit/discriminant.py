"""The label-taught metric of each space."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Descriptors, Space
from leafindex.fit.sample import Sample, groups_of
from leafindex.fit.scatter import MOST_OUTPUTS, Scatter
from leafindex.fit.shrinkage import CAUTIOUS, best_shrinkage
from leafindex.match.vectors.metric import Metric, Projection, Vectors, standardise, unit
from leafindex.match.vectors.sketches import SKETCH_WIDTH, Sketches
from leafindex.support.kernels import multiply

LEAST_IMAGES = 20
_LEAST_REPEATS = 10  # images beyond each label's first: what variation within a label is seen in
_MOST_INPUTS = 768
_MOST_CELLS, _IMAGES_PER_CELL = 1024, 512
_LEAST_AGREEMENT, _MOST_DOUBTED = 0.75, 0.25
_MANY_NEAR_MISSES, _LEAST_AMONG_LOOK_ALIKES = 0.05, 0.4

Trust = Callable[[NDArray[np.int32], Sequence[Descriptors]], NDArray[np.bool_]]
"""Which of these images look enough like their labels to count."""


@dataclass(frozen=True)
class _Inputs:
    """One space's vectors as the discriminant takes them: centred, and reduced if they are long."""

    space: Space
    rows: NDArray[np.int64]
    """The sample's images that they were made from."""
    standardised: Vectors

    @cached_property
    def mean(self) -> Vectors:
        return np.asarray(self.standardised.mean(axis=0))

    @cached_property
    def basis(self) -> Vectors | None:
        long = self.space.dimension > _MOST_INPUTS
        return principal_axes(self.standardised - self.mean, MOST_OUTPUTS) if long else None

    @cached_property
    def vectors(self) -> Vectors:
        centred = self.standardised - self.mean
        return centred if self.basis is None else centred @ self.basis

    def of(self, images: Sequence[Descriptors]) -> tuple[NDArray[np.int64], Vectors]:
        """Which of some other images have the space, and their vectors."""
        rows, stored = _stored(images, self.space)
        centred = standardise(self.space, stored) - self.mean
        return rows, centred if self.basis is None else multiply(centred, self.basis)

    def projection(self, transform: Vectors) -> Projection:
        return Projection(self.mean, transform if self.basis is None else self.basis @ transform)


class MetricTrainer:
    """Fits the collection's metric, and those that trials need."""

    def __init__(self, sample: Sample, spaces: Sequence[Space], *, learn: bool) -> None:
        """Without `learn`, every space stays as it is defined."""
        self._sample, self._whole = sample, {}
        for space in spaces:
            rows, stored = _stored(sample.descriptors, space)
            self._whole[space] = _Inputs(space, rows, standardise(space, stored))
        settings = np.stack([sample.labels, sample.plants, sample.kinds], axis=1)
        self._settings = np.unique(settings, axis=0, return_inverse=True)[1]
        self._learn, self._teaching = learn, (sample.labels > 0) & learn
        self._trust = self._learn_trust()
        self.trusted = self._trust(sample.labels, sample.descriptors) & (sample.labels > 0)
        """By image of the sample: it has a label, and looks like it."""
        self._teaching &= self.trusted
        self._shrinkage = {space: self._try_shrinkages(one) for space, one in self._whole.items()}

    def metric(self) -> tuple[Metric, dict[str, list[int]]]:
        """Taught by every labelled image of the collection; and by label, the ordinals of the doubted."""
        sample, doubted = self._sample, defaultdict(list)

        def doubt(ordinals: NDArray[np.int64], labels: NDArray[np.int32]) -> None:
            for ordinal, label in zip(ordinals.tolist(), labels.tolist(), strict=True):
                if label in sample.names:
                    doubted[sample.names[label]].append(ordinal)

        doubt(sample.ordinals[~self.trusted], sample.labels[~self.trusted])
        scatters = {one.space: self._scatter(one) for one in self._whole.values()}
        taught = {space: scatter for space, scatter in scatters.items() if scatter}
        for ordinals, labels, images in sample.rest(list(taught)) if taught else ():
            trusted = self._trust(labels, images)
            doubt(ordinals[~trusted], labels[~trusted])
            for space, scatter in taught.items():
                rows, vectors = self._whole[space].of(images)
                scatter.add(vectors[trusted[rows]], labels[rows[trusted[rows]]])
        made = {one.key: self._projection(self._whole[one], scatters[one]) for one in scatters}
        return {key: projection for key, projection in made.items() if projection}, dict(doubted)

    def metric_without(self, held: NDArray[np.bool_]) -> Metric:
        """Taught by the sample alone, less the images in this mask."""
        metric = {}
        for space, whole in self._whole.items():
            kept = ~held[whole.rows]
            inputs = _Inputs(space, whole.rows[kept], whole.standardised[kept])
            if projection := self._projection(inputs, self._scatter(inputs)):
                metric[space.key] = projection
        return metric

    def with_sketches(self, metric: Metric, images: int) -> Metric:
        """Adds the principal axes and the cells by which this many images are shortlisted."""
        sketched = {}
        for space in self._whole:
            _, stored = _stored(self._sample.descriptors, space)
            projection = metric.get(space.key, Projection())
            if len(stored):
                applied = projection.apply(space, stored)
                inputs = projection.sketch_input(space, applied)
                axes = principal_axes(inputs, SKETCH_WIDTH)
                axes *= 127 / max(float(np.abs(inputs @ axes).max()), 1e-12)
                projection = replace(projection, sketch=axes)
                sketches = projection.sketches(space, applied)
                projection = replace(projection, centres=_centres(sketches, images))
            sketched[space.key] = projection
        return sketched

    def _projection(self, inputs: _Inputs, scatter: Scatter | None) -> Projection | None:
        if scatter:
            transform = scatter.discriminant().transform(self._shrinkage[inputs.space])
            return inputs.projection(transform)
        as_defined = not self._learn and inputs.space.metric == "cosine"
        few = len(self._whole[inputs.space].rows) < LEAST_IMAGES or not len(inputs.rows)
        return None if as_defined or few else Projection(inputs.mean)

    def _teachers(self, inputs: _Inputs) -> NDArray[np.bool_] | None:
        """A mask of its rows; None if there are too few to learn from.

        The whole sample decides that, so that trials meet the sort of metric that queries will.
        """
        whole, teaching = self._whole[inputs.space].rows, self._teaching[inputs.rows]
        labels = self._sample.labels[whole[self._teaching[whole]]]
        distinct = len(np.unique(labels))
        varied = distinct > 1 and len(labels) - distinct >= _LEAST_REPEATS
        return teaching if varied and len(whole) >= LEAST_IMAGES and teaching.sum() > 1 else None

    def _scatter(self, inputs: _Inputs) -> Scatter | None:
        if (teaching := self._teachers(inputs)) is None:
            return None
        rows = inputs.rows[teaching]
        return Scatter(inputs.vectors[teaching], self._sample.labels[rows], self._settings[rows])

    def _try_shrinkages(self, inputs: _Inputs) -> float:
        if (teaching := self._teachers(inputs)) is None:
            return CAUTIOUS
        sample, rows = self._sample, inputs.rows[teaching]
        return best_shrinkage(
            inputs.vectors[teaching],
            sample.labels[rows],
            groups_of(sample.plants)[rows],
            self._settings[rows],
            sample.answerable[rows],
        )

    def _learn_trust(self) -> Trust:
        """A wrong label makes what tells two labels apart look like variation within one.

        So a first metric, in the space with most weight, finds the images that are far closer to
        another label's centre than to their own. They neither teach nor vote.
        """
        inputs = max(self._whole.values(), key=lambda one: one.space.weight, default=None)
        if not inputs or not (scatter := self._scatter(inputs)):
            return _trust_all
        for _, labels, images in self._sample.rest([inputs.space]):
            rows, vectors = inputs.of(images)
            scatter.add(vectors, labels[rows])
        transform = scatter.discriminant().transform(CAUTIOUS)
        centres = np.ascontiguousarray(unit(scatter.centres() @ transform).T)

        def agreement(labels: NDArray[np.int32], images: Sequence[Descriptors]) -> Vectors:
            ratios, (rows, vectors) = np.ones(len(labels), np.float32), inputs.of(images)
            cosines = multiply(unit(multiply(vectors, transform)), centres)
            own = cosines[np.arange(len(rows)), labels[rows]]
            ratios[rows] = own / cosines.max(axis=1).clip(1e-6)
            return ratios

        usual = agreement(self._sample.labels, self._sample.descriptors)[self._teaching]
        if (usual < _LEAST_AGREEMENT).mean() > _MOST_DOUBTED:
            return _trust_all  # the space is too weak to judge by
        # Where many labels look alike, right ones miss often, and those images mark the borders.
        look_alikes = ((usual >= _LEAST_AGREEMENT) & (usual < 1)).mean() > _MANY_NEAR_MISSES
        least = _LEAST_AMONG_LOOK_ALIKES if look_alikes else _LEAST_AGREEMENT
        return lambda labels, images: agreement(labels, images) >= least


def _trust_all(labels: NDArray[np.int32], _: Sequence[Descriptors]) -> NDArray[np.bool_]:
    return np.ones(len(labels), bool)


def _stored(images: Sequence[Descriptors], space: Space) -> tuple[NDArray[np.int64], NDArray[Any]]:
    rows = [at for at, image in enumerate(images) if space.key in image]
    stored = np.array([images[at][space.key] for at in rows]).reshape(-1, space.dimension)
    return np.array(rows, np.int64), stored


def principal_axes(vectors: Vectors, count: int) -> Vectors:
    """(dimension, at most `count`) orthonormal axes that hold most of the vectors' energy."""
    from sklearn.utils.extmath import randomized_svd

    _, _, axes = randomized_svd(vectors, min(count, *vectors.shape), n_iter=1, random_state=0)
    return np.ascontiguousarray(axes.T, np.float32)


def _centres(sketches: Sketches, images: int) -> Sketches:
    from sklearn.cluster import KMeans

    distinct = np.unique(sketches, axis=0).astype(np.float32)
    count = max(1, min(_MOST_CELLS, images // _IMAGES_PER_CELL, len(distinct) // 2))
    means = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0).fit(distinct)
    return np.ascontiguousarray(means.cluster_centers_.round(), np.int8)

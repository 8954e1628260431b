"""The label-taught metric, in closed form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Space
from leafindex.fit.sample import Sample
from leafindex.match.vectors.metric import Metric, Projection, Vectors, standardise
from leafindex.match.vectors.sketches import SKETCH_WIDTH, Sketches

LEAST_IMAGES = 20
_LEAST_REPEATS = 10  # images beyond each label's first: what variation within a label is seen in
_MOST_INPUTS, _MOST_OUTPUTS = 768, 256
_MOST_CELLS, _IMAGES_PER_CELL = 1024, 512
_UNTAUGHT_SHARE = 0.2  # kept of directions in which today's labels do not differ; tomorrow's may


class MetricTrainer:
    """Fits metrics to parts of one sample."""

    def __init__(self, sample: Sample, spaces: Sequence[Space]) -> None:
        self._sample = sample
        self._vectors = {}
        for space in spaces:
            rows = [i for i, image in enumerate(sample.descriptors) if space.key in image]
            stored = np.array([sample.descriptors[i][space.key] for i in rows]).reshape(
                -1, space.dimension
            )
            self._vectors[space] = np.array(rows, np.int64), stored, standardise(space, stored)

    def metric(self, taught_by: NDArray[np.bool_], *, learn: bool) -> Metric:
        """From the sample's images in the mask. Without `learn`, every space stays as it is defined."""
        sample, metric = self._sample, {}
        for space, (rows, _, vectors) in self._vectors.items():
            rows, vectors = rows[taught_by[rows]], vectors[taught_by[rows]]
            if len(rows) < LEAST_IMAGES or (not learn and space.metric == "cosine"):
                continue
            mean, labelled = vectors.mean(axis=0), sample.labels[rows] > 0
            labels, taught = sample.labels[rows[labelled]], None
            distinct = len(np.unique(labels))
            if learn and distinct > 1 and len(labels) - distinct >= _LEAST_REPEATS:
                settings = np.stack([sample.labels, sample.plants, sample.kinds], axis=1)
                taught = discriminant(vectors[labelled] - mean, labels, settings[rows[labelled]])
            metric[space.key] = Projection(mean, taught)
        return metric

    def with_sketches(self, metric: Metric, images: int) -> Metric:
        """Adds the principal axes and the cells by which this many images are shortlisted."""
        sketched = {}
        for space, (_, stored, _) in self._vectors.items():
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


def discriminant(
    centred: Vectors, labels: NDArray[np.int32], settings: NDArray[np.int32]
) -> Vectors:
    """A soft linear discriminant (dimension, outputs) for vectors (n, dimension).

    It whitens what varies within a label, then weighs each direction by how far labels differ along
    it. Images with equal `settings` (n, k) show one plant in one way; what sets such groups of one
    label apart is counted twice, because a query always comes from a new one.
    """
    basis = principal_axes(centred, _MOST_OUTPUTS) if centred.shape[1] > _MOST_INPUTS else None
    vectors = centred if basis is None else centred @ basis
    label = np.unique(labels, return_inverse=True)[1]
    centres = _means(vectors, label)
    residuals = vectors - centres[label]
    offsets = _means(residuals, np.unique(settings, axis=0, return_inverse=True)[1])
    spread, axes = np.linalg.eigh(
        residuals.T @ residuals / len(residuals) + offsets.T @ offsets / len(offsets)
    )
    whiten = axes / np.sqrt(spread.clip(0) + spread.mean() + 1e-12)
    # The tiny second term orders the directions that labels do not span by their overall variance.
    whitened, overall = centres @ whiten, vectors @ whiten
    between, axes = np.linalg.eigh(
        whitened.T @ whitened / len(centres) + 1e-2 * overall.T @ overall / len(overall)
    )
    between, axes = between[-_MOST_OUTPUTS:].clip(0), axes[:, -_MOST_OUTPUTS:]
    transform = whiten @ (
        axes * np.sqrt(_UNTAUGHT_SHARE + (1 - _UNTAUGHT_SHARE) * between / (between + 1))
    )
    return np.ascontiguousarray(transform if basis is None else basis @ transform, np.float32)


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


def _means(vectors: Vectors, group: NDArray[np.int64]) -> Vectors:
    sizes = np.bincount(group)
    sums = np.add.reduceat(vectors[group.argsort(kind="stable")], sizes.cumsum() - sizes)
    return np.asarray(sums / sizes[:, None], np.float32)

"""How hard to whiten a space: whatever best names the plants that the metric was not taught."""

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.fusion import NEIGHBOURS
from leafindex.fit.sample import deal_folds
from leafindex.fit.scatter import Scatter
from leafindex.match.vectors.metric import Vectors, unit

CAUTIOUS = 1.0
_SHRINKAGES = (CAUTIOUS, 0.2, 0.04)
_FOLDS, _LEAST_QUERIES, _ENOUGH_QUERIES = 3, 200, 700
_NEAREST = 40
_SHARPNESSES = np.array([4, 8, 12, 18, 27], np.float32)


def best_shrinkage(
    vectors: Vectors,
    labels: NDArray[np.int32],
    plants: NDArray[np.int64],
    settings: NDArray[np.int64],
    answerable: NDArray[np.bool_],
) -> float:
    """The most cautious one that is within a standard error of the best, over held-out plants."""
    fold_of, parts = deal_folds(plants, labels, _FOLDS), []
    if answerable.sum() < _LEAST_QUERIES:
        return CAUTIOUS
    for held in (fold_of == fold for fold in np.unique(fold_of[answerable])):
        asked = np.flatnonzero(held & answerable)
        if held.all() or (~held).sum() <= _NEAREST:
            return CAUTIOUS
        discriminant = Scatter(vectors[~held], labels[~held], settings[~held]).discriminant()
        taught = (unit(vectors @ discriminant.transform(one)) for one in _SHRINKAGES)
        parts.append([_likelihoods(one, asked, labels, plants) for one in taught])
        if sum(part[0].shape[1] for part in parts) >= _ENOUGH_QUERIES:
            break
    trials = np.concatenate(parts, axis=2)
    trials = trials[np.arange(len(trials)), trials.mean(axis=2).argmax(axis=1)]
    losses = trials[trials.mean(axis=1).argmax()] - trials
    close = losses.mean(axis=1) <= losses.std(axis=1) / np.sqrt(losses.shape[1])
    return _SHRINKAGES[int(close.argmax())]


def _likelihoods(
    vectors: Vectors, asked: NDArray[np.int64], labels: NDArray[np.int32], plants: NDArray[np.int64]
) -> NDArray[np.float32]:
    """(sharpnesses, asked): the log of the true label's share of a vote of other plants' images."""
    squares = np.where(plants[asked, None] == plants, 1e3, 2 - 2 * vectors[asked] @ vectors.T)
    nearest = squares.argpartition(_NEAREST, axis=1)[:, :_NEAREST]
    distances = np.sqrt(np.take_along_axis(squares, nearest, axis=1).clip(1e-6))
    ordered = np.sort(distances, axis=1)
    relative = (distances - ordered[:, :1]) / ordered[:, :NEIGHBOURS].mean(axis=1, keepdims=True)
    votes = np.exp(-_SHARPNESSES[:, None, None] * relative)
    right = (votes * (labels[nearest] == labels[asked, None])).sum(axis=2) / votes.sum(axis=2)
    return np.asarray(np.log(right + 0.02))  # a wrong label in the collection must not dominate

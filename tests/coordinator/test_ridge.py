import numpy as np
import pytest

from leafindex.coordinator.ridge import ridge_scores
from leafindex.coordinator.vote import CandidateLabels
from leafindex.match.vectors.distances import quantise
from leafindex.match.vectors.metric import unit


def scored(query, vectors, labels, plants=None):
    vectors, labels = unit(np.array(vectors, "f")), np.array(labels, np.int32)
    plants = np.array(plants or 0 * labels, np.int32)
    distances = np.linalg.norm(vectors - unit(np.array(query, "f")), axis=1)
    order = distances.argsort()
    neighbours = CandidateLabels(labels[order], plants[order], None)
    return ridge_scores(distances[order], quantise(vectors[order], cosine=True)[0], neighbours)


def test_scores_are_those_of_kernel_ridge_regression():
    from sklearn.kernel_ridge import KernelRidge

    random = np.random.default_rng(0)
    points, labels = unit(random.normal(1, 1, (41, 30))), random.integers(1, 5, 40)
    model = KernelRidge(alpha=0.1, kernel="rbf", gamma=1).fit(points[1:], np.eye(5)[labels])
    found = scored(points[0], points[1:], labels).of(np.arange(5))[0]
    np.testing.assert_allclose(found, model.predict(points[:1])[0], atol=0.01)


def test_twenty_copies_weigh_little_more_than_one():
    once, often = (
        scored([1, 0.9], [[1, 0]] + [[0, 1]] * copies, [1] + [2] * copies) for copies in (1, 20)
    )
    assert often.scores == pytest.approx(once.scores, abs=0.05)


def test_the_same_distance_is_remote_from_a_tight_label_and_not_from_a_varied_one():
    offsets = np.eye(12)[2:]
    tight, varied = np.eye(12)[0] + 0.1 * offsets[:5], np.eye(12)[1] + offsets[5:]
    found = scored(np.eye(12)[:2].sum(axis=0), [*tight, *varied], [1] * 5 + [2] * 5)
    assert found.remoteness[0] > found.remoteness[1] + 0.5


def test_more_pictures_of_one_plant_do_not_make_its_label_seem_tight():
    points = np.random.default_rng(0).normal(1, 1, (5, 20))
    once = scored(points[0], points[1:], [1] * 4, [1, 2, 3, 4])
    twice = scored(points[0], [*points[1:], *points[1:]], [1] * 8, [1, 2, 3, 4] * 2)
    assert twice.remoteness == pytest.approx(once.remoteness)

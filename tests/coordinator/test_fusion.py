import numpy as np
import pytest

from leafindex.coordinator.fusion import relative_distances
from leafindex.coordinator.vote import (
    CandidateLabels,
    VoteShares,
    combine,
    count_vote,
    weighted_vote,
)


def candidates(labels, plants):
    return CandidateLabels(
        np.array(labels, np.int32), np.array(plants, np.int32), np.ones(len(labels), int)
    )


def test_each_space_is_measured_against_the_querys_ten_nearest():
    distances = np.random.default_rng(0).uniform(1, 2, 30).astype(np.float32)
    relative = relative_distances(np.stack([distances, 500 * distances]))
    np.testing.assert_allclose(relative, [distances / np.sort(distances)[:10].mean()] * 2, 1e-5)


def test_lacking_a_space_neither_helps_nor_hurts():
    random = np.random.default_rng(0)
    truth = random.uniform(1, 3, 2000)
    distances = np.stack([truth, truth**2 + random.uniform(0, 3, 2000)]).astype(np.float32)
    lacking = random.random(2000) < 0.5
    distances[1, lacking] = np.nan
    places = relative_distances(distances).sum(axis=0).argsort().argsort()
    assert places[lacking].mean() == pytest.approx(places[~lacking].mean(), abs=40)
    assert 0.35 < lacking[places < 300].mean() < 0.65


@pytest.mark.parametrize("plant", [7, 0], ids=["one plant", "no plant given"])
def test_a_hundred_pictures_of_one_tree_do_not_outvote_a_closer_match(plant):
    scores = np.array([0.0] + [-1.5] * 100)
    vote = weighted_vote(scores, candidates([1] + [2] * 100, [0] + [plant] * 100), 20)
    assert vote.labels.tolist() == [1, 2]
    assert vote.shares.sum() == pytest.approx(1)


def test_several_plants_outvote_one_that_is_slightly_closer():
    assert (
        weighted_vote(np.array([0, -0.2, -0.2]), candidates([1, 2, 2], [1, 2, 3]), 20).labels[0]
        == 2
    )
    assert (
        weighted_vote(np.array([0, -0.2, -0.2]), candidates([1, 2, 2], [1, 2, 2]), 20).labels[0]
        == 1
    )


def test_the_papers_vote_counts_the_top_images_and_breaks_ties_by_rank():
    vote = count_vote(-np.arange(7.0), np.array([5, 3, 3, 5, 9, 9, 9], np.int32), 5)
    assert (vote.labels.tolist(), vote.shares.tolist()) == ([5, 3, 9], [0.4, 0.4, 0.2])


def test_pictures_of_one_plant_agree_on_their_common_label():
    votes = [
        VoteShares(np.array([rival, 1], np.int32), np.array([0.6, 0.4])) for rival in (2, 3, 4)
    ]
    together = combine(votes)
    assert (together.labels[0], together.shares[0] > 0.9) == (1, True)

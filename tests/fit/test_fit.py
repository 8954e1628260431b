import numpy as np
import pytest

from leafindex.describe.profile import Profile
from leafindex.fit import sample as sampling
from leafindex.fit.discriminant import discriminant
from leafindex.fit.fusion import fit_odds, stop_threshold
from leafindex.fit.refit import make_fit
from leafindex.fit.sample import Sample, deal_folds
from tests.helpers import leaf_bytes

PROFILE = Profile.model_validate({"name": "two", "channels": [{"use": "shape", "segments": [8]}]})
KEYS = [space.key for space in PROFILE.spaces]


def synthetic(telling, *, spread=1.0, by_plant=False, profile=PROFILE):
    """8 labels of 5 plants of 4 images. One space tells labels (or only plants) apart; the other is noise."""
    random = np.random.default_rng(0)
    plants = np.arange(1, 41, dtype=np.int32).repeat(4)
    labels = (plants + 4) // 5
    vectors = {space.key: random.normal(5, 0.5, (160, space.dimension)) for space in profile.spaces}
    width = vectors[telling].shape[1]
    vectors[telling] += (random.normal(size=(41, width)) * spread / width**0.3)[
        plants if by_plant else labels
    ]
    descriptors = [
        {key: rows[at].astype("f2") for key, rows in vectors.items()} for at in range(160)
    ]
    return Sample(np.arange(160), descriptors, labels, plants, 0 * labels, {})


@pytest.mark.parametrize("telling", KEYS)
def test_the_space_that_tells_labels_apart_gets_the_weight(telling):
    weights = make_fit(synthetic(telling), PROFILE, 160, 2).judges[0].weights
    assert weights[telling] > 2 * (sum(weights.values()) - weights[telling])


def test_likeness_within_a_plant_teaches_no_confidence():
    (judge,) = make_fit(synthetic(KEYS[0], spread=3, by_plant=True), PROFILE, 160, 2).judges
    (sure,) = make_fit(synthetic(KEYS[0], spread=3), PROFILE, 160, 2).judges
    assert sum(judge.weights.values()) < sum(sure.weights.values()) / 2


def test_the_metric_turns_down_what_varies_within_a_label():
    random = np.random.default_rng(0)
    labels = np.arange(200, dtype=np.int32) % 4
    vectors = random.normal(size=(200, 6)) * [8, 0.3, 0.3, 0.3, 0.3, 0.3] + np.outer(
        labels, [0, 2, 0, 0, 0, 0]
    )
    transform = discriminant((vectors - vectors.mean(axis=0)).astype("f"), labels, labels[:, None])
    gains = np.linalg.norm(transform, axis=1)
    assert gains[1] > 3 * gains[0]
    assert gains.min() > 0  # a label that arrives later may differ in any direction


def test_folds_keep_a_plant_whole_and_spread_a_labels_plants():
    plants = np.arange(12).repeat(3)
    folds = deal_folds(plants, (plants // 4).astype(np.int32), 4).reshape(3, 4, 3)
    assert (folds == folds[..., :1]).all()
    assert np.sort(folds[..., 0]).tolist() == [[0, 1, 2, 3]] * 3


def test_a_large_collection_is_sampled_evenly_by_label(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_IMAGES", 30)
    labels = np.repeat(np.arange(4, dtype=np.int32), [500, 900, 10, 40])
    chosen = sampling._balanced_choice(np.arange(len(labels)), labels)
    assert np.bincount(labels[chosen]).tolist() == [0, 10, 10, 10]


def test_stopping_begins_above_the_first_errors_it_would_add():
    sureness, added = np.linspace(1, 0.5, 200), np.zeros(200, int)
    assert stop_threshold(sureness, added, 0.85) == pytest.approx(0.85, abs=0.003)
    added[20] = 1
    assert stop_threshold(sureness, added, 0.85) == sureness[19]
    added[3] = 1
    assert stop_threshold(sureness, added, 0.85) is None


@pytest.mark.parametrize("floors", [[0.6], [0.9, 0.6]])
def test_the_first_stage_stops_just_above_its_floor_when_later_ones_add_nothing(floors):
    channels = [{"use": "shape", "segments": [8]}, {"use": "histograms", "stage": 1}]
    profile = Profile.model_validate({"name": "x", "channels": channels, "least_stops": floors})
    judges = make_fit(synthetic(KEYS[0], profile=profile), profile, 160, 2).judges
    (stop,) = [judge.stop_at for judge in judges if judge.stop_at]
    assert floors[0] <= stop < floors[0] + 0.1


def test_odds_recover_a_known_logistic_curve():
    random = np.random.default_rng(0)
    strangeness = random.uniform(0.5, 1.5, 20_000)
    known = random.random(20_000) < 1 / (1 + np.exp(6 * (strangeness - 1)))
    odds = fit_odds(strangeness, [0.5] * 20_000, known, known)
    assert (odds.bias, odds.strangeness) == pytest.approx((6, -6), abs=0.3)


def test_growth_by_a_tenth_brings_a_new_fit(light):
    fit = light._snapshots.catalogue().state.fit
    for seed in range(100, 105):
        assert light._snapshots.catalogue().state.fit == fit
        light.add(leaf_bytes(seed=seed), label="Drawn oak")
    light._writer.refitter.wait()
    assert light._snapshots.catalogue().state.fit != fit

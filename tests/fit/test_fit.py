import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import leafindex
from leafindex.coordinator.calibration import Signals
from leafindex.describe.profile import Profile
from leafindex.fit import sample as sampling
from leafindex.fit.calibration import fit_odds, stop_threshold
from leafindex.fit.discriminant import MetricTrainer
from leafindex.fit.refit import make_fit, refit
from leafindex.fit.sample import Sample, deal_folds
from leafindex.fit.scatter import Scatter
from leafindex.fit.shrinkage import CAUTIOUS, best_shrinkage
from tests.helpers import LABELS, LIGHT_PROFILE, encoded, leaf_bytes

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
    weights = make_fit(synthetic(telling), PROFILE, 160, 2).models[0].weights
    assert weights[telling] > 2 * (sum(weights.values()) - weights[telling])


def test_likeness_within_a_plant_teaches_no_confidence():
    (model,) = make_fit(synthetic(KEYS[0], spread=3, by_plant=True), PROFILE, 160, 2).models
    (sure,) = make_fit(synthetic(KEYS[0], spread=3), PROFILE, 160, 2).models
    assert sum(model.weights.values()) < sum(sure.weights.values()) / 2


def test_the_metric_turns_down_what_varies_within_a_label():
    random = np.random.default_rng(0)
    labels = np.arange(200, dtype=np.int32) % 4
    vectors = random.normal(size=(200, 6)) * [8, 0.3, 0.3, 0.3, 0.3, 0.3] + np.outer(
        labels, [0, 2, 0, 0, 0, 0]
    )
    transform = (
        Scatter((vectors - vectors.mean(axis=0)).astype("f"), labels, labels)
        .discriminant()
        .transform(CAUTIOUS)
    )
    gains = np.linalg.norm(transform, axis=1)
    assert gains[1] > 3 * gains[0]
    assert gains.min() > 0  # a label that arrives later may differ in any direction


def test_sums_are_the_same_to_the_last_bit_in_any_order():
    random = np.random.default_rng(0)
    vectors, labels = random.normal(size=(900, 20)).astype("f"), random.integers(1, 30, 900)
    transforms = []
    for parts in (2, 7):
        scatter = Scatter(vectors[:100], labels[:100], labels[:100])
        for part in np.array_split(100 + random.permutation(800), parts):
            scatter.add(vectors[part], labels[part])
        transforms.append(scatter.discriminant().transform(0.1))
    np.testing.assert_array_equal(*transforms)


@pytest.mark.parametrize("faint", [True, False])
def test_whitening_is_hard_only_when_labels_differ_in_faint_directions(faint):
    random = np.random.default_rng(0)
    labels, spreads = 1 + np.arange(400, dtype=np.int32) % 20, np.repeat([1, 0.03], 30)
    telling = spreads * np.repeat([not faint, faint], 30)
    vectors = (
        random.normal(size=(400, 60)) * spreads + random.normal(size=(21, 60))[labels] * telling
    )
    chosen = best_shrinkage(vectors.astype("f"), labels, np.arange(400), labels, labels > 0)
    assert chosen == (0.04 if faint else CAUTIOUS)


def test_images_and_labels_that_the_sample_has_no_room_for_teach_the_metric(light, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_IMAGES", 20)
    monkeypatch.setattr(sampling, "_MOST_LABELS", 4)
    validation = light.cross_validation()
    sample = validation._sample(validation.snapshot.catalogue.alive)
    assert (len(set(sample.labels)), sample.label_count) == (4, 6)
    space = light._snapshots.snapshot().profile.vector_spaces[0]
    ((_, labels, images),) = sample.rest([space])
    assert (len(images), set(labels) & set(sample.labels)) == (10, set())

    def separation(taught_by):
        projection = MetricTrainer(taught_by, [space], learn=True).metric()[0][space.key]
        vectors = projection.apply(space, np.array([image[space.key] for image in images]))
        cosines, same = vectors @ vectors.T, labels[:, None] == labels
        return cosines[same].mean() - cosines[~same].mean()

    assert separation(sample) > 1.05 * separation(replace(sample, rest=lambda _: iter(())))


def test_a_wrong_label_does_not_teach_the_metric():
    clean = synthetic(KEYS[0], spread=3)
    wrong = np.arange(160) % 16 == 5
    dirty = replace(clean, labels=np.where(wrong, clean.labels % 8 + 1, clean.labels))
    trainer = MetricTrainer(dirty, PROFILE.vector_spaces, learn=True)
    assert trainer.trusted[~wrong].all()
    assert trainer.trusted[wrong].mean() < 0.3


@pytest.mark.parametrize("most_images", [3000, 24], ids=["whole", "sampled"])
def test_answers_do_not_depend_on_the_order_of_arrival(tmp_path, leaves, monkeypatch, most_images):
    monkeypatch.setattr(sampling, "MOST_IMAGES", most_images)
    images = [(path.read_bytes(), path.parent.name) for path in sorted(leaves.glob("*/*.jpg"))]
    for data, _ in images[:2]:  # equal descriptors, so only the id can put one before the other
        pixels = np.array(Image.open(io.BytesIO(data)))
        pixels[0, 0, 0] ^= 1
        images.append((encoded(pixels, "PNG"), "twin"))
    answers = []
    for name, arriving, shards in (("one", images, 1), ("other", images[::-1], 3)):
        options = {"create": True, "profile": LIGHT_PROFILE, "shards": shards}
        with leafindex.open(tmp_path / name, **options) as index:
            monkeypatch.setattr(index._writer.refitter, "start_if_due", lambda: None)
            for data, label in arriving:
                index.add(data, label=label)
            refit(index._store, 1)
            queries = [images[0][0], *map(leaf_bytes, LABELS[:3])]
            answers.append(
                [
                    (index.identify(one), [m.id for m in index.search(one).matches])
                    for one in queries
                ]
            )
    assert answers[0] == answers[1]


def test_folds_keep_a_plant_whole_and_spread_a_labels_plants():
    plants = np.arange(12).repeat(3)
    folds = deal_folds(plants, (plants // 4).astype(np.int32), 4).reshape(3, 4, 3)
    assert (folds == folds[..., :1]).all()
    assert np.sort(folds[..., 0]).tolist() == [[0, 1, 2, 3]] * 3


def test_a_large_collection_is_sampled_evenly_by_label(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_IMAGES", 30)
    labels = np.repeat(np.arange(4, dtype=np.int32), [500, 900, 10, 40])
    chosen = sampling._balanced_choice(labels)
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
    profile = Profile.model_validate(
        {"name": "x", "channels": channels, "least_stops": floors, "absent_confident": 0}
    )
    models = make_fit(synthetic(KEYS[0], profile=profile), profile, 160, 2).models
    (stop,) = [model.stop_at for model in models if model.stop_at]
    assert floors[0] <= stop < floors[0] + 0.1


def test_odds_recover_a_known_logistic_curve():
    random = np.random.default_rng(0)
    strangeness = random.uniform(0.5, 1.5, 20_000)
    known = random.random(20_000) < 1 / (1 + np.exp(6 * (strangeness - 1)))
    odds = fit_odds([Signals(one, 0, 0) for one in strangeness], [0.5] * 20_000, known, known)
    assert (odds.bias, odds.strangeness) == pytest.approx((6, -6), abs=0.3)


def test_growth_by_a_tenth_brings_a_new_fit(light):
    fit = light._snapshots.catalogue().state.fit
    for seed in range(100, 105):
        assert light._snapshots.catalogue().state.fit == fit
        light.add(leaf_bytes(seed=seed), label="Drawn oak")
    light._writer.refitter.wait()
    assert light._snapshots.catalogue().state.fit != fit

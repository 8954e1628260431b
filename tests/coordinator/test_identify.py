import shutil
from dataclasses import replace

import numpy as np
import pytest

import leafindex
from leafindex.coordinator.identify import identify, run_stages
from leafindex.coordinator.query_image import QueryImage
from tests.helpers import LABELS, leaf_bytes, run_cli


@pytest.fixture
def without_willows(standard_folder, tmp_path):
    with leafindex.open(
        shutil.copytree(standard_folder, tmp_path / "index"), device="cpu"
    ) as index:
        index.remove(where={"label": "Drawn willow"})
        index._writer.wrote(ingest=True)
        yield index


def test_only_a_plant_that_the_index_has_is_confident(without_willows):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    assert without_willows.identify(leaf_bytes("Drawn oak")).confident
    for stranger in (leaf_bytes("Drawn willow"), noise, np.full_like(noise, 255)):
        assert not without_willows.identify(stranger).confident


def test_a_clear_case_never_pays_for_the_dear_channels(standard):
    snapshot, paid = standard._snapshots.snapshot(), []
    for label in LABELS:
        real = standard._queries.image(snapshot, leaf_bytes(label), None)
        counted = QueryImage(
            "", lambda channel, real=real: paid.append(channel.stage) or real.describe(channel)
        )
        assert identify(snapshot, [counted], snapshot.voters(), top=1).predictions[0].label == label
    assert paid.count(0) == 2 * len(LABELS)
    assert paid.count(2) < len(LABELS) / 2
    assert "sdepr" in standard.identify([leaf_bytes(), leaf_bytes(seed=101)]).channels


def test_the_genus_is_offered_when_its_species_cannot_be_told_apart(empty):
    for genus in LABELS[:4]:
        for seed in range(12):
            empty.add(leaf_bytes(genus, seed), label=f"{genus} {seed % 3}", genus=genus)
    empty._writer.wrote(ingest=True)
    answers = [empty.identify(leaf_bytes(genus)) for genus in LABELS[:4]]
    assert [(one.confident, one.taxon.rank, one.taxon.name) for one in answers] == [
        (False, "genus", genus) for genus in LABELS[:4]
    ]


def test_check_gives_each_verdict(light, light_folder, tmp_path):
    wrong = light.relabel(next(light.records({"label": "Drawn willow"})).id, "Drawn oak")
    alone = light.add(leaf_bytes("Drawn birch"), label="only one")
    lines = run_cli("check", "--index", light_folder, "--json").lines
    by_id = {line["ids"][0]: line for line in lines}
    assert (by_id[wrong.id]["verdict"], by_id[wrong.id]["alternative"]) == (
        "disagrees",
        "Drawn willow",
    )
    assert by_id[alone.id]["verdict"] == "no reference"
    assert len(lines) == 31
    assert sum(line["verdict"] == "agrees" for line in lines) >= 22

    for packet, species in enumerate(["Drawn laurel", "Drawn hawthorn"]):
        for seed in (100, 101):
            (path := tmp_path / "packets" / f"Drawn laurel_{packet}_{seed}.jpg").parent.mkdir(
                exist_ok=True
            )
            path.write_bytes(leaf_bytes(species, seed))
    packets = light.collection(tmp_path / "packets", name_pattern="{label}_{packet}_{n}")
    results = [
        (one.subject, one.verdict, len(one.ids)) for one in light.check(packets, group_by="packet")
    ]
    assert results == [("0", "agrees", 2), ("1", "disagrees", 2)]


def test_an_index_too_small_to_calibrate_says_so(empty, light, tmp_path):
    empty.add(leaf_bytes("Drawn oak"), label="Drawn oak")
    (birch := tmp_path / "birch.jpg").write_bytes(leaf_bytes("Drawn birch"))
    answer = empty.identify(birch)
    assert (answer.calibrated, answer.confident, answer.predictions[0].score) == (False, False, 1)
    assert light.identify(birch).calibrated
    done = run_cli("identify", birch, "--index", tmp_path / "empty.index")
    assert "calibrated" in done.stdout
    assert "not chances of being right" in done.stderr


def test_the_same_evidence_scores_lower_in_an_index_of_few_labels(light):
    snapshot = light._snapshots.snapshot()
    query = light._queries.image(snapshot, leaf_bytes(), None)
    result = run_stages(snapshot, query, snapshot.voters(), snapshot.profile.stages())
    few, many = (result.model.calibrated(result.scores, n).probabilities[0] for n in (6, 600))
    assert few == result.scores.probabilities[0] < many


def test_examples_are_the_closest_images_whatever_the_handicaps(light):
    snapshot = light._snapshots.snapshot()
    query = light._queries.image(snapshot, leaf_bytes(), None)
    result = run_stages(snapshot, query, snapshot.voters(), snapshot.profile.stages())
    closest = [
        match.id for match in light.search(leaf_bytes()).matches if match.label == "Drawn oak"
    ]
    assert light.identify(leaf_bytes()).predictions[0].examples == closest[:4]

    ordinals = result.evidence.ordinals
    first_is_alike = replace(result.evidence, alike=ordinals == result.scores.ranking[0])
    scores = result.model.model_copy(update={"handicaps": (100, 0)}).label_scores(
        first_is_alike, snapshot.candidates(ordinals), snapshot.profile, 6
    )
    assert scores.ranking.tolist() == result.scores.ranking.tolist()


def test_the_plain_vote_is_a_setting(light):
    assert any(model.ridge for model in light._snapshots.snapshot().fit.models)
    light.configure(ridge=False)
    assert not any(model.ridge for model in light._snapshots.snapshot().fit.models)
    assert light.identify(leaf_bytes()).predictions[0].label == "Drawn oak"


def test_a_label_that_the_fit_doubts_has_no_vote_until_it_changes(empty, monkeypatch):
    monkeypatch.setattr(empty._writer.refitter, "start_if_due", lambda: None)
    for label in LABELS[:3]:
        for seed in range(12):
            empty.add(leaf_bytes(label, seed), label=label)
    image = leaf_bytes(LABELS[0], 50)
    wrong = empty.add(image, label=LABELS[1])
    empty._writer.wrote(ingest=True)
    assert empty.identify(image).predictions[0].label == LABELS[0]
    assert empty.search(image).matches[0].id == wrong.id
    empty.relabel(wrong.id, "a new species")
    assert empty.identify(image).predictions[0].examples == [wrong.id]

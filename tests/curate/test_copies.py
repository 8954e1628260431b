import shutil
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import leafindex
from benchmarks.copies import CHANGES
from leafindex.cli.drawn import draw_leaf
from leafindex.store.groups import joined
from tests.helpers import LIGHT_PROFILE, encoded, leaf_bytes, real_leaves


def oak(seed=0, side=640):
    return Image.fromarray(draw_leaf("Drawn oak", seed)).resize((side, side))


def copies(image):
    random = np.random.default_rng(0)
    return {kind: encoded(change(image, random), quality=70) for kind, change in CHANGES.items()}


def folder_of(folder, images):
    folder.mkdir(parents=True)
    for name, data in images.items():
        (folder / f"{name}.jpg").write_bytes(data)
    return folder


def sightings(index):
    return {record.id: record.sighting for record in index.records()}


@pytest.mark.parametrize("side", [224, 640])
def test_search_marks_each_kind_of_copy_and_no_other_leaf(light, side):
    original = light.add(encoded(oak(50, side), quality=90))
    for kind, copy in copies(oak(50, side)).items():
        marked = [match.id for match in light.search(copy, top=31).matches if match.duplicate]
        assert marked == [original.id], kind


def test_a_search_outlives_a_store_that_hangs(light, monkeypatch):
    copy, back = copies(oak())["re-saved"], threading.Event()
    original = light.search(copy).matches[0]
    assert original.duplicate
    monkeypatch.setattr("leafindex.coordinator.search._STORE_SECONDS", 0.05)
    monkeypatch.setattr("leafindex.store.catalogue.Catalogue.cells", lambda *_: back.wait())
    found = light.search(copy)
    back.set()
    assert found.missing == ["thumbnails"]
    assert found.matches[0] == original.model_copy(update={"duplicate": False})


def test_drawn_leaves_of_one_species_are_never_joined(empty, tmp_path):
    plain = {
        f"{name} {seed}": encoded(Image.fromarray(draw_leaf(name, seed)).resize((224, 224)))
        for name in ("Drawn laurel", "Drawn willow")
        for seed in range(15)
    }
    empty.ingest(folder_of(tmp_path / "plain", plain))
    assert set(sightings(empty).values()) == {None}


def test_leaves_on_one_patterned_table_are_not_copies(empty):
    table = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    for lobes in (3, 5):
        picture = Image.fromarray(table).resize((640, 640))
        ImageDraw.Draw(picture).regular_polygon((320, 320, 50), lobes, fill=(40, 110, 40))
        empty.add(picture)
    assert list(empty.duplicates()) == []


def test_a_leaf_on_another_paper_is_the_same_leaf_but_not_the_same_picture(light):
    pixels = draw_leaf("Drawn oak", 0)
    pink = np.where(pixels.min(axis=2, keepdims=True) > 225, np.uint8([235, 170, 190]), pixels)
    pink[20:40, 20:200] = 0
    light.add(pink)
    (pair,) = light.duplicates()
    assert pair.earlier.source.endswith("Drawn oak/0.jpg")
    assert 0.5 <= pair.score < 0.8


def test_identical_files_are_listed_with_their_sources_and_claims(empty, tmp_path):
    for label in ("Oak", "Elm"):
        folder_of(tmp_path / "photos" / label, {"leaf": leaf_bytes()})
    empty.ingest(tmp_path / "photos")
    (pair,) = empty.duplicates()
    assert (pair.score, pair.earlier.id) == (1, pair.later.id)
    assert {(one.label, one.source) for one in (pair.earlier, pair.later)} == {
        (label, str(tmp_path / "photos" / label / "leaf.jpg")) for label in ("Oak", "Elm")
    }
    assert list(empty.review()) == []


def test_sightings_are_the_same_however_the_images_arrive(empty, tmp_path):
    images = copies(oak()) | {"original": encoded(oak()), "other": encoded(oak(1))}
    empty.ingest(folder_of(tmp_path / "photos", images))
    found = sightings(empty)
    shared = [id for id, sighting in found.items() if sighting]
    assert len(shared) == 7
    assert {found[id] for id in shared} == {min(shared)}
    with leafindex.open(tmp_path / "singly", create=True, profile=LIGHT_PROFILE) as singly:
        for name in sorted(images):
            singly.add(images[name])
        assert sightings(singly) == found


def test_an_index_from_before_gets_sightings_without_its_sources(empty, tmp_path, monkeypatch):
    folder = folder_of(tmp_path / "photos", copies(oak()))
    with monkeypatch.context() as before:
        before.setattr("leafindex.index.writer.find_sightings", lambda *_: None)
        empty.ingest(folder)
    shutil.rmtree(folder)
    assert set(sightings(empty).values()) == {None}
    empty.compact()
    assert set(sightings(empty).values()) == {min(sightings(empty))}
    commit = empty.info().commit
    empty.compact()
    assert empty.info().commit == commit


def test_a_restored_image_is_with_the_copy_that_came_meanwhile(empty):
    first = empty.add(oak())
    empty.remove(first.id)
    reply = empty.contribute(copies(oak())["halved"], {})
    assert reply.duplicates == []
    empty.restore(first.id)
    assert set(sightings(empty).values()) == {min(first.id, reply.record.id)}


def test_copies_do_not_vouch_for_a_label_nor_accuse_their_original(light, tmp_path):
    wrong = copies(Image.fromarray(draw_leaf("Drawn willow", 0)))
    outside = folder_of(tmp_path / "photos" / "Drawn oak", wrong).parent
    light.ingest(outside)
    disputed = [check for check in light.check() if check.verdict == "disagrees"]
    assert {check.subject for check in disputed} == {str(one) for one in outside.rglob("*.jpg")}
    assert {check.alternative for check in disputed} == {"Drawn willow"}
    assert {check.verdict for check in light.check(outside)} == {"disagrees"}


def test_check_says_what_a_label_with_no_reference_looks_like(light):
    typo = light.add(leaf_bytes("Drawn willow"), label="Drawn wilow")
    (check,) = light.check(where={"id": typo.id})
    assert (check.verdict, check.alternative) == ("no reference", "Drawn willow")
    assert check.alternative_confident
    assert [typo.id] in [found.ids for found in light.review()]


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=1, max_size=14))
def test_groups_are_the_images_that_a_chain_of_plants_and_sightings_connects(codes):
    plants, seen = np.array(codes, np.int32).T
    linked = sum((one[:, None] == one) & (one > 0) for one in (plants, seen)).astype(float)
    groups = joined(plants, seen)
    expected = np.linalg.matrix_power(linked, len(codes)) > 0
    assert np.array_equal((groups[:, None] == groups) & (groups > 0), expected)


def test_real_leaves_beside_one_ruler_stay_apart_and_their_copies_do_not(empty, tmp_path):
    paths = sorted(real_leaves("rulers").rglob("*.jpg"))[:60:4]
    originals = {str(at): path.read_bytes() for at, path in enumerate(paths)}
    empty.ingest(folder_of(tmp_path / "rulers", originals))
    assert set(sightings(empty).values()) == {None}
    with Image.open(paths[0]) as image:
        for kind, copy in copies(image).items():
            assert sum(match.duplicate for match in empty.search(copy, top=15).matches) == 1, kind

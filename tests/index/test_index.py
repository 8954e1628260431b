import threading

import numpy as np
import pytest
from PIL import Image

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.fit.refit import refit
from leafindex.match.vectors.shard import Shard
from tests.helpers import LABELS, LIGHT_PROFILE, encoded, leaf_bytes


@pytest.mark.parametrize("label", LABELS)
def test_identifies_an_unseen_leaf(standard, label):
    answer = standard.identify(leaf_bytes(label))
    scores = [prediction.score for prediction in answer.predictions]
    assert answer.predictions[0].label == label
    assert scores == sorted(scores, reverse=True)
    assert 0.5 < sum(scores) <= 1 + 1e-9
    assert standard.get(answer.predictions[0].examples[0]).label == label


def test_search_uses_every_channel_and_finds_the_image_itself(standard, leaves):
    path = leaves / "Drawn birch" / "3.jpg"
    found = standard.search(path, top=4)
    assert found.channels == ["semantic", "local", "shape", "sdepr"]
    assert found.matches[0].source == str(path)
    assert [match.duplicate for match in found.matches] == [True, False, False, False]
    assert {match.label for match in found.matches} == {"Drawn birch"}


def test_channels_that_need_an_outline_sit_out_without_one(standard):
    leaf = draw_leaf("Drawn oak", 100)
    thicket = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    thicket = np.asarray(Image.fromarray(thicket).resize((640, 640)))
    answer = standard.search(np.where(leaf.min(axis=2, keepdims=True) > 200, thicket, leaf))
    assert answer.channels == ["semantic", "local"]
    assert answer.matches


def test_every_form_of_input_gives_one_answer(light, leaves):
    path = leaves / "Drawn oak" / "0.jpg"
    forms = [path, str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))]
    first, *others = (light.search(form).matches for form in forms)
    assert others == [first] * 4


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (b"", "empty"),
        (b"plain text", "not an image"),
        ("nowhere.jpg", "nowhere.jpg: cannot be read"),
        (np.zeros((40, 40, 3)), "must be uint8"),
        (42, "no path"),
    ],
)
def test_bad_input_is_named(light, image, cause):
    with pytest.raises(leafindex.BadInputError, match=cause):
        light.identify(image)


def test_a_new_label_with_one_image_is_found_at_once(light):
    assert light.identify(leaf_bytes()).predictions[0].label == "Drawn oak"
    record = light.add(leaf_bytes(), label=" Quercus  ilex", external_id=8841, site="north")
    assert (record.label, record.external_id, record.extra) == (
        "Quercus ilex",
        "8841",
        {"site": "north"},
    )
    assert light.identify(leaf_bytes()).predictions[0].label == "Quercus ilex"
    assert light.get("8841") == record


def test_an_upload_keeps_its_original_and_adding_twice_changes_nothing(light, light_folder):
    record = light.add(leaf_bytes(), label="Drawn oak")
    before = light.info()
    assert light.add(leaf_bytes(), label="Drawn oak") == record
    assert light.info() == before
    assert (light_folder / "originals" / record.id).read_bytes() == leaf_bytes()


def test_two_labels_for_one_image_do_not_vote_until_settled(light, tmp_path):
    for name in ("first-a.jpg", "second-b.jpg"):
        (tmp_path / name).write_bytes(leaf_bytes())
        light.ingest(tmp_path / name, name_pattern="{label}-{external_id}")
    record = light.get("a")
    assert (record.label, record.conflict) == (None, ("first", "second"))
    assert light.get("a") == light.get("b") == record
    assert light.identify(leaf_bytes()).predictions[0].label == "Drawn oak"
    assert light.search(leaf_bytes()).matches[0].id == record.id
    assert light.relabel("b", "second").conflict == ()
    assert light.identify(leaf_bytes()).predictions[0].label == "second"


def test_a_removed_image_is_hidden_until_restored(light):
    record = light.add(leaf_bytes(), label="Drawn oak")
    assert light.remove(record.id) == [record]
    assert record.id not in [match.id for match in light.search(leaf_bytes(), top=50).matches]
    with pytest.raises(leafindex.RemovedError):
        light.add(leaf_bytes())
    assert light.restore(record.id) == [record]
    assert light.search(leaf_bytes()).matches[0].id == record.id


def test_removal_is_all_or_nothing_and_needs_a_target(light):
    first = next(light.records())
    with pytest.raises(leafindex.NotFoundError):
        light.remove(first.id, "unknown")
    with pytest.raises(leafindex.UsageError):
        light.remove(where={})
    assert len(light.remove(where={"label": "Drawn oak"}, dry_run=True)) == 5
    assert len(light) == 30


def test_an_external_id_that_names_two_images_is_refused(light):
    ids = [light.add(leaf_bytes(seed=seed), external_id="same").id for seed in (100, 101)]
    with pytest.raises(leafindex.UsageError, match=ids[1]):
        light.remove("same")


def test_filters_apply_before_the_shortlist(light):
    where = {"label": ["Drawn willow", "Drawn laurel"]}
    assert {match.label for match in light.search(leaf_bytes(), where=where).matches} == set(
        where["label"]
    )
    assert light.identify(leaf_bytes(), where={"label": "none such"}).predictions == []
    with pytest.raises(leafindex.UsageError, match="colour"):
        light.search(leaf_bytes(), where={"colour": "red"})


def test_local_matches_are_the_same_with_any_number_of_shards(light, light_folder):
    """Shortlists that cut are compared in tests/cluster/test_shards.py."""
    with leafindex.open(light_folder, shards=4) as sharded:
        assert sharded.search(leaf_bytes(), top=30) == light.search(leaf_bytes(), top=30)
        assert sharded.identify(leaf_bytes()) == light.identify(leaf_bytes())


def test_another_handle_sees_each_write(light, light_folder):
    with leafindex.open(light_folder) as other:
        other.search(leaf_bytes())
        record = light.add(leaf_bytes(), label="new")
        assert other.search(leaf_bytes()).matches[0].id == record.id
        light.relabel(record.id, "newer")
        assert other.search(leaf_bytes()).matches[0].label == "newer"


def test_racing_writers_lose_and_double_nothing(empty):
    def write(seeds):
        with leafindex.open(empty._store.blobs.uri) as index:
            for seed in seeds:
                index.add(leaf_bytes(seed=seed), label="Drawn oak")

    threads = [
        threading.Thread(target=write, args=[range(start, start + 6)]) for start in (0, 3, 6)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len({record.id for record in empty.records()}) == len(empty) == 12


def test_an_empty_index_and_a_blank_query_give_empty_answers(empty, light):
    assert empty.search(leaf_bytes()).matches == []
    assert empty.identify(leaf_bytes()).predictions == []
    assert not light.identify(np.full((300, 300, 3), 255, np.uint8)).confident


def test_a_thumbnail_carries_no_metadata(light):
    exif = Image.Exif()
    exif[0x010F] = "secret camera"
    record = light.add(encoded(draw_leaf("Drawn oak", 100), exif=exif))
    assert light.thumbnail(record.id).startswith(b"\xff\xd8")
    assert b"secret" not in light.thumbnail(record.id)


def test_opening_refuses_what_would_surprise(tmp_path, light_folder, leaves):
    with pytest.raises(leafindex.NotFoundError):
        leafindex.open(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()
    with pytest.raises(leafindex.UsageError, match="other files"):
        leafindex.open(leaves, create=True, profile=LIGHT_PROFILE)
    with pytest.raises(leafindex.UsageError, match="created with the profile light"):
        leafindex.open(light_folder, create=True, profile="fast")


def test_sketches_find_what_exact_search_finds_with_any_number_of_shards(
    light, light_folder, monkeypatch
):
    monkeypatch.setattr("leafindex.fit.refit.EXACT_UP_TO", 0)
    refit(light._store, 1)
    exact = light.search(leaf_bytes(), top=30)
    monkeypatch.setattr("leafindex.coordinator.retriever.EXACT_UP_TO", 0)
    monkeypatch.setattr("leafindex.coordinator.retriever._RESCORED_PER_HIT", 2)
    query = light._queries.image(light._snapshots.snapshot(), leaf_bytes(), None)
    descriptors, shortlists = (
        query.descriptors(light._snapshots.snapshot().profile.select(["shape"])),
        [],
    )
    for shards in (1, 3):
        index = leafindex.open(light_folder, shards=shards)
        assert index.search(leaf_bytes(), top=30) == exact
        snapshot = index._snapshots.snapshot()
        assert snapshot.fit.metric["shape/geometry"].sketch is not None
        shortlists.append(
            snapshot.retriever.gather(descriptors, snapshot.catalogue.alive, 3).ordinals.tolist()
        )
    assert shortlists[0] == shortlists[1]
    assert {record.label for record in snapshot.catalogue.records(shortlists[0])} == {"Drawn oak"}


def test_only_near_cells_are_read_unless_a_filter_has_emptied_them(
    light, light_folder, monkeypatch
):
    monkeypatch.setattr("leafindex.fit.refit.EXACT_UP_TO", 0)
    monkeypatch.setattr("leafindex.fit.discriminant._IMAGES_PER_CELL", 5)
    refit(light._store, 1)
    snapshot = light._snapshots.snapshot()
    query = light._queries.image(snapshot, leaf_bytes(), None)
    query = query.descriptors(snapshot.profile.select(["shape"]))
    filters = [None, *({"label": label} for label in light.labels())]

    def shortlists(index):
        retriever = index._snapshots.snapshot().retriever
        masks = map(snapshot.catalogue.matching, filters)
        return [retriever.gather(query, mask, 1).ordinals.tolist() for mask in masks]

    exact, probes, ask = shortlists(light), [], Shard.shortlist
    monkeypatch.setattr("leafindex.coordinator.retriever.EXACT_UP_TO", 0)
    monkeypatch.setattr("leafindex.coordinator.retriever.SKETCHES_READ", 1)
    monkeypatch.setattr("leafindex.coordinator.retriever._RESCORED_PER_HIT", 1)
    monkeypatch.setattr(Shard, "shortlist", lambda *args: (probes.append(args[-1]), ask(*args))[1])
    found = shortlists(light)
    assert probes[0] == 1 < max(probes) == len(snapshot.fit.metric["shape/geometry"].centres)
    assert set(found[0]) & set(exact[0])
    assert all(found)
    assert shortlists(leafindex.open(light_folder, shards=3)) == found

import pytest
from PIL import Image, ImageDraw

import leafindex
from leafindex.cli.drawn import draw_leaf
from leafindex.curate import arrival
from leafindex.records import UNCHECKED, image_id
from tests.helpers import LABELS, encoded, leaf_bytes

ANN, BOB = (leafindex.Contributor(name, curates=False) for name in ("ann", "bob"))


def send(index, image, label, by=ANN):
    return index.contribute(image, {"label": label}, by=by)


def answers(index):
    return [index.identify(leaf_bytes(label, 200)).predictions for label in LABELS]


def votes(index, id):
    snapshot = index._snapshots.snapshot()
    return bool(snapshot.voters()[snapshot.catalogue.find(id)])


def fern(leaflets=9):
    """Like none of the drawn species."""
    picture = Image.new("RGB", (640, 640), "white")
    draw = ImageDraw.Draw(picture)
    draw.line([(320, 60), (320, 600)], "darkgreen", 8)
    for at in range(leaflets):
        y, reach = 90 + 450 * at // leaflets, 60 + 18 * at
        draw.line([(320 - reach, y - 40), (320, y), (320 + reach, y - 30)], "darkgreen", 16)
    return encoded(picture)


def test_re_saves_under_another_label_are_held_and_change_no_answer(light):
    before = answers(light)
    for quality in (50, 60, 70):
        reply = send(light, encoded(draw_leaf("Drawn oak", 0), quality=quality), "spam")
        assert reply.record.held == "the index has this very leaf as Drawn oak"
        assert (reply.check.verdict, reply.check.alternative) == ("no reference", "Drawn oak")
    assert answers(light) == before
    assert reply.record.id in [one.id for one in light.search(draw_leaf("Drawn oak", 0)).matches]


def test_wrong_leaves_do_not_vouch_for_each_other_nor_teach_the_fit(light):
    before = answers(light)
    for seed in range(100, 103):
        reply = send(light, leaf_bytes("Drawn willow", seed), "Drawn oak")
        assert reply.record.held == "it looks like Drawn willow, not like Drawn oak"
    assert [one.id for one in light.held()][-1] == reply.record.id
    assert list(light.review())[:3] == list(light.held())
    light._writer.refitter.now()
    assert answers(light) == before


def test_a_right_label_and_a_new_species_count_at_once(light):
    assert votes(light, send(light, leaf_bytes(), "Drawn oak").record.id)
    assert send(light, fern(), "Fern").record.held is None
    assert light.identify(fern()).predictions[0].label == "Fern"


def test_a_keys_uploads_are_references_only_for_others_until_they_are_confirmed(empty):
    first = send(empty, leaf_bytes(seed=1), "Oak").record
    assert send(empty, leaf_bytes(seed=2), "Oak").check.verdict == "no reference"
    empty.relabel(first.id, "Oak")
    assert send(empty, leaf_bytes(seed=3), "Oak").check.verdict == "agrees"
    send(empty, leaf_bytes("Drawn willow", 1), "Willow")
    assert send(empty, leaf_bytes("Drawn willow", 2), "Willow", BOB).check.verdict == "agrees"


def test_a_label_that_is_often_held_takes_the_keys_earlier_uploads_with_it(light):
    slipped = send(light, fern(), "spam").record
    assert not slipped.held
    for seed in (0, 1):
        send(light, encoded(draw_leaf("Drawn oak", seed), quality=50), "spam")
    assert light.get(slipped.id).held == "several images that this key sent as spam are held"
    assert not send(light, fern(6), "spam", BOB).record.held


@pytest.mark.parametrize("label", ["Drawn oak", "Drawn willow"])
def test_a_curator_releases_by_confirming_or_relabelling_and_undo_holds_again(light, label):
    id = send(light, leaf_bytes("Drawn willow"), "Drawn oak").record.id
    assert light.relabel(id, label).held is None
    assert votes(light, id)
    light.undo()
    assert light.get(id).held.startswith("it looks like Drawn willow")


def test_ingesting_the_image_under_its_label_releases_it(light, tmp_path):
    id = send(light, leaf_bytes("Drawn willow"), "Drawn oak").record.id
    (folder := tmp_path / "photos" / "Drawn oak").mkdir(parents=True)
    (folder / "leaf.jpg").write_bytes(leaf_bytes("Drawn willow"))
    light.ingest(folder.parent)
    assert votes(light, id)


def test_a_label_that_is_changed_or_sent_later_is_checked_too(light):
    id = send(light, leaf_bytes("Drawn willow"), "Drawn willow").record.id
    assert light.edit(id, {"label": "Drawn oak"}, by=ANN).held.startswith("it looks like")
    assert light.edit(id, {"license": "CC0"}, by=ANN).held.startswith("it looks like")
    assert light.edit(id, {"label": "Drawn willow"}, by=ANN).held is None
    send(light, leaf_bytes(), None)
    assert send(light, leaf_bytes(), "Drawn willow").record.held.startswith("it looks like")
    assert light.edit(image_id(leaf_bytes()), {"label": None}, by=ANN).held is None


def test_a_curators_wrong_label_is_doubted_but_not_held(light):
    reply = send(light, leaf_bytes("Drawn willow"), "Drawn oak", leafindex.Contributor("eve"))
    assert (reply.check.verdict, reply.record.held) == ("disagrees", None)


def test_no_commit_lets_a_label_vote_before_it_is_checked(light, monkeypatch):
    image, seen, commit = leaf_bytes("Drawn willow"), [], light._store.commit

    def watched(plan):
        catalogue = commit(plan)
        seen.append(bool(catalogue.voters()[catalogue.find(image_id(image))]))
        return catalogue

    id = send(light, image, None).record.id
    monkeypatch.setattr(light._store, "commit", watched)
    send(light, image, "Drawn oak")
    light.edit(id, {"label": "Drawn birch"}, by=ANN)
    image = leaf_bytes("Drawn willow", 101)
    send(light, image, "Drawn oak")
    assert len(seen) >= 6
    assert not any(seen)


def test_a_label_that_cannot_be_checked_waits_for_the_next_compaction(light, monkeypatch):
    def unavailable(*_):
        raise leafindex.UnavailableError("no answer from: shard 0")

    with monkeypatch.context() as outage:
        outage.setattr(arrival, "copies_of", unavailable)
        reply = send(light, leaf_bytes(), "Drawn oak")
    assert (reply.record.held, reply.check) == (UNCHECKED, None)
    light.compact()
    assert votes(light, reply.record.id)

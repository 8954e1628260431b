"""Labels are corrected, renamed and disputed, and mistakes are taken back."""

import csv
import shutil

import pytest

import leafindex
from tests.living.test_files import labels, nightly
from tests.reliability.tiny import image
from tests.sources.helpers import write

START = {"1": "oak", "2": "oak", "3": "maple", "4": "maple"}
ANN = leafindex.Contributor("ann", curates=False)


def edited_export(index, path, changes):
    index.export(path)
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(row | changes.get(row["external_id"], {}) for row in rows)
    return path


def test_an_edited_export_holds(index, photos, tmp_path):
    write(photos, {"maple/z3.png": image(3), "maple/4.json": '{"license": "CC0"}'})
    index.ingest(photos)
    index.relabel("2", "holm oak")
    changes = {name: {"label": "elm"} for name in "123"} | {"4": {"license": "CC-BY"}}
    table = edited_export(index, tmp_path / "e.csv", changes)
    assert index.ingest(photos, metadata=table, update=True).updated == 4
    expected = {"1": "elm", "2": "elm", "3": "elm", "4": "maple"}
    assert labels(index) == expected
    index.ingest(photos, update=True)
    assert (labels(index), index.get("4").license) == (expected, "CC-BY")
    index.relabel("2", "ash")
    index.ingest(photos, metadata=table, update=True)
    assert labels(index)["2"] == "ash"


def test_the_unedited_rows_of_an_export_overrule_nobody(index, photos, tmp_path):
    index.relabel("1", "first thought")
    table = edited_export(index, tmp_path / "e.csv", {})
    index.relabel("1", "second thought")
    index.ingest(photos, metadata=table, update=True)
    assert index.relabel_from(table) == []
    (photos / "maple").rename(photos / "Acer")
    index.ingest(photos, update=True)
    assert labels(index) == {"1": "second thought", "2": "oak", "3": "Acer", "4": "Acer"}


def test_a_claim_that_is_outranked_is_reported(index, photos, tmp_path):
    index.relabel("1", "holm oak")
    table = write(tmp_path, {"t.csv": "file,label\n1.png,elm\n2.png,elm"}) / "t.csv"
    report = index.ingest(photos, metadata=table, update=True)
    assert (report.updated, report.overruled) == (2, 1)
    table.write_text("file,label\n2.png,oak")
    index.ingest(photos, metadata=table, update=True)
    assert labels(index) == START | {"1": "holm oak"}


def test_undo_restores_labels_and_aliases_after_a_merge(index, photos):
    index.edit("1", {"genus": "Quercus"})
    index.rename({"oak": "maple"})
    write(photos, {"oak/5.png": image(5), "maple/6.png": image(6), "oak/2.png": image(2, "tag")})
    nightly(index, moved := shutil.move(photos, photos.with_name("moved")), update=True)
    index.compact()
    assert (index.labels(), index.undo().action) == ({"maple": 6}, "undo")
    expected = START | {"5": "oak", "6": "maple"}
    assert (labels(index), index.aliases(), index.get("1").genus) == (expected, {}, "Quercus")
    nightly(index, moved, update=True)
    assert (labels(index), index.add(image(7), label="oak").label) == (expected, "oak")


def test_undo_walks_back_and_can_itself_be_undone(index, command):
    index.relabel("1", "elm")
    index.remove("2")
    index.rename({"maple": "Acer"})
    status, events, _ = command("history")
    assert [one["action"] for one in events] == ["rename", "remove", "relabel", "ingest", "create"]
    assert (events[0]["summary"], events[0]["images"]) == ("label: maple -> Acer (2)", 2)
    undone = [command("undo")[1][0] for _ in range(3)]
    assert (status, labels(index), index.removed()) == (0, START, [])
    with pytest.raises(leafindex.NotFoundError, match="no relabel, rename or removal"):
        index.undo()
    with pytest.raises(leafindex.UsageError, match="undone already"):
        index.undo(events[0]["commit"])
    index.undo(undone[0]["commit"])
    assert (index.labels(), index.aliases()) == ({"Acer": 2, "oak": 2}, {"maple": "Acer"})
    assert [one.action for one in index.history("1")] == ["undo", "relabel"]


def test_undo_leaves_what_was_decided_since(index):
    index.rename({"oak": "elm"})
    commit = index.info().commit
    index.relabel("1", "ash")
    index.undo(commit)
    assert labels(index) == START | {"1": "ash"}


def test_an_ingest_and_a_setting_can_be_undone(index, photos):
    write(photos, {"oak/5.png": image(5)})
    nightly(index, photos)
    index.configure(voters=3)
    configured, ingested, *_ = index.history()
    index.undo(ingested.commit)
    index.undo(configured.commit)
    assert (labels(index), index.configure()["voters"]) == (START, 20)


@pytest.mark.parametrize(
    "maps",
    [[{"oak": "maple", "maple": "oak"}], [{"oak": "x"}, {"maple": "oak"}, {"x": "maple"}]],
    ids=["at once", "by a third name"],
)
def test_a_swap_holds_and_flips_no_later_label(index, photos, maps):
    for names in maps:
        index.rename(names)
    nightly(index, photos, update=True)
    assert labels(index) == {"1": "maple", "2": "maple", "3": "oak", "4": "oak"}
    assert [index.add(image(7 + at), label=one).label for at, one in enumerate(START.values())] == [
        *START.values()
    ]


def test_old_names_that_match_nothing_are_reported(index, command, tmp_path):
    write(tmp_path, {"none.csv": "old,new\nOak,x", "some.csv": "old,new\nOak,x\noak,y"})
    status, _, messages = command("relabel", "--map", tmp_path / "none.csv")
    assert (status, "'Oak'" in messages, index.aliases()) == (1, True, {})
    assert command("relabel", "--map", tmp_path / "some.csv")[0] == 3
    assert index.aliases() == {"oak": "y"}


def test_aliases_apply_to_every_way_of_setting_a_label(index, tmp_path):
    index.rename({"oak": "Quercus"})
    index.relabel("3", "oak")
    index.relabel_from(write(tmp_path, {"t.csv": "external_id;label\n4;oak"}) / "t.csv")
    mine = index.contribute(image(5), {"label": "elm"}, by=ANN).record
    index.edit(mine.id, {"label": "oak"}, by=ANN)
    assert index.labels() == {"Quercus": 5}


def test_a_mistyped_label_that_is_put_back_loses_nothing(index):
    fields = {
        "label": "Quercus ilex",
        "genus": "Quercus",
        "family": "Fagaceae",
        "common_name": "holm",
    }
    before = index.add(image(5), **fields)
    assert (
        index.relabel(before.id, "Qurcus ilex").fields().keys().isdisjoint(["genus", "common_name"])
    )
    assert index.relabel(before.id, "Quercus ilex").fields() == before.fields()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("id,label\n1,elm\n99,elm", "line 3: no image"),
        ("id,label\n1,elm\n1,ash", "line 3: an earlier line"),
        ("number,name\n1,elm", "its header must name"),
    ],
)
def test_a_faulty_table_relabels_nothing(index, tmp_path, table, cause):
    with pytest.raises(leafindex.BadInputError, match=cause):
        index.relabel_from(write(tmp_path, {"t.csv": table}) / "t.csv")
    assert labels(index) == START


def test_a_conflict_is_listed_until_it_is_settled(index, photos, command, tmp_path):
    write(photos, {"maple/z1.png": image(1), "oak/z3.png": image(3)})
    index.ingest(photos)
    claims = [("oak", f"{photos}/oak/1.png"), ("maple", f"{photos}/maple/z1.png")]
    (info,) = command("info")[1]
    listed = info["conflicting"][index.get("1").id]
    assert [(one["label"], one["source"]) for one in listed] == claims
    assert (info["conflicts"], info["unlabelled"]) == (2, 0)
    assert index.export(tmp_path / "c.csv", where={"conflict": "yes"}) == 2
    assert (
        "; ".join(f"{label} ({path})" for label, path in claims) in (tmp_path / "c.csv").read_text()
    )
    index.relabel("1", "oak")
    (photos / "oak/z3.png").unlink()
    assert (index.ingest(photos).conflicts, index.info().conflicts, labels(index)) == ({}, 0, START)


@pytest.mark.parametrize("name", ["sighting", "held", "conflict", "history"])
def test_a_field_of_ones_own_may_have_any_name(index, name):
    record = index.add(image(5), **{name: "12"})
    assert list(index.records({name: "12"})) == [record]

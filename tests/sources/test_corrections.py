import csv
import gc
import json
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest

from leafindex import UsageError
from leafindex.describe.extractor import Extractor
from leafindex.index.table_files import write_spreadsheet
from leafindex.match.stored import stored_descriptors
from leafindex.records import near_twins
from tests.helpers import LIGHT_PROFILE, leaf_bytes, run_cli
from tests.sources.helpers import write

AWKWARD = ["015", "=1+1", "1E5", "3-4", "+cmd", "@x", "1.10", "1234567890123456789"]


def by_name(index):
    return {record.source.rpartition("/")[2]: record for record in index.records()}


def test_update_applies_a_changed_table_without_describing(empty, flat, tmp_path, monkeypatch):
    table = tmp_path / "t.csv"
    table.write_text("file,label,site\noak0.jpg,oak,north\noak1.jpg,oak,north\nbirch0.jpg,birch,")
    empty.ingest(flat, metadata=table)
    empty.relabel(by_name(empty)["oak1.jpg"].id, "by hand")
    monkeypatch.delattr(Extractor, "describe")
    table.write_text("file,label,site\noak0.jpg,holm oak,south\noak1.jpg,holm oak,south")
    assert empty.ingest(flat, metadata=table).outdated == 2
    report = empty.ingest(flat, metadata=table, update=True)
    assert (report.updated, report.rejected) == (2, 0)
    assert {name: (one.label, one.extra) for name, one in by_name(empty).items() if one.label} == {
        "oak0.jpg": ("holm oak", {"site": "south"}),
        "oak1.jpg": ("by hand", {"site": "south"}),
        "birch0.jpg": ("birch", {}),
    }


def test_a_merge_is_one_commit_and_holds_for_later_images(empty, photos):
    empty.ingest(photos)
    before = empty._snapshots.catalogue().state
    counts = empty.rename({"Drawn  oak": "Tree", "Drawn birch": "Tree", "absent": "Tree"})
    assert counts == {"Drawn oak": 2, "Drawn birch": 2, "absent": 0}
    assert len(empty._snapshots.catalogue().state.segments) == len(before.segments) + 1
    empty.rename({"Tree": "Timber"})
    write(photos, {"Drawn oak/new.jpg": leaf_bytes()})
    report = empty.ingest(photos, update=True)
    assert (report.added, report.updated, report.conflicts) == (1, 0, {})
    assert empty.add(leaf_bytes(seed=101), label="Drawn birch").label == "Timber"
    assert empty.labels() == {"Drawn willow": 2, "Timber": 6}


def test_a_rename_can_be_undone_moves_the_genus_and_settles_conflicts(empty, tmp_path):
    moved = empty.add(leaf_bytes(), label="Sorbus aria", genus="Sorbus").id
    empty.ingest(
        write(tmp_path / "in", dict.fromkeys(["oak/1.jpg", "Oak/1.jpg"], leaf_bytes(seed=101)))
    )
    (disputed,) = (record.id for record in empty.records({"conflict": "yes"}))
    empty.rename({"Sorbus aria": "Aria edulis", "Oak": "oak"})
    assert (empty.get(moved).genus, empty.get(disputed).label) == ("Aria", "oak")
    empty.rename({"Aria edulis": "Sorbus aria"})
    assert empty.aliases() == {"Aria edulis": "Sorbus aria", "Oak": "oak"}


def test_renames_that_could_mean_two_things_are_refused(empty):
    empty.add(leaf_bytes(), label="a")
    empty.rename({"a": "b"})
    for names in ({"x": "y", "y": "z"}, {"a": "c"}, {"x": " "}):
        with pytest.raises(UsageError):
            empty.rename(names)
    assert empty.aliases() == {"a": "b"}


def test_near_twins():
    assert near_twins(["Acer opalus", "acer_opalus", "Acer", "1-12", "11-2", "?", "!"]) == [
        ["Acer opalus", "acer_opalus"]
    ]


def test_text_stays_text_in_spreadsheets(tmp_path):
    rows = [[text, -1.23456] for text in AWKWARD]
    for name in ("t.csv", "t.xlsx"):
        write_spreadsheet(tmp_path / name, ["label", "latitude"], [*rows, ["bell\a", None]])
    _, *cells, last = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [[cell.value for cell in row] for row in cells] == rows
    assert {row[0].data_type for row in cells} == {"s"}
    assert last[0].value == "bell\\x07"
    lines = list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert lines[1:-1] == [[f"'{text}", "-1.23456"] for text in AWKWARD]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_an_export_reads_back_as_the_same_records(empty, flat, tmp_path, suffix):
    rows = [
        f"{path.name},{text},-1.23456,2024-01-02,{text}"
        for path, text in zip(sorted(flat.iterdir()), AWKWARD, strict=False)
    ]
    write(tmp_path, {"t.csv": "\n".join(["file,label,latitude,date,note", *rows])})
    empty.ingest(flat, metadata=tmp_path / "t.csv")
    before = list(empty.records())
    assert [record.label for record in before] == AWKWARD[:6]
    assert empty.export(tmp_path / f"out.{suffix}") == 6
    empty.ingest(flat, metadata=tmp_path / f"out.{suffix}", update=True)
    assert list(empty.records()) == before


def test_exported_vectors_are_the_stored_ones(light, tmp_path):
    snapshot = light._snapshots.snapshot()
    first = next(light.records())
    stored = stored_descriptors(snapshot.catalogue, [0], snapshot.profile.spaces)[0]
    for name in ("v.parquet", "v.csv"):
        assert light.export(tmp_path / name, vectors=True, where={"label": first.label}) == 5
    row = pq.read_table(tmp_path / "v.parquet").to_pylist()[0]
    text = next(csv.DictReader((tmp_path / "v.csv").read_text("utf-8-sig").splitlines()))
    keys = [space.key for space in snapshot.profile.spaces if space.metric != "matches"]
    assert keys
    for key in keys:
        assert row[f"vector:{key}"] == stored[key].tolist()
        assert np.array_equal(np.array(json.loads(text[f"vector:{key}"]), np.float16), stored[key])
    assert light.export(tmp_path / "none.parquet", vectors=True, where={"label": "none"}) == 0


def test_the_commands(photos, flat, tmp_path):
    def run(*arguments, **options):
        return run_cli(*arguments, "--index", "index", cwd=tmp_path, **options)

    write(photos, {"drawn_oak/x.jpg": leaf_bytes()})
    done = run("ingest", "photos", "--dry-run", "--json")
    assert {line["label"]: line["images"] for line in done.lines} == {
        "Drawn birch": 2,
        "Drawn oak": 2,
        "Drawn willow": 2,
        "drawn_oak": 1,
    }
    assert "'Drawn oak', 'drawn_oak'" in done.stderr
    assert not (tmp_path / "index").exists()
    assert "--label NAME" in run("ingest", "flat", "--profile", LIGHT_PROFILE).stderr
    assert "look alike" in run("ingest", "photos").stderr
    write(tmp_path, {"map.csv": "Old name;New name\ndrawn_oak;015\nDrawn oak;015\nDrawn birch;\n"})
    assert [line["images"] for line in run("relabel", "--map", "map.csv", "--json").lines] == [1, 2]
    run("identify", "flat", "--top", 1, "--output", "out.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert ("flat/oak0.jpg", 1, "015") in [row[:3] for row in rows]
    assert run("export", "out.parquet", "--json").lines[0]["exported"] == 7


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("rows", [1, 2000])
@pytest.mark.parametrize("full", [".draft.csv", ".draft.xlsx", "temporary"])
def test_a_full_disk_is_one_clear_error(tmp_path, monkeypatch, full, rows):
    (tmp_path / full).symlink_to("/dev/full")
    monkeypatch.setattr(uuid, "uuid4", lambda: SimpleNamespace(hex="draft"))
    monkeypatch.setattr(
        "openpyxl.worksheet._writer.create_temporary_file", lambda: str(tmp_path / "temporary")
    )
    monkeypatch.setattr("openpyxl.worksheet._writer.ALL_TEMP_FILES", [str(tmp_path / "temporary")])
    monkeypatch.setattr(sys, "unraisablehook", (ignored := []).append)
    path = tmp_path / ("out.csv" if full.endswith("csv") else "out.xlsx")
    path.write_text("old")
    with pytest.raises(OSError, match=f"{path.name} was not written: no space left"):
        write_spreadsheet(path, ["n"], ([str(number**9)] for number in range(rows)))
    gc.collect()
    assert (ignored, path.read_text(), list(tmp_path.iterdir())) == ([], "old", [path])

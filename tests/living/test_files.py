"""Between two ingests, files are tagged, replaced, renamed and moved."""

import io
import shutil

import pytest
from PIL import Image

import leafindex
from leafindex.blobs.files import File
from tests.helpers import leaf_bytes
from tests.reliability.tiny import image
from tests.sources.helpers import write, write_zip


def labels(index):
    return {record.external_id: record.label for record in index.records()}


def nightly(index, *sources, **options):
    return index.ingest(*sources, name_pattern="{external_id}", **options)


def test_a_tag_changes_nothing(index, photos):
    index.relabel("1", "holm oak")
    index.remove("2", purge=True)
    index.remove("3")
    before = [(one.id, one.label, one.source, one.history) for one in index.records()]
    for path in photos.glob("*/*"):
        path.write_bytes(image(int(path.stem), tag="best"))
    report = nightly(index, photos, update=True)
    assert (report.added, report.updated, report.removed, report.replaced) == (0, 0, 2, [])
    assert [(one.id, one.label, one.source, one.history) for one in index.records()] == before
    with pytest.raises(leafindex.RemovedError):
        index.add(image(2, tag="again"))
    index.reindex()
    assert (len(index), index.verify()) == (2, [])


def test_a_jpeg_with_new_exif_is_the_same_image(index):
    data, exif = leaf_bytes(), Image.Exif()
    exif[270] = "a caption"
    block = exif.tobytes()
    tagged = data[:2] + b"\xff\xe1" + (len(block) + 2).to_bytes(2) + block + data[2:]
    assert Image.open(io.BytesIO(tagged)).getexif()[270] == "a caption"
    assert index.add(data).id == index.add(tagged).id
    assert (len(index), index.verify()) == (5, [])


def test_a_rescan_takes_the_place_of_the_old_image(index, photos):
    old = index.relabel("1", "holm oak")
    write(photos, {"oak/1.png": image(9)})
    report = nightly(index, photos)
    new = index.get("1")
    assert [(one.id, other.id) for one, other in report.replaced] == [(old.id, new.id)]
    assert (len(index), new.label, new.id != old.id) == (4, "holm oak", True)
    assert [(one.record.id, one.reason) for one in index.removed()] == [(old.id, "replaced")]
    index.compact()
    assert index.restore(old.id)[0].label == "holm oak"
    assert (nightly(index, photos).replaced, len(index)) == ([], 5)
    index.remove(old.id)
    index.reindex()
    assert (len(index), index.verify()) == (4, [])


@pytest.mark.parametrize("holder", ["file", "upload"])
def test_a_replaced_image_stays_while_something_else_holds_it(index, photos, holder):
    old = index.get("1")
    write(photos, {"oak/5.png": image(1)}) if holder == "file" else index.add(image(1))
    write(photos, {"oak/1.png": image(9)})
    assert nightly(index, photos).replaced == []
    assert index.get(old.id).source.endswith("5.png" if holder == "file" else "upload")
    assert index.get("1").id != old.id


def test_files_that_trade_names_replace_nothing(index, photos):
    ids = [index.relabel("1", "holm oak").id, index.get("2").id]
    write(photos, {"oak/1.png": image(2, "x"), "oak/2.png": image(1, "x")})
    assert nightly(index, photos, update=True).replaced == []
    assert [(index.get(id).source[-5:], index.get(id).label) for id in ids] == [
        ("2.png", "holm oak"),
        ("1.png", "oak"),
    ]


@pytest.mark.parametrize("days", [0, 40])
def test_an_old_file_that_is_put_back_is_live_again(index, photos, wait_days, days):
    old = index.get("1").id
    write(photos, {"oak/1.png": image(9, "longer")})
    nightly(index, photos)
    wait_days(days)
    index.compact()
    write(photos, {"oak/1.png": image(1)})
    assert len(nightly(index, photos).replaced) == 1
    assert (index.get("1").id, len(index), index.verify()) == (old, 4, [])


def test_a_renamed_folder_and_a_dragged_file_give_the_new_label(index, photos):
    (photos / "oak").rename(photos / "Quercus robur")
    (photos / "maple/3.png").rename(photos / "Quercus robur/3.png")
    report = nightly(index, photos)
    assert (report.moved, report.conflicts, labels(index)["1"]) == (3, {}, "oak")
    assert nightly(index, photos).outdated == 3
    assert nightly(index, photos, update=True).updated == 3
    assert index.labels() == {"Quercus robur": 3, "maple": 1}


@pytest.mark.parametrize("update", [False, True])
def test_a_folder_renamed_inside_an_archive_is_a_move(index, tmp_path, update):
    nightly(index, write_zip(tmp_path / "a.zip", {"rubor/7.png": image(7)}))
    report = nightly(
        index, write_zip(tmp_path / "a.zip", {"the robur/7.png": image(7)}), update=update
    )
    (origin,) = index.get("7").origins
    assert (report.conflicts, origin.source.endswith("robur/7.png")) == ({}, True)
    assert index.get("7").label == ("the robur" if update else "rubor")


def test_a_collection_on_another_disk_has_its_new_paths(index, photos, tmp_path, command):
    moved = shutil.move(photos, tmp_path / "disk2")
    assert nightly(index, moved).moved == 4
    assert index.search(image(1), top=1).matches[0].source == f"{moved}/oak/1.png"
    index.relabel_from(write(tmp_path, {"t.csv": "path,label\ndisk2/oak/2.png,elm"}) / "t.csv")
    assert labels(index)["2"] == "elm"
    assert command("remove", "3", "--purge")[1][0]["source"] == f"{moved}/maple/3.png"


def test_absence_removes_nothing_and_an_unchanged_file_is_not_read(index, photos, monkeypatch):
    before, commit = list(index.records()), index.info().commit
    monkeypatch.setattr(File, "read", None)
    assert nightly(index, photos, update=True).unchanged == 4
    shutil.rmtree(photos)
    with pytest.raises(leafindex.NotFoundError):
        nightly(index, photos)
    photos.mkdir()
    nightly(index, photos, update=True)
    assert (list(index.records()), index.info().commit) == (before, commit)


def test_a_finished_archive_is_counted_as_it_was(index, tmp_path, monkeypatch):
    files = {"elm/7.png": image(7), "elm/8.png": image(8), "elm/9.png": b"broken"}
    archive = write_zip(tmp_path / "a.zip", files)
    first = nightly(index, archive)
    index.remove("8")
    nightly(index, archive)
    monkeypatch.setattr("leafindex.sources.formats.packed.PackedFile.items", None)
    again = nightly(index, archive)
    assert (again.unchanged, again.removed, again.seen) == (1, 1, 3)
    assert list(map(str, again.rejections)) == list(map(str, first.rejections)) != []


def test_identical_files_in_one_archive_are_both_kept(index, tmp_path):
    archive = write_zip(tmp_path / "a.zip", dict.fromkeys(["ash/7.png", "elm/7.png"], image(7)))
    for _ in range(2):
        assert list(nightly(index, archive, update=True).conflicts.values()) == [("ash", "elm")]

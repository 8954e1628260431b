import itertools
import os
import sys
import unicodedata

import pytest

from leafindex import NotFoundError, UsageError
from leafindex.blobs.files import File
from leafindex.sources import folder
from leafindex.sources.collection import Collection
from leafindex.sources.layout import same_stems
from tests.helpers import encoded, leaf_bytes
from tests.sources.helpers import labels, read, write, write_tar, write_zip

XML = "<Image><Taxon><Genus>Acer</Genus><Species>opalus</Species></Taxon></Image>"
LAYOUT = {
    "a.jpg": None,
    "oak/b.JPG": "oak",
    "train/oak/c.png": "oak",
    "elm/Test/d.jpg": "elm",
    "elm/images/e.jpg": "elm",
    "Test/f.jpg": None,
    "images/g.jpg": None,
    "Fagaceae/Quercus  ilex /h.jpg": "Quercus ilex",
    unicodedata.normalize("NFD", "Érable/葉.jpg"): "Érable",
    "maple/i.jpg": "Acer opalus",
}
LITTER = ["oak/._b.JPG", "__MACOSX/oak/b.jpg", ".DS_Store", "oak/Thumbs.db", "notes.pdf"]


@pytest.mark.parametrize("form", ["set", "set.zip", "set.tar", "set.tar.gz"])
def test_labels_come_from_the_same_places_in_folders_and_archives(tmp_path, form):
    files = {"maple/i.xml": XML} | dict.fromkeys([*LITTER, *LAYOUT], "x")
    if form != "set":
        files = {f"set/{name}": content for name, content in files.items()}
    writer = {"set": write, "set.zip": write_zip}.get(form, write_tar)
    expected = {name.rpartition("/")[2]: label for name, label in LAYOUT.items()}
    assert labels(writer(tmp_path / form, files)) == expected


def test_one_folder_is_no_label_but_siblings_are(photos):
    write(photos, {"Thumbs.db": "x"})
    assert set(labels(photos / "Drawn oak").values()) == {None}
    assert labels(*photos.iterdir()) == labels(photos)
    assert set(labels(photos, label="015").values()) == {"015"}


def test_a_glob_may_bring_sidecars_along(tmp_path):
    write(tmp_path, {"a.jpg": "x", "a.xml": XML})
    assert labels(*tmp_path.iterdir()) == {"a.jpg": "Acer opalus"}


def test_a_split_can_be_chosen(tmp_path):
    write(tmp_path, {"Training/oak/a.jpg": "x", "valid/oak/b.jpg": "x"})
    assert labels(tmp_path, where={"split": "val"}) == {"b.jpg": "oak"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_wrong_suffixes_and_undecodable_names_are_ingested(empty, tmp_path):
    from leafindex.cli.drawn import draw_leaf

    files = {
        os.fsdecode(b"oak/caf\xe9.jpg"): leaf_bytes(),
        "oak/png.JPEG": encoded(draw_leaf("Drawn oak", 1), "PNG"),
    }
    report = empty.ingest(write(tmp_path / "set", files))
    assert (report.added, report.rejected) == (2, 0)


def test_a_sorted_listing_pairs_sidecars_without_look_ups(monkeypatch):
    names = ["a.cls", "a.jpg", "a.mask.png", "a.xml", "a0.jpg"]
    files = [File(f"s3://bucket/set/oak/{name}", 1, "1") for name in names]
    assert sorted([file.uri[20:] for file in group] for group in same_stems(files)) == [
        ["a.cls", "a.jpg", "a.xml"],
        ["a.mask.png"],
        ["a0.jpg"],
    ]
    asked = []
    monkeypatch.setattr(folder, "walk", lambda root: iter(files[1:3]))
    monkeypatch.setattr(folder, "find_file", asked.append)
    items = list(folder.folder_contents("s3://bucket/set", [], Collection([]).rules))
    assert {item.source: item.fields["label"] for item in items} == {
        file.uri: "oak" for file in files[1:3]
    }
    assert all(uri.startswith("s3://bucket/set/metadata.") for uri in asked)


def test_an_endless_listing_yields_parts(monkeypatch, tmp_path):
    endless = (File(f"{tmp_path}/oak/leaf.{number}.jpg", 1, "1") for number in itertools.count())
    monkeypatch.setattr(folder, "walk", lambda root: endless)
    parts = itertools.islice(Collection.of([tmp_path]).parts(), 2)
    assert [len(list(part.items())) for part in parts] == [256, 256]


@pytest.mark.parametrize(
    ("pattern", "name", "label", "extra"),
    [
        ("{label}_{part}_{n}", "015FZ_U_01.png", "015FZ", {"part": "U", "n": "01"}),
        ("{label}_{part}_{n}", "Quercus_ilex_U_01.png", "Quercus_ilex", {"part": "U", "n": "01"}),
        ("{n}-{label}.jpg", "7-red-oak.JPG", "red-oak", {"n": "7"}),
        ("{label} ({})", "Ak (12).jpg", "Ak", {}),
        ("{label}/{side}/{}", "oak/upper/1.jpg", "oak", {"side": "upper"}),
    ],
)
def test_name_patterns(tmp_path, pattern, name, label, extra):
    (found,) = read(write(tmp_path, {name: "x"}), name_pattern=pattern)[0].values()
    assert (found.label, found.extra) == (label, extra)


def test_a_name_that_does_not_fit_is_rejected(flat):
    details, rejections = read(flat, name_pattern="{label}0")
    assert {found.label for found in details.values()} == {"oak", "birch", "willow"}
    assert len(rejections) == 3
    assert "birch1.jpg: its name does not fit" in rejections[0]


@pytest.mark.parametrize("pattern", ["label", "{a}{b}", "{a}_{a}", "{label", "{1}_{b}"])
def test_a_senseless_pattern_is_refused_at_once(flat, pattern):
    with pytest.raises(UsageError):
        Collection.of([flat], name_pattern=pattern)


def test_braces_are_a_range_only_if_nothing_has_that_name(tmp_path):
    write(tmp_path, {"{1..2}/a.jpg": "x", "1/b.jpg": "x", "2/c.jpg": "x"})
    assert list(labels(tmp_path / "{1..2}")) == ["a.jpg"]
    with pytest.raises(NotFoundError, match="/3: no such"):
        labels(tmp_path / "{1..9}")
    with pytest.raises(UsageError, match="up to 1,000,000"):
        labels(tmp_path / "{1..1000001}")


def test_a_name_too_long_to_have_a_sidecar_is_still_an_image(tmp_path):
    name = "a" * 251 + ".jpg"
    assert labels(write(tmp_path, {f"oak/{name}": "x"})) == {name: "oak"}

import itertools
import json
import os
import sys
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafindex import NotFoundError, UsageError
from leafindex.blobs.files import File
from leafindex.sources.collection import Collection
from leafindex.sources.formats import folder
from leafindex.sources.labels.sidecars import same_stems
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
    "dev/j.jpg": None,
    "ash/eval/k.jpg": "ash",
    "Val de Loire/l.jpg": "Val de Loire",
    "00001/000010.jpg": "00001",
    "images/g.jpg": None,
    "Fagaceae/Quercus  ilex /h.jpg": "Quercus ilex",
    unicodedata.normalize("NFD", "Érable/葉.jpg"): "Érable",
    "maple/i.jpg": "Acer opalus",
}
LITTER = ["oak/._b.JPG", "__MACOSX/oak/b.jpg", ".DS_Store", "oak/Thumbs.db", "notes.pdf"]
LITTER += [
    f"{bin}/elm/z.jpg"
    for bin in (
        "#recycle",
        "@Recycle",
        "$RECYCLE.BIN/S-1-5",
        "RECYCLER",
        "oak/#snapshot",
        "lost+found",
    )
]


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


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("train", ["Training", "train2017"]),
        ("val", ["valid", "dev", "validation set"]),
        ("test", ["eval", "evaluation", "test_images"]),
    ],
)
def test_a_split_can_be_chosen(tmp_path, split, names):
    write(tmp_path, {"oak/a.jpg": "x"} | {f"oak/{name}/{name}.jpg": "x" for name in names})
    assert labels(tmp_path, where={"split": split}) == {f"{name}.jpg": "oak" for name in names}


def test_img2dataset_folders_are_no_labels(tmp_path):
    files = {}
    for key, said in (("000000001", {}), ("000010001", {"label": "oak"})):
        said |= {"url": "https://example.org/a.jpg?api_key=secret", "key": key, "status": "success"}
        files |= {f"{key[:5]}/{key}.jpg": "x", f"{key[:5]}/{key}.json": json.dumps(said)}
    out = write(tmp_path / "out", files | {"00000_stats.json": "{}"})
    pq.write_table(pa.table({"url": ["not followed"]}), out / "00000.parquet")
    for sources in ([out], out.iterdir(), [write_zip(tmp_path / "out.zip", files)]):
        assert labels(*sources) == {"000000001.jpg": None, "000010001.jpg": "oak"}
    assert read(out)[0]["000000001.jpg"].extra["url"] == "https://example.org/a.jpg"


def test_a_table_is_found_in_any_folder(tmp_path):
    write(tmp_path, {"x/leaves/a.jpg": "x", "x/leaves/metadata.csv": "file,label\na.jpg,oak"})
    assert labels(tmp_path) == {"a.jpg": "oak"}


@pytest.mark.parametrize(
    "side",
    [
        {"metadata.csv": "file,lat,lon\na.jpg,unknown,W 2.5"},
        {"a.json": '{"latitude": "unknown", "longitude": "W 2.5"}'},
        {
            "a.xml": "<Image><GPSLocality><Latitude>unknown</Latitude>"
            "<Longitude>W 2.5</Longitude></GPSLocality></Image>"
        },
    ],
)
@pytest.mark.parametrize("writer", [write, write_zip])
def test_what_is_no_coordinate_is_kept_and_reported(tmp_path, caplog, side, writer):
    found = read(writer(tmp_path / "a.zip", {"a.jpg": "x"} | side))[0]["a.jpg"]
    assert (found.latitude, found.longitude) == (None, -2.5)
    assert found.extra == {"verbatim_latitude": "unknown"}
    assert "the latitude 'unknown' is not a number of degrees" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("writer", [write, write_tar])
def test_a_label_in_latin_1_is_refused_or_read_as_told(tmp_path, writer):
    root = writer(tmp_path / "set.tar", {os.fsdecode(b"\xe9rable/ch\xeane_1.jpg"): "x"})
    details, (rejection,) = read(root)
    assert not details
    assert "--name-encoding cp1252, which reads 'érable'" in rejection
    write(tmp_path, {"t.csv": "file,label\nérable/chêne_1.jpg,ash"})
    for options, label in (
        ({}, "érable"),
        ({"name_pattern": "{label}_{n}"}, "chêne"),
        ({"metadata": tmp_path / "t.csv"}, "ash"),
    ):
        assert list(labels(root, name_encoding="cp1252", **options).values()) == [label]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_wrong_suffixes_and_undecodable_names_are_ingested(empty, tmp_path):
    from leafindex.cli.drawn import draw_leaf

    files = {
        os.fsdecode(b"oak/caf\xe9.jpg"): leaf_bytes(),
        "oak/png.JPEG": encoded(draw_leaf("Drawn oak", 1), "PNG"),
    }
    report = empty.ingest(write(tmp_path / "set", files))
    assert (report.added, report.rejected) == (2, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_reindex_finds_files_however_their_names_and_tables_are_encoded(empty, tmp_path):
    root = write(tmp_path / "set", {os.fsdecode(b"\xe9rable/caf\xe9.jpg"): leaf_bytes()})
    inside = {"ch#ne/a.jpg": leaf_bytes(seed=101), "metadata.csv": b"file,site\nb.jpg,for\xeat"}
    data = write_zip(tmp_path / "a.zip", inside).read_bytes().replace(b"ch#ne", b"ch\xeane")
    write(root, {os.fsdecode(b"\xe9t\xe9.zip"): data})
    empty.ingest(root, name_encoding="cp1252", encoding="cp1252")
    empty.reindex()
    assert empty.labels() == {"érable": 1, "chêne": 1}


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
    monkeypatch.setattr(folder, "table_files", lambda uri: asked.append(uri) or [])
    items = list(folder.folder_contents("s3://bucket/set", [], Collection([]).rules))
    assert {item.source: item.fields["label"] for item in items} == {
        file.uri: "oak" for file in files[1:3]
    }
    assert asked == ["s3://bucket/set/oak", "s3://bucket/set"]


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

"""Every form of a collection ingests to the records of the plain folder."""

import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

from leafindex import BadInputError
from tests.sources.helpers import labels, meta_xml, read, truth, tsv, write, write_zip

CORE = ("gbifID", "license", "species", "scientificName", "class", "eventDate", "recordedBy")
MEDIA = ("gbifID", "type", "format", "identifier", "creator", "license")


def paths(photos):
    return sorted(photos.glob("*/*.jpg"))


def ingested(index, *sources, **options):
    report = index.ingest(*sources, **options)
    assert report.rejections == []
    return {record.id: record.label for record in index.records()}


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar", "zstdtar"])
def test_an_archive(empty, photos, form):
    archive = shutil.make_archive(photos, form, photos.parent, photos.name)
    assert ingested(empty, archive) == truth(photos)


def test_webdataset_shards_in_a_brace_range(empty, photos, tmp_path):
    for shard in range(3):
        with webdataset.TarWriter(str(tmp_path / f"part-{shard:03d}.tar")) as writer:
            for path in paths(photos)[shard::3]:
                said = {"label": path.parent.name, "author": "A. Author", "exif": "{GPS}"}
                writer.write(
                    {"__key__": path.stem, "jpg": path.read_bytes(), "json": said, "cls": 7}
                )
    assert ingested(empty, tmp_path / "part-{000..002}.tar") == truth(photos)
    assert {(one.contributor, str(one.extra)) for one in empty.records()} == {("A. Author", "{}")}
    assert len(labels(tmp_path / "part-{000..001}.tar")) == 4


def hugging_face(path, images, numbers, names):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({"image": images, "label": numbers}, metadata=described), path)
    return path


def test_parquet_with_integer_labels(empty, photos, tmp_path):
    names = sorted({path.parent.name for path in paths(photos)}, reverse=True)
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths(photos)]
    numbers = [names.index(path.parent.name) for path in paths(photos)]
    shard = hugging_face(tmp_path / "train.parquet", images, numbers, names)
    assert ingested(empty, shard) == truth(photos)


def test_a_hidden_label_is_none_and_a_row_without_bytes_is_named(tmp_path):
    images = [{"bytes": b"x", "path": "a.jpg"}, {"bytes": None, "path": "b.jpg"}]
    details, rejections = read(hugging_face(tmp_path / "t.parquet", images, [-1, 0], ["oak"]))
    assert details["a.jpg"].label is None
    assert rejections == [f"{tmp_path}/t.parquet!/2/b.jpg: the row holds no image"]


def test_parquet_written_by_datasets(empty, photos, tmp_path, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    import datasets

    names = sorted({path.parent.name for path in paths(photos)})
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=names))
    rows = [
        {"image": {"bytes": path.read_bytes(), "path": path.name}, "label": path.parent.name}
        for path in paths(photos)
    ]
    (tmp_path / "repo" / "full").mkdir(parents=True)
    datasets.Dataset.from_list(rows, features).to_parquet(tmp_path / "repo/full/train-0.parquet")
    assert ingested(empty, tmp_path / "repo") == truth(photos)


def test_parquet_with_a_bare_column_beside_one_without_images(empty, photos, tmp_path):
    rows = [
        {"key": path.stem, "species": path.parent.name, "jpg": path.read_bytes()}
        for path in paths(photos)
    ]
    (tmp_path / "out").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "out" / "0.parquet")
    pq.write_table(pa.table({"url": ["not followed"]}), tmp_path / "out" / "1.parquet")
    assert ingested(empty, tmp_path / "out") == truth(photos)


@pytest.mark.parametrize("packed", [None, "zip", "gztar"])
def test_an_image_folder_with_metadata_in_its_split(empty, photos, flat, tmp_path, packed):
    rows = [{"file_name": path.name, "label": path.parent.name} for path in paths(photos)]
    source = tmp_path / "set"
    shutil.copytree(flat, source / "train")
    write(source, {"train/metadata.jsonl": "\n".join(map(json.dumps, rows))})
    source = shutil.make_archive(source, packed, tmp_path, "set") if packed else source
    assert ingested(empty, source) == truth(photos)
    assert {record.extra["split"] for record in empty.records()} == {"train"}


def test_a_manifest_takes_just_what_it_lists(empty, photos, tmp_path):
    rows = [f"photos\\{path.parent.name}\\{path.name},{path.parent.name}" for path in paths(photos)]
    write(tmp_path, {"list.csv": "\n".join(["path,label", *rows[:4], rows[0]])})
    assert ingested(empty, tmp_path / "list.csv") == {
        id: label for id, label in truth(photos).items() if label != "Drawn willow"
    }


def test_a_manifest_names_missing_files_and_conflicts(empty, flat):
    write(flat, {"list.csv": "file,label\noak0.jpg,oak\ngone.jpg,elm\noak0.jpg,ash\n"})
    report = empty.ingest(flat / "list.csv")
    assert list(report.conflicts.values()) == [("ash", "oak")]
    assert [str(error) for error in report.rejections] == [
        f"{flat}/gone.jpg: no such file (line 3 of {flat}/list.csv)"
    ]


@pytest.mark.parametrize(("headers", "zipped"), [(1, True), (0, True), (1, False)])
def test_a_darwin_core_archive(empty, photos, web, tmp_path, headers, zipped):
    core, media = [CORE] * headers, [MEDIA] * headers
    for number, path in enumerate(paths(photos)):
        web.pages[f"/{path.name}"] = path.read_bytes()
        label = path.parent.name
        core.append(
            (number, "CC0", label, f'"{label} L.', "Magnoliopsida", "2020-05-06T10:00", "R")
        )
        media.append((number, "StillImage", "image/jpeg", f"{web.url}/{path.name}", "Zoë", "CC BY"))
    media.append((0, "Sound", "audio/mpeg", f"{web.url}/wind.mp3", "", ""))
    files = {
        "meta.xml": meta_xml(CORE, MEDIA, headers),
        "occurrence.txt": tsv(*core),
        "multimedia.txt": tsv(*media),
    }
    source = write_zip(tmp_path / "gbif.zip", files) if zipped else write(tmp_path / "gbif", files)
    assert ingested(empty, source, allow_private=True) == truth(photos)
    records = list(empty.records())
    assert {(one.license, one.contributor, str(one.date)) for one in records} == {
        ("CC BY", "Zoë", "2020-05-06")
    }
    assert [one.plant for one in records] == list("012345")
    assert empty.ingest(source, allow_private=True).unchanged == 6
    assert set(web.hits.values()) == {1}


def test_a_darwin_core_archive_cannot_reach_local_files(flat, tmp_path):
    terms = ("id", "species", "associatedMedia")
    rows = tsv(terms, (1, "Quercus ilex", f"{flat}/oak0.jpg | flat/oak1.jpg"))
    files = {"meta.xml": meta_xml(terms, ()), "occurrence.txt": rows}
    details, rejections = read(write_zip(tmp_path / "a.zip", files))
    assert (details, len(rejections)) == ({}, 2)
    write(tmp_path, {"elsewhere.txt": rows})
    outside = files["meta.xml"].replace("occurrence.txt", "../elsewhere.txt")
    with pytest.raises(BadInputError, match="not in the archive"):
        read(write(tmp_path / "b", {"meta.xml": outside}))


@pytest.mark.parametrize("held", [True, False])
def test_inaturalist_open_data(empty, photos, web, tmp_path, held):
    names = sorted({path.parent.name for path in paths(photos)})
    tables = {
        "taxa": [("taxon_id", "ancestry", "rank", "name"), ("g", "", "genus", "Drawn")],
        "observations": [("observation_uuid", "latitude", "taxon_id", "observed_on")],
        "photos": [("photo_id", "observation_uuid", "observer_id", "extension", "license")],
        "observers": [("observer_id", "login", "name"), (9, "leafy", '"Lee" Fy')],
    }
    for number, name in enumerate(names):
        tables["taxa"] += [
            (number, "g", "species", name),
            (f"v{number}", f"g/{number}", "variety", f"{name} alba"),
        ]
    for number, path in enumerate(paths(photos)):
        taxon = "v" * (number % 2) + str(names.index(path.parent.name))
        tables["observations"].append((f"o{number}", "43.5", taxon, "2021-02-03"))
        tables["photos"] += [(number, f"o{number}", 9, "jpeg", "CC-BY-NC")] * 2
        web.pages[f"/photos/{number}/large.jpeg"] = path.read_bytes()
        if held:
            write(tmp_path / "inat", {f"photos/{number}/medium.jpeg": path.read_bytes()})
    files = {f"{name}.csv.gz": gzip.compress(tsv(*rows).encode()) for name, rows in tables.items()}
    root = write(tmp_path / "inat", files)
    options = {"image_root": root if held else web.url, "allow_private": True}
    assert ingested(empty, root if held else root / "photos.csv.gz", **options) == truth(photos)
    assert {(one.license, one.contributor, one.genus, one.latitude) for one in empty.records()} == {
        ("CC-BY-NC", '"Lee" Fy', "Drawn", 43.5)
    }
    assert web.hits.total() == (0 if held else 6)

import shutil

import pytest

from leafindex.blobs import open_blobs
from tests.sources.helpers import labels, read, truth
from tests.sources.test_archives import SHARDS
from tests.sources.test_folders import XML


def test_shards_sidecars_and_tables_in_s3(s3_prefix, tmp_path):
    blobs = open_blobs(s3_prefix)
    for name, writer in SHARDS.items():
        shard = writer(tmp_path / name, {"oak/a.jpg": "x", "elm/b.jpg": "y"})
        blobs.create(f"shards/{name}", shard.read_bytes())
        assert sorted(labels(f"{s3_prefix}/shards/{name}").values()) == ["elm", "oak"]
    files = {
        "set/x/a.jpg": "x",
        "set/x/a.xml": XML,
        "set/x/b.jpg": "y",
        "t.csv": "file,label\nb.jpg,ash",
    }
    for name, text in files.items():
        blobs.create(name, text.encode())
    assert labels(f"{s3_prefix}/set", metadata=f"{s3_prefix}/t.csv") == {
        "a.jpg": "Acer opalus",
        "b.jpg": "ash",
    }


@pytest.mark.parametrize("whole_uris", [True, False])
def test_a_manifest_in_s3(s3_prefix, empty, photos, whole_uris):
    blobs, rows = open_blobs(s3_prefix), ["uri,label"]
    shutil.rmtree(photos / "Drawn birch")
    for path in photos.glob("*/*.jpg"):
        blobs.create(f"in/{path.name}", path.read_bytes())
        rows.append(f"{f'{s3_prefix}/' * whole_uris}in/{path.name},{path.parent.name}")
    blobs.create("in/unlisted.jpg", b"x")
    blobs.create("list.csv", "\n".join([*rows, "gone.jpg,elm"]).encode())
    assert read(f"{s3_prefix}/list.csv")[1] == [
        f"{s3_prefix}/gone.jpg: no such file (line 6 of {s3_prefix}/list.csv)"
    ]
    empty.ingest(f"{s3_prefix}/list.csv")
    assert {record.id: record.label for record in empty.records()} == truth(photos)
    assert empty.search(f"{s3_prefix}/in/oak0.jpg").matches[0].duplicate

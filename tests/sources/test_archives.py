import errno
import io
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafindex import LeafIndexError
from leafindex.blobs.files import File
from leafindex.sources import limits
from leafindex.sources.collection import Collection
from tests.sources.helpers import labels, read, write, write_tar, write_zip

NOISE = random.Random(0).randbytes(3000)
FILES = {"oak/a.jpg": NOISE, "oak/a.json": '{"date": "2024-01-02"}', "elm/b.jpg": NOISE[::-1]}
WRITERS = {"a.zip": write_zip, "a.tar": write_tar, "a.tar.gz": write_tar}


def write_parquet(path, files):
    pq.write_table(pa.table({"jpg": [NOISE, NOISE[::-1]], "label": ["oak", "elm"]}), path)
    return path


SHARDS = WRITERS | {"a.parquet": write_parquet}


@pytest.mark.parametrize("name", WRITERS)
def test_paths_that_lead_out_are_rejected(tmp_path, name):
    files = dict.fromkeys(["../up.jpg", "/root.jpg", "oak/..\\..\\win.jpg", "oak/good.jpg"], "x")
    details, rejections = read(WRITERS[name](tmp_path / name, files))
    assert list(details) == ["good.jpg"]
    assert ["leads out of the archive" in text for text in rejections] == [True] * 3


def test_a_link_is_not_followed(tmp_path):
    write(tmp_path, {"secret.jpg": "x"})
    link = tarfile.TarInfo("oak/a.jpg")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret.jpg")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    assert read(tmp_path / "a.tar") == (
        {},
        [f"{tmp_path}/a.tar!/oak/a.jpg: it is a link or a special file, not an image"],
    )


@pytest.mark.parametrize("name", WRITERS)
def test_too_many_members(tmp_path, name, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMBERS", 2)
    WRITERS[name](tmp_path / name, FILES)
    assert "limit of 2 files" in read(tmp_path)[1][-1]


@pytest.mark.parametrize("name", SHARDS)
def test_a_truncated_shard_is_rejected_under_its_own_name(tmp_path, name):
    path = SHARDS[name](tmp_path / name, FILES)
    data = path.read_bytes()
    path.write_bytes(data[: 3584 if name == "a.tar" else len(data) // 2])  # between two members
    assert read(tmp_path)[1][-1].startswith(f"{path}: damaged, truncated")


def test_a_damaged_zip_member_costs_only_itself(tmp_path):
    path = write_zip(tmp_path / "a.zip", FILES, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(NOISE[:8], bytes(8)))
    details, (rejection,) = read(path)
    assert list(details) == ["b.jpg"]
    assert "a.zip!/oak/a.jpg: damaged" in rejection


def test_names_that_a_zip_does_not_flag_are_utf8_or_as_told(tmp_path):
    data = write_zip(tmp_path / "a.zip", {"##rable/a.jpg": "x"}).read_bytes()
    write(
        tmp_path,
        {
            "mac.zip": data.replace(b"##", "É".encode()),
            "dos.zip": data.replace(b"##", "Éc".encode("cp850")),
        },
    )
    assert labels(tmp_path / "mac.zip") == {"a.jpg": "Érable"}
    assert labels(tmp_path / "dos.zip", encoding="cp850") == {"a.jpg": "Écrable"}
    with pytest.raises(LeafIndexError, match="--encoding"):
        labels(tmp_path / "dos.zip")


@pytest.mark.parametrize("name", SHARDS)
@pytest.mark.parametrize("reads", [0, 1])
def test_an_outage_is_never_a_rejection(tmp_path, monkeypatch, name, reads):
    class Failing(io.BytesIO):
        left = reads

        def read(self, size=-1):
            if (left := self.left) == 0:
                raise OSError(errno.EIO, "the mount is gone")
            self.left = left - 1
            return super().read(size)

    path = SHARDS[name](tmp_path / name, FILES | {"ash/c.jpg": random.Random(1).randbytes(99_000)})
    monkeypatch.setattr(File, "open", lambda _: Failing(path.read_bytes()))
    with pytest.raises(OSError, match="the mount is gone"):
        read(tmp_path)


def test_a_digest_follows_the_file_and_every_option(tmp_path):
    path = write_tar(tmp_path / "a.tar", FILES)
    write(tmp_path, {"t.csv": "file,label\na.jpg,ash"})

    def digest(**options):
        (part,) = Collection.of([path], **options).parts()
        return part.digest

    assert digest() == digest()
    options = {
        "label": "x",
        "where": {"label": "oak"},
        "name_pattern": "{label}",
        "metadata": tmp_path / "t.csv",
        "aliases": {"oak": "ash"},
        "date_order": "dmy",
        "columns": {"label": "x"},
    }
    digests = {digest(), *(digest(**{name: value}) for name, value in options.items())}
    write(tmp_path, {"t.csv": "file,label\na.jpg,beech"})
    digests.add(digest(metadata=tmp_path / "t.csv"))
    write_tar(path, FILES | {"c.jpg": NOISE * 9})
    assert len(digests | {digest()}) == len(options) + 3


def test_a_table_that_stops_a_shard_is_reported_under_the_shards_name(tmp_path):
    path = write_zip(tmp_path / "a.zip", FILES | {"metadata.jsonl": "{broken"})
    assert read(path)[1][-1].startswith(f"{path}: {path}!/metadata.jsonl: line 1")

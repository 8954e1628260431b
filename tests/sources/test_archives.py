import errno
import io
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafindex import UsageError
from leafindex.blobs.files import File
from leafindex.sources import limits
from leafindex.sources.collection import Collection
from leafindex.sources.formats.packed import PackedFile
from leafindex.sources.labels.columns import ReadOptions
from leafindex.sources.labels.rules import Rules
from tests.sources.helpers import labels, read, write, write_tar, write_zip

NOISE = random.Random(0).randbytes(3000)
FILES = {"oak/a.jpg": NOISE, "oak/a.json": '{"date": "2024-01-02"}', "elm/b.jpg": NOISE[::-1]}
WRITERS = {"a.zip": write_zip, "a.tar": write_tar, "a.tar.gz": write_tar, "a.tar.zst": write_tar}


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
    (advice,) = read(tmp_path / "dos.zip")[1]
    assert "--name-encoding cp850, which reads 'Écrable/a.jpg'" in advice
    assert labels(tmp_path / "dos.zip", name_encoding="cp850") == {"a.jpg": "Écrable"}
    write(tmp_path, {"t.csv": "file,site\nÉrable/a.jpg,forêt".encode("cp1252")})
    (found,) = read(tmp_path / "mac.zip", metadata=tmp_path / "t.csv", encoding="cp1252")[
        0
    ].values()
    assert (found.label, found.extra) == ("Érable", {"site": "forêt"})
    for senseless in ("utf-16", "hex", "none"):
        with pytest.raises(UsageError):
            labels(tmp_path / "dos.zip", name_encoding=senseless)


@pytest.mark.parametrize("name", ["leaves (1).zip", "download.tar"])
@pytest.mark.parametrize("within", [True, False])
def test_the_table_in_a_renamed_archive_gives_the_labels(tmp_path, name, within):
    files = {
        "leaves/a.jpg": "x",
        "leaves/b.jpg": "y",
        "leaves/metadata.csv": "file,label\na.jpg,oak",
    }
    path = (write_zip if name.endswith("zip") else write_tar)(tmp_path / name, files)
    assert labels(tmp_path if within else path) == {"a.jpg": "oak", "b.jpg": None}


@pytest.mark.parametrize("name", ["leaves (1)", "leaves - Copy (2)", "leaves copy 2"])
def test_a_copy_of_an_archive_has_the_same_labels(tmp_path, name):
    path = write_zip(tmp_path / f"{name}.zip", {"leaves/a.jpg": "x", "leaves/elm/b.jpg": "y"})
    assert labels(path) == {"a.jpg": None, "b.jpg": "elm"}


def test_a_zip_has_both_its_sidecars_and_its_table_read(tmp_path):
    path = write_zip(tmp_path / "a.zip", FILES | {"metadata.csv": "file,label\noak/a.jpg,ash"})
    found = read(path)[0]["a.jpg"]
    assert (found.label, str(found.date)) == ("ash", "2024-01-02")


@pytest.mark.parametrize("member", ["a.jpg", "images/a.jpg"])
@pytest.mark.parametrize("row", ["a.jpg", "images/a.jpg"])
def test_a_table_beside_an_archive(tmp_path, caplog, member, row):
    path = write_zip(tmp_path / "images.zip", {member: "x"})
    write(tmp_path, {"metadata.csv": f"file_name,label\n{row},oak"})
    for sources in ([tmp_path], [path], list(tmp_path.iterdir())):
        assert labels(*sources) == {"a.jpg": "oak"}
    assert "with no" not in caplog.text


def test_a_table_beside_an_archive_leaves_namesakes_in_its_folders_alone(tmp_path, caplog):
    path = write_zip(tmp_path / "images.zip", {"elm/a.jpg": "x"})
    write(tmp_path, {"metadata.csv": "file_name,label\na.jpg,oak"})
    assert labels(path) == {"a.jpg": "elm"}
    assert "images with no row: 1" in caplog.text


def test_archives_that_release_0_1_finished_keep_their_digests():
    file, table = File("/data/é.zip", 10, "10-5"), File("s3://b/t.csv", 3, "ab")
    assert PackedFile(file, Rules(), wrapper="é").digest == "83f9738e515327450325212388adc546"
    reading = ReadOptions((("label", "Sorte"),), "cp1252", "dmy")
    rules = Rules(reading, table, "{label}_{n}", "chêne", {"a": "b"}, {"split": ["val"]})
    assert PackedFile(file, rules, {"label": "oak"}).digest == "ee89c7f1ed4a7142e927d68c575b6bbc"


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
        "encoding": "cp850",
        "name_encoding": "cp850",
        "columns": {"label": "x"},
    }
    digests = {digest(), *(digest(**{name: value}) for name, value in options.items())}
    write(tmp_path, {"t.csv": "file,label\na.jpg,beech"})
    digests.add(digest(metadata=tmp_path / "t.csv"))
    write_tar(path, FILES | {"c.jpg": NOISE * 9})
    digests.add(digest())
    for label in ("ash", "beech"):
        write(tmp_path, {"metadata.csv": f"file,label\na.jpg,{label}"})
        digests.add(digest())
    assert len(digests) == len(options) + 5


def test_a_table_that_stops_a_shard_is_reported_under_the_shards_name(tmp_path):
    path = write_zip(tmp_path / "a.zip", FILES | {"metadata.jsonl": "{broken"})
    assert read(path)[1][-1].startswith(f"{path}: {path}!/metadata.jsonl: line 1")

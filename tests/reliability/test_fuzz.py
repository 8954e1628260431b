"""Every parser gives a result or one of our own errors, in bounded time, whatever it is fed.

`LEAFINDEX_TEST_INPUTS=4000` runs the long version: it is the number of inputs for each case.
"""

import gzip
import io
import json
import os
import random
import signal
import socket
import tarfile
import zipfile
from compression import zstd
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from leafindex import BadInputError, LeafIndexError
from leafindex.blobs import open_blobs
from leafindex.describe.profile import load_profile
from leafindex.evaluate.own_vectors import OwnVectors
from leafindex.images.decode import LONG_SIDE, decode
from leafindex.records import parse_details
from leafindex.server.keys import read_keys
from leafindex.sources.collection import Collection
from leafindex.sources.labels.renames import read_renames
from leafindex.sources.labels.rules import name_values
from leafindex.sources.labels.taxa import species_of, with_genus
from leafindex.sources.paths import INSIDE, is_web, steps
from leafindex.sources.tables.cells import cell_text, degrees, kind_of, possible_dates
from leafindex.sources.urls import public_url, without_secrets
from leafindex.store.log import Log, commit_key
from leafindex.store.state import Commit, Generation, Segment
from tests.helpers import ROOT
from tests.images.test_decode import FORMS, LEAF, turned
from tests.reliability.mutations import mutated
from tests.reliability.oversized import SHEET, workbook_parts
from tests.sources.helpers import meta_xml, tsv, write, write_tar, write_zip

INPUTS = int(os.environ.get("LEAFINDEX_TEST_INPUTS", "200"))
CPU_SECONDS = 10
"""For one input."""

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "SIGPROF"), reason="it needs a timer on CPU time"),
    pytest.mark.filterwarnings("ignore"),  # libraries remark on the damage
]


@pytest.fixture
def fuzz(request, monkeypatch):
    """Feeds mutations of `clean` to `parse`, whose result must show what it read."""
    chance = random.Random(request.node.name)

    def run(clean, parse):
        outcomes = {repr(parse(clean))}
        for number in range(INPUTS):
            data = mutated(clean, chance)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            try:
                outcomes.add(repr(parse(data)))
            except LeafIndexError as error:
                outcomes.add(str(error))
            except BaseException as error:
                error.add_note(f"input {number}: {data[:2000]!r}")
                raise
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        assert len(outcomes) > 1, "no mutation reached the parser"

    # `pytest.fail` raises no `Exception`, so no parser can take these for bad input.
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("it used the network"))
    before = signal.signal(signal.SIGPROF, lambda *_: pytest.fail("it hangs"))
    yield run
    signal.signal(signal.SIGPROF, before)


def from_file(path, parse):
    def parse_data(data):
        path.write_bytes(data)
        return parse(path)

    return parse_data


def ingested(source, **options):
    """What an ingest would be given. Only a manifest, which is the user's own, may lead elsewhere."""
    folder = source if source.is_dir() else source.parent
    found = []
    for item in Collection.of([source], **options).items():
        try:
            if isinstance(item, BadInputError):
                raise item
            if not is_web(item.source):
                assert item.source.startswith(f"{folder}/") or source.suffix == ".csv"
                assert (
                    ".." not in steps(item.source.partition(INSIDE)[2])
                    or source.suffix == ".parquet"
                )
                assert isinstance(item.read(), bytes)
            found.append((item.source, parse_details(item.fields, item.source)))
        except BadInputError as error:
            found.append(str(error))
    return found


def parquet(columns, **metadata):
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), file, compression="none")
    return file.getvalue()


TABLE = b'Title\nfile,label,date,lat,kind\n"a.jpg",oak,25/03/2024,"1,5",scan\nb.jpg,elm,01/02/2024,3 N,\n'
LINES = b'{"file": "a.jpg", "label": "oak", "n": [1]}\n{"file": "b.jpg", "date": "2024-01-02"}\n'
TABLES = {
    "t.csv": TABLE,
    "t.jsonl": LINES,
    "t.parquet": parquet({"file": ["a.jpg", "b.jpg"], "label": ["oak", None], "lat": [1.5, 2]}),
}
IMAGES = {"a.jpg": "x", "b.jpg": "y"}


@pytest.mark.parametrize("name", TABLES)
def test_manifests(fuzz, tmp_path, name):
    fuzz(TABLES[name], from_file(write(tmp_path, IMAGES) / name, ingested))


@pytest.mark.parametrize("name", TABLES)
def test_metadata_tables(fuzz, tmp_path, name):
    images, numbers = write(tmp_path / "images", IMAGES), iter(range(INPUTS + 1))

    def parse(data):
        # Tables are cached by size and time, which two quick writes can share.
        path = tmp_path / f"{next(numbers)}{name}"
        path.write_bytes(data)
        try:
            return ingested(images, metadata=path)
        except LeafIndexError as error:
            return str(error).replace(path.name, name)

    fuzz(TABLES[name], parse)


@pytest.mark.parametrize("part", [SHEET, "xl/workbook.xml", None])
def test_workbooks(fuzz, tmp_path, part):
    parts, path = workbook_parts(), write(tmp_path, IMAGES) / "t.xlsx"
    merged = b'</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells>'
    parts[SHEET] = parts[SHEET].replace(b"</sheetData>", merged)
    parts["docProps/core.xml"] = b"<coreProperties/>"  # it holds the time
    if part:
        fuzz(parts[part], lambda data: ingested(write_zip(path, parts | {part: data})))
    else:
        fuzz(write_zip(path, parts).read_bytes(), from_file(path, ingested))


OCCURRENCE, MEDIA = ("id", "species", "eventDate", "associatedMedia"), ("id", "type", "identifier")
URL = "http://127.0.0.1/a.jpg"
DARWIN_CORE = {
    "meta.xml": meta_xml(OCCURRENCE, MEDIA),
    "occurrence.txt": tsv(OCCURRENCE, (1, "Acer opalus", "2024-01-02", f"{URL} | {URL}?2")),
    "multimedia.txt": tsv(MEDIA, (1, "StillImage", URL), (1, "StillImage", "../outside.jpg")),
}
INATURALIST = {
    "photos.csv": tsv(("photo_id", "observation_uuid", "extension"), (1, "u", "jpg")),
    "observations.csv": tsv(("observation_uuid", "latitude", "taxon_id"), ("u", 1.5, 3)),
    "taxa.csv": tsv(
        ("taxon_id", "ancestry", "rank", "name"), (2, "", "genus", "Acer"), (3, 2, "species", "A b")
    ),
    "photos/1/large.jpg": "x",
}
IMAGECLEF = (
    "<Image><Type>Scan</Type><Date>01/02/10</Date><Taxon><Genus>Acer</Genus></Taxon>"
    "<GPSLocality><Latitude>43.5</Latitude></GPSLocality></Image>"
)
FOLDERS = {
    "darwin core": ("meta.xml", DARWIN_CORE),
    "darwin core media": ("multimedia.txt", DARWIN_CORE),
    "darwin core alone": ("occurrence.txt", DARWIN_CORE | {"meta.xml": meta_xml(OCCURRENCE, ())}),
    "inaturalist photos": ("photos.csv", INATURALIST),
    "inaturalist taxa": ("taxa.csv", INATURALIST),
    "imageclef": ("a.xml", IMAGES | {"a.xml": IMAGECLEF}),
    "json": ("a.json", IMAGES | {"a.json": '{"label": "oak", "date": "2024-01-02", "lat": 4.5}'}),
    "cls": ("a.cls", IMAGES | {"a.cls": "17\n"}),
    "hugging face": ("metadata.jsonl", IMAGES | {"metadata.jsonl": LINES.decode()}),
}


@pytest.mark.parametrize("case", FOLDERS)
def test_files_that_describe_a_folder(fuzz, tmp_path, case):
    name, files = FOLDERS[case]
    folder = write(write(tmp_path, {"outside.jpg": "x"}) / "inner", files)
    fuzz(files[name].encode(), from_file(folder / name, lambda _: ingested(folder)))


MEMBERS = {"oak/a.jpg": "x" * 99, "oak/a.json": '{"n": 1}', "élm/b.jpg": "y", "metadata.csv": TABLE}


def resealed(tar):
    """With right checksums, or tarfile would look no further into a damaged header."""
    blocks = [tar[at : at + 512] for at in range(0, len(tar), 512)]
    return b"".join(
        block[:148] + b"%06o\0 " % tarfile.calc_chksums(block)[0] + block[156:]
        if len(block) == 512 and block[257:262] == b"ustar"
        else block
        for block in blocks
    )


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.zst"])
def test_archives(fuzz, tmp_path, name):
    path = tmp_path / name
    parse = from_file(path, ingested)
    if name == "a.zip":
        fuzz(write_zip(path, MEMBERS).read_bytes(), parse)
        return
    tar = write_tar(tmp_path / "a.tar", MEMBERS).read_bytes()
    if name == "a.tar":
        fuzz(tar.rstrip(b"\0"), lambda data: parse(resealed(data + bytes(2048))))
    else:
        fuzz(gzip.compress(tar, mtime=0) if name == "a.tar.gz" else zstd.compress(tar), parse)


@pytest.mark.parametrize("name", ["a.zip", "a.tar"])
def test_names_in_archives(fuzz, tmp_path, name):
    pack = write_zip if name == "a.zip" else write_tar

    def parse(data):
        return ingested(pack(tmp_path / name, {data.decode(errors="replace")[:9999]: "x"}))

    fuzz(b"train/oak/./a.b.jpg", parse)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("part", ["file", "class names"])
def test_parquet_shards(fuzz, tmp_path, part):
    features = b'{"info": {"features": {"label": {"_type": "ClassLabel", "names": ["a", "b"]}}}}'
    columns = {"image": [{"bytes": b"x", "path": "a.jpg"}] * 2, "label": [0, 1]}
    parse = from_file(tmp_path / "a.parquet", ingested)
    if part == "file":
        fuzz(parquet(columns, huggingface=features), parse)
    else:
        fuzz(features, lambda data: parse(parquet(columns, huggingface=data)))


@pytest.mark.parametrize("clean", ["25/03/2024 10:00", "5 March 2024", "43°30'36\"N", "'015"])
def test_cells(fuzz, clean):
    def parse(data):
        text = cell_text(data.decode(errors="surrogateescape"))
        return possible_dates(text), degrees(text), kind_of(text)

    fuzz(clean.encode(), parse)


def test_urls_and_scientific_names(fuzz):
    def parse(data):
        text = data.decode(errors="surrogateescape")
        return public_url(text), without_secrets(text), species_of(text), with_genus("Acer", text)

    fuzz(b"https://me:pw@example.org/v1/get?id=3&token=abc&Expires=1#x", parse)
    fuzz(b"Quercus (Cerris) x rosacea (L.) Bechst. 'Ak'", parse)


def test_name_patterns(fuzz):
    def parse(data):
        pattern, _, name = data.decode(errors="surrogateescape").partition(" ")
        return name_values(pattern, name)

    fuzz(b"{site}/{label}_{}-{n} /north/015_FZ_U-01.png", parse)


def test_renames(fuzz, tmp_path):
    fuzz(b'old,new\noak,"Quercus ilex"\nelm,\n', from_file(tmp_path / "a.csv", read_renames))


@pytest.mark.parametrize("part", ["names.npy", "vectors.npy", "metric.npy", None])
def test_own_vectors(fuzz, tmp_path, part):
    np.savez(path := tmp_path / "a.npz", names=["a.jpg", "b/c.jpg"], vectors=np.eye(2), metric="l1")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}

    def parse(path):
        own = OwnVectors.load(path)
        assert all(
            one.shape == (own.channel.dimension,) and one.size for one in own.by_name.values()
        )
        return own

    if part:
        fuzz(parts[part], lambda data: parse(write_zip(path, parts | {part: data})))
    else:
        fuzz(write_zip(path, parts).read_bytes(), from_file(path, parse))


@pytest.mark.parametrize("name", ["standard", "sdepr-paper", "inria-run1"])
def test_profiles(fuzz, tmp_path, name):
    clean = (ROOT / "leafindex" / "describe" / "profiles" / f"{name}.toml").read_bytes()
    fuzz(clean, from_file(tmp_path / "a.toml", lambda path: load_profile(path).spaces))


def test_key_files(fuzz, tmp_path):
    clean = json.dumps([{"name": "ann", "role": "read", "sha256": "0" * 64}], indent=2)
    fuzz(clean.encode(), from_file(tmp_path / "keys.json", read_keys))


def test_commits(fuzz, tmp_path):
    log, fixed = Log(open_blobs(str(tmp_path))), {"token": "a", "time": 0}
    log.start(Commit(generation=Generation(profile={}, fingerprints={}, hash_model=""), **fixed))
    segment = Segment.of("segments/a", [0, 1], described=True)
    state = log.append(log.latest(), Commit(segments=(segment,), removed={"a": 0}, **fixed))

    def parse(_):
        assert log.latest() == state, "damage was taken for a commit"

    path = tmp_path / commit_key(1)
    fuzz(path.read_bytes(), from_file(path, parse))


@pytest.mark.parametrize("form", [*FORMS, "turned"])
def test_images(fuzz, form):
    def parse(data):
        pixels = decode(data, "leaf")
        assert (pixels.dtype, pixels.shape[2]) == (np.uint8, 3)
        assert 0 < min(pixels.shape) <= max(pixels.shape) <= LONG_SIDE
        return pixels.shape

    make = FORMS.get(form, partial(turned, orientation=6, format="JPEG"))
    fuzz(make(LEAF[::12, ::12].copy()), parse)

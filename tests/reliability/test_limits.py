"""Input past each stated limit is refused by its cause, under a cap on memory and CPU time."""

import json
import re
import sys
import tarfile
import threading
import zipfile
from functools import partial

import pytest
from PIL import Image

from leafindex import BadInputError, LeafIndexError
from leafindex.images.decode import decode
from leafindex.images.limits import FORMATS
from leafindex.records import parse_details
from leafindex.sources import limits
from leafindex.sources.collection import Collection
from leafindex.sources.formats import archive
from tests.helpers import encoded, leaf_bytes
from tests.reliability import oversized as over
from tests.reliability import tiny
from tests.reliability.capped import MEMORY_BYTES, OverCapError, cap, capped, child
from tests.reliability.oversized import MIB, SHEET
from tests.server.serving import Client, serving
from tests.sources.conftest import web  # noqa: F401
from tests.sources.helpers import write, write_tar, write_zip

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these caps")

EXPANDS = "expands to more than 200 times its size"


def refusal(source, options=None):
    """The first reason that an ingest would give, if any."""
    try:
        for item in Collection.of([source], **options or {}).items():
            if isinstance(item, BadInputError):
                raise item
            parse_details(item.fields, item.source)
            if data := item.read():
                decode(data, item.source)
    except LeafIndexError as error:
        return str(error)
    return ""


def test_the_cap_on_memory_stops_an_image_that_is_within_the_limits(tmp_path):
    write(tmp_path, {"a.png": encoded(Image.new("1", (10_000, 10_000)), "PNG")})
    with pytest.raises(OverCapError, match="memory"):
        capped(refusal, tmp_path)


def test_the_cap_on_time_stops_a_long_computation():
    with pytest.raises(OverCapError, match="CPU time"):
        capped(sum, range(1 << 60), seconds=1)


def test_an_ordinary_collection_fits_under_the_caps(leaves):
    assert capped(refusal, leaves) == ""


@pytest.mark.parametrize("side", [13_230, 16_383], ids=["just over", "far over"])
@pytest.mark.parametrize("format", FORMATS)
def test_too_many_pixels(tmp_path, format, side):
    write(tmp_path, {"a.jpg": over.image_claiming(format, side, side)})
    # libwebp reserves two canvases before Pillow can say their size, though it never touches them.
    room = MEMORY_BYTES + (8 * side * side if format == "WEBP" else 0)
    assert "limit of 175 megapixels" in capped(refusal, tmp_path, memory=room)


def holding(content):
    return lambda path: write(path.parent, {path.name: content()})


def tar_member_past_a_gibibyte(path):
    with path.open("wb") as file:
        file.write(over.tar_header("a.jpg", 1025 * MIB))
        file.truncate(1026 * MIB)


def endless(head, unit):
    return partial(over.repeating, head=head, unit=unit, mebibytes=1000)


def tar_of(name, mebibytes, kind=tarfile.REGTYPE):
    return partial(over.tar_of_zeros, name=name, mebibytes=mebibytes, kind=kind)


def zip_of(name, mebibytes, **options):
    return partial(over.zip_repeating, name=name, unit=b" ", mebibytes=mebibytes, **options)


def workbook_of(part, unit, mebibytes, **options):
    return partial(over.workbook_repeating, part=part, unit=unit, mebibytes=mebibytes, **options)


def sheet_ending(xml, **options):
    return partial(over.workbook_ending, xml=xml, **options)


def wide_object():
    return json.dumps(dict.fromkeys(map(str, range(200_000)), 1))


HEADER, ROW, CELLS = "header exceeds the limit of 1 MiB", "16,000,000 characters", "5,000,000 cells"
COLUMNS, SIDECAR = "limit of 16,384 columns", "limit of 16 MiB"
FILES = {
    "large.jpg": (partial(over.sparse, size=1024 * MIB + 1), "limit of 1024 MiB"),
    "small.png": (holding(lambda: over.image_claiming("PNG", 15, 9_000_000)), "too small"),
    "tiles.tif": (holding(lambda: over.tiff_with_tiles_of(13_008)), "tiles of 13008x13008"),
    "bomb.zip": (zip_of("a.jpg", 400), EXPANDS),
    "understated.zip": (zip_of("a.jpg", 1000, claim=100), "not an image"),
    "bzip2.zip": (lambda path: write_zip(path, {"a.jpg": "x"}, zipfile.ZIP_BZIP2), "Deflate"),
    "members.zip": (partial(over.zip_listing, count=2_000_001), "limit of 2,000,000 files"),
    "sidecar.zip": (zip_of("a.json", 250, beside={"a.jpg": ""}), SIDECAR),
    "far sidecar.zip": (zip_of("a.json", 250, beside={"a.jpg": "", "b.jpg": ""}), SIDECAR),
    "darwin core.zip": (zip_of("meta.xml", 250, head=b"<archive>"), SIDECAR),
    "wide sidecar.zip": (
        lambda path: write_zip(path, {"a.jpg": "", "a.json": wide_object()}),
        COLUMNS,
    ),
    "bomb.tar.gz": (tar_of("b.jpg", 1000), EXPANDS),
    "bomb.tar.bz2": (tar_of("b.jpg", 1000), EXPANDS),
    "bomb.tar.xz": (tar_of("b.jpg", 1000), EXPANDS),
    "bomb.tar.zst": (tar_of("b.jpg", 1000), EXPANDS),
    "skipped bomb.tar.gz": (tar_of("notes.txt", 1000), EXPANDS),
    "member.tar": (tar_member_past_a_gibibyte, "limit of 1024 MiB"),
    "sidecar.tar.gz": (tar_of("a.json", 250), SIDECAR),
    "pax header.tar.gz": (tar_of("x", 250, tarfile.XHDTYPE), HEADER),
    "global header.tar.gz": (tar_of("x", 250, tarfile.XGLTYPE), HEADER),
    "long name.tar.gz": (tar_of("x", 250, tarfile.GNUTYPE_LONGNAME), HEADER),
    "negative.tar": (holding(lambda: over.tar_header("a.jpg", -512) * 2), "damaged"),
    "overstated.tar": (holding(lambda: over.tar_header("a.jpg", 8 << 40)), "limit of 1024 MiB"),
    "endless line.csv.gz": (endless(b"file\n", b"a"), ROW),
    "endless line.csv.zst": (endless(b"file\n", b"a"), ROW),
    "endless line.jsonl.gz": (endless(b'{"file": "', b"a"), ROW),
    "endless row.csv.gz": (endless(b"", b'"' + b"a" * 1000 + b'\n",'), ROW),
    "wide.csv": (holding(lambda: "file" + ",a" * 16_384), COLUMNS),
    "wide.jsonl": (holding(lambda: "".join(f'{{"{n}":1}}\n' for n in range(99_999))), COLUMNS),
    "label.csv": (holding(lambda: "file,label\na.jpg," + "x" * 501), "500 characters"),
    "note.csv": (holding(lambda: "file,note\na.jpg," + "x" * 2_000_000), "10000 characters"),
    "latitude.csv": (holding(lambda: "file,lat\na.jpg," + "1" * 130_000), "latitude"),
    "bomb.xlsx": (workbook_of(SHEET, b" ", 400), EXPANDS),
    "understated.xlsx": (workbook_of("xl/theme/theme1.xml", b" ", 1000, claim=10), "damaged"),
    "bzip2.xlsx": (sheet_ending(b"</sheetData>", compression=zipfile.ZIP_BZIP2), "Deflate"),
    "cells.xlsx": (workbook_of(SHEET, b"<c/>", 200), CELLS),
    "stray cell.xlsx": (sheet_ending(b'<row><c r="XFD1000000"/></row></sheetData>'), CELLS),
    "merged.xlsx": (
        sheet_ending(b'</sheetData><mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>'),
        CELLS,
    ),
    "linked.xlsx": (
        sheet_ending(b'</sheetData><hyperlinks><hyperlink ref="A1:XFD1048576"/></hyperlinks>'),
        CELLS,
    ),
    "linked rows.xlsx": (
        sheet_ending(b'</sheetData><hyperlinks><hyperlink ref="1:1048576"/></hyperlinks>'),
        CELLS,
    ),
    "images.parquet": (lambda path: over.parquet_groups(path, "jpg", bytes(MIB), 300), EXPANDS),
    "table.parquet": (lambda path: over.parquet_groups(path, "file", "a" * MIB, 300), EXPANDS),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(tmp_path, name):
    make, cause = FILES[name]
    make(path := tmp_path / name)
    write(tmp_path, {"a.jpg": leaf_bytes()})
    assert cause in capped(refusal, path)
    path.unlink()


def test_a_parquet_table_that_repeats_one_large_value(tmp_path):
    over.parquet_repeating(tmp_path / "a.parquet", "file", " " * 4 * MIB, 1024)
    # Only reading shows its 4 GiB, so the cap leaves room for the expansion that is allowed.
    assert EXPANDS in capped(refusal, tmp_path / "a.parquet", memory=MEMORY_BYTES + 256 * MIB)


def refusal_under_lower_limits(source):
    limits.MAX_MEMBERS, archive.MAX_SCATTERED_BYTES = 1000, 20 * MIB
    return refusal(source)


def test_limits_that_only_counting_finds_stop_the_count(tmp_path):
    """At their real values it takes a gibibyte of input to reach them."""
    over.repeating(tmp_path / "a.tar.gz", b"", over.tar_header("a.txt"), 2000)
    assert "limit of 1,000 files" in capped(refusal_under_lower_limits, tmp_path / "a.tar.gz")
    sidecar = over.tar_header("b.json", MIB - 512).ljust(MIB)
    over.repeating(tmp_path / "b.tar.gz", over.tar_header("a.jpg"), sidecar, 2000)
    assert "limit of 20 MiB" in capped(refusal_under_lower_limits, tmp_path / "b.tar.gz")


@pytest.mark.parametrize("name", ["../a.jpg", "{folder}/a.jpg", "b/../../a.jpg", "..\\a.jpg"])
@pytest.mark.parametrize("writer", [write_zip, write_tar])
def test_a_member_that_leads_out_is_refused_and_nothing_is_written(tmp_path, writer, name):
    (inner := tmp_path / "inner").mkdir()
    path = inner / ("a.zip" if writer is write_zip else "a.tar")
    writer(path, {name.format(folder=tmp_path): "x"})
    assert "leads out of the archive" in capped(refusal, path)
    assert set(tmp_path.rglob("*")) == {inner, path}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, {"Content-Length": 256 * MIB + 1}, b""), "limit of 256 MiB"),
        ((302, {"Location": "/a.jpg"}, b""), "more than 5 redirects"),
    ],
)
def test_a_download_past_a_limit(tmp_path, web, reply, cause):  # noqa: F811
    web.pages["/a.jpg"] = [reply]
    write(tmp_path, {"a.csv": f"url\n{web.url}/a.jpg"})
    assert cause in capped(refusal, tmp_path / "a.csv", {"allow_private": True})


RATE = 60


def serve_capped(send, folder):
    with tiny.create(folder / "index") as index:
        index.add(tiny.image(0), label="oak")
        with serving(index, keys=folder / "keys.json", rate=RATE) as site:
            site.curator.identify(tiny.image(1))  # its threads' stacks count as memory
            cap()
            send((site.url, site.secrets))
            threading.Event().wait()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address and the keys of a server that has one cap for all of the requests below."""
    with child(serve_capped, tmp_path_factory.mktemp("capped")) as receive:
        yield receive()


def upload(path, *images, params=None, **fields):
    return lambda client: client.send_images(
        path, *(one() for one in images), params=params, **fields
    )


def chunked(content_type):
    def chunks():
        yield b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
        yield from [bytes(MIB)] * 256

    headers = {"Content-Type": content_type}
    return lambda client: client.post("/v1/identify", content=chunks(), headers=headers)


IMAGE = partial(tiny.image, 1)
REQUESTS = {
    "image bytes": (upload("/v1/images", partial(bytes, 32 * MIB + 1)), 413, "limit of 32 MiB"),
    **{
        f"{format} pixels": (
            upload("/v1/identify", partial(over.image_claiming, format, 8001, 8001)),
            413,
            "limit of 64 megapixels",
        )
        for format in FORMATS
        if format != "WEBP"  # see test_too_many_pixels
    },
    "tiles": (upload("/v1/search", partial(over.tiff_with_tiles_of, 13_008)), 422, "tiles of"),
    "request bytes": (upload("/v1/identify", *[partial(bytes, 22 * MIB)] * 3), 413, "of 64 MiB"),
    "chunked": (chunked("multipart/form-data; boundary=b"), 413, "limit of 64 MiB"),
    "chunked JSON": (chunked("application/json"), 411, "Content-Length"),
    "JSON bytes": (lambda client: client.patch("/v1/images/a", json="x" * MIB), 413, "of 1 MiB"),
    "images": (upload("/v1/identify", *[IMAGE] * 6), 400, "5"),
    "form fields": (upload("/v1/images", IMAGE, **{f"c{n}": "x" for n in range(65)}), 400, "64"),
    "filters": (upload("/v1/search", IMAGE, params={"where": ["label=a"] * 33}), 422, "most 32"),
    "label": (upload("/v1/images", IMAGE, label="x" * 501), 422, "500 characters"),
    "column": (upload("/v1/images", IMAGE, note="x" * 10_001), 422, "10000 characters"),
    "vast column": (upload("/v1/images", IMAGE, note="x" * 60 * MIB), 400, "size"),
    "top": (upload("/v1/search", IMAGE, params={"top": 101}), 422, "top: .* 100"),
    "limit": (lambda client: client.get("/v1/images?limit=1001"), 422, "limit: .* 1000"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit(server, name):
    (url, keys), (request, status, cause) = server, REQUESTS[name]
    with Client(url, keys["ann"]) as client:
        response = request(client)
        assert response.status_code == status, response.text
        assert re.search(cause, response.json()["detail"])
        assert client.read("/v1/status")["images"] == 1


def test_requests_past_the_rate(server):
    url, keys = server
    with Client(url, keys["reader"]) as client:
        responses = [client.get("/v1/status") for _ in range(RATE + 1)]
    assert [response.status_code for response in responses] == [200] * RATE + [429]
    assert f"{RATE} requests a minute" in responses[-1].text

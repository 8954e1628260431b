"""Small files that claim, or expand to, more than the limits allow."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from compression import zstd

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.helpers import encoded

MIB = 1 << 20


def image_claiming(format, width, height):
    """A real image of 64 by 64 pixels, with another size in its header."""
    data = bytearray(encoded(Image.new("RGB", (64, 64)), format))
    if format == "JPEG":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    elif format == "PNG":
        struct.pack_into(">II", data, 16, width, height)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif format == "TIFF":
        return tiff_with({256: width, 257: height, 273: 8, 278: height, 279: 1})
    elif format == "WEBP":
        struct.pack_into("<HH", data, data.index(b"\x9d\x01\x2a") + 3, width, height)
    elif format == "BMP":
        struct.pack_into("<ii", data, 18, width, height)
    else:
        struct.pack_into(">II", data, data.index(b"ispe") + 8, width, height)
    return bytes(data)


def tiff_with(tags):
    """8-bit grey, with Deflate."""
    tags = sorted(({258: 8, 259: 8, 262: 1} | tags).items())
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags)
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def tiff_with_tiles_of(side):
    return tiff_with({256: 64, 257: 64, 322: side, 323: side, 324: 8, 325: 1})


def sparse(path, size):
    path.touch()
    os.truncate(path, size)


def repeating(path, head, unit, mebibytes):
    """Each of these formats lets streams follow one another, so one is compressed only once."""
    compress = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}[path.suffix].compress
    path.write_bytes(compress(head) + compress(unit * (MIB // len(unit))) * mebibytes)


def tar_header(name, size=0, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.GNU_FORMAT)


def tar_of_zeros(path, name, mebibytes, kind=tarfile.REGTYPE):
    """An image, then a member of that size."""
    head = tar_header("a.jpg") + tar_header(name, mebibytes * MIB, kind)
    repeating(path, head, b"\0", mebibytes + 1)


def zip_repeating(path, name, unit, mebibytes, *, head=b"", beside=None, claim=None):
    """A member of `head` and then `unit` over and over, which says that it has `claim` bytes."""

    def deflated(data):
        packer = zlib.compressobj(wbits=-15)
        return packer.compress(data) + packer.flush(zlib.Z_FULL_FLUSH)

    block = unit * (MIB // len(unit))
    size = len(head) + len(block) * mebibytes if claim is None else claim
    checksum = zlib.crc32(head)
    for start in range(len(head), size, len(block)):
        checksum = zlib.crc32(block[: size - start], checksum)
    with zipfile.ZipFile(path, "w") as archive:
        for other, content in (beside or {}).items():
            archive.writestr(other, content)
        archive.writestr(name, deflated(head) + deflated(block) * mebibytes + b"\x03\0")
        entry = archive.getinfo(name)
        entry.compress_type, entry.file_size, entry.CRC = zipfile.ZIP_DEFLATED, size, checksum


def zip_listing(path, count):
    """A directory of that many entries, all for one empty member."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a", "")
    data = file.getvalue()
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    size = (end - start) * count
    with path.open("wb") as out:
        out.write(data[:start])
        out.write(data[start:end] * count)
        out.write(struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, start))
        out.write(struct.pack("<4sIQI", b"PK\6\7", 0, start + size, 1))
        out.write(data[end:])


SHEET = "xl/worksheets/sheet1.xml"


def workbook_parts(rows=(("file", "label"), ("a.jpg", "oak"))):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def workbook_repeating(path, part, unit, mebibytes, **options):
    parts = workbook_parts()
    head = parts.pop(part).partition(b"</row>")[0]
    zip_repeating(path, part, unit, mebibytes, head=head, beside=parts, **options)


def workbook_ending(path, xml, compression=zipfile.ZIP_DEFLATED):
    """`xml` follows the sheet's last row."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in workbook_parts().items():
            archive.writestr(name, content.replace(b"</sheetData>", xml))


def parquet_repeating(path, column, value, rows):
    """Stored once, in a dictionary, and read back as plain values."""
    values = pa.DictionaryArray.from_arrays([0] * rows, [value])
    pq.write_table(pa.table({column: values}), path, compression="zstd", store_schema=False)


def parquet_groups(path, column, value, groups):
    table = pa.table({column: [value]})
    with pq.ParquetWriter(path, table.schema, compression="zstd", use_dictionary=False) as writer:
        for _ in range(groups):
            writer.write_table(table)

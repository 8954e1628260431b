"""The files in a zip or a tar. They are read into memory; nothing is ever extracted to disk."""

import codecs
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

from leafindex.blobs.files import File, is_hidden
from leafindex.errors import BadInputError
from leafindex.images.limits import check_file_size
from leafindex.sources.paths import INSIDE, is_absolute, steps, suffix
from leafindex.sources.streams import Held, check_expansion, expanded, opened

MAX_MEMBERS = 2_000_000
MAX_NAME_LENGTH = 4096


@dataclass(frozen=True)
class Member(Held):
    stamp: str


_Listed = tuple[str, int, str, Callable[[str], bytes]]
"""Name, size, stamp, and a function of its URI that reads it until the next is listed."""


def members(
    file: File, encoding: str, wanted: Callable[[str], bool], read: Callable[[str], bool]
) -> Iterator[Member | BadInputError]:
    """Those `wanted`, in stored order; with no data unless `read`. Raises if the archive is at fault."""
    listing = _zip_listing if suffix(file.uri) == ".zip" else _tar_listing
    with opened(file) as stream:
        for name, size, stamp, data in listing(file, stream, encoding):
            path = steps(name.replace("\\", "/"))
            uri = f"{file.uri}{INSIDE}{'/'.join(path)}"[: len(file.uri) + MAX_NAME_LENGTH]
            if any(step != ".." and is_hidden(step) for step in path) or not wanted(uri):
                continue
            try:
                if is_absolute(name) or ".." in path:
                    raise BadInputError(uri, "its path leads out of the archive")
                check_file_size(size, uri)
                yield Member(uri, data(uri) if read(uri) else b"", stamp)
            except BadInputError as error:
                if error.source != uri:
                    raise
                yield error


@contextmanager
def opened_zip(file: File, encoding: str) -> Iterator[zipfile.ZipFile]:
    with opened(file) as stream:
        yield _checked_zip(file, stream, encoding)


def open_zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, uri: str) -> IO[bytes]:
    if entry.flag_bits & 1:
        raise BadInputError(uri, "it is encrypted: unpack the archive first")
    # zipfile puts no bound on what one read of the other methods expands to.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadInputError(uri, "it is not compressed with Deflate: unpack the archive first")
    try:
        return archive.open(entry)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise BadInputError(uri, f"damaged in the archive ({error})") from None


def _checked_zip(file: File, stream: IO[bytes], encoding: str) -> zipfile.ZipFile:
    # macOS writes UTF-8 names without saying so, which zipfile would read as code page 437.
    archive = zipfile.ZipFile(stream, metadata_encoding=_for_names(encoding))
    _check_count(file, len(archive.infolist()))
    check_expansion(file, sum(entry.file_size for entry in archive.infolist()))
    return archive


def _zip_listing(file: File, stream: IO[bytes], encoding: str) -> Iterator[_Listed]:
    archive = _checked_zip(file, stream, encoding)

    def data(entry: zipfile.ZipInfo, uri: str) -> bytes:
        try:
            with open_zipped(archive, entry, uri) as member:
                return member.read(entry.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise BadInputError(uri, f"damaged in the archive ({error})") from None

    for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
        if not entry.filename.endswith("/"):
            stamp = f"{entry.file_size}-{entry.CRC:08x}"
            yield entry.filename, entry.file_size, stamp, partial(data, entry)


def _tar_listing(file: File, stream: IO[bytes], encoding: str) -> Iterator[_Listed]:
    plain = expanded(file, stream)
    archive = tarfile.TarFile(fileobj=cast(Any, plain), encoding=_for_names(encoding))

    def data(entry: tarfile.TarInfo, uri: str) -> bytes:
        if not entry.isfile() or entry.issparse():
            raise BadInputError(uri, "it is a link or a special file, not an image")
        return cast(io.BufferedReader, archive.extractfile(entry)).read(entry.size)

    count = 0
    while entry := archive.next():
        cast(Any, archive).members.clear()  # tarfile would keep every header
        _check_count(file, count := count + 1)
        if entry.size < 0:
            raise tarfile.ReadError("a size is negative")
        if not entry.isdir():
            yield entry.name, entry.size, f"{file.stamp}-{entry.offset}", partial(data, entry)
    # tarfile takes a broken or missing header for the end.
    if plain.last_read != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"it breaks off after {count} members")
    while plain.read(1 << 20):  # a compressed stream's checksum is at its very end
        pass


def _for_names(encoding: str) -> str:
    """Names are never in UTF-16, so that choice was meant for a table."""
    return "utf-8" if codecs.lookup(encoding).name.startswith("utf") else encoding


def _check_count(file: File, count: int) -> None:
    if count > MAX_MEMBERS:
        raise BadInputError(file.uri, f"holds more than the limit of {MAX_MEMBERS:,} files")

"""The files in a zip or a tar. They are read into memory; nothing is ever extracted to disk."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO

from leafindex.blobs.files import File, is_hidden
from leafindex.errors import BadInputError
from leafindex.images.limits import check_file_size
from leafindex.sources.paths import INSIDE, is_absolute, steps, suffix
from leafindex.sources.streams import opened
from leafindex.sources.tars import Tar
from leafindex.sources.zips import checked_zip, open_zipped

MAX_NAME_LENGTH = 4096


@dataclass(frozen=True)
class Member:
    uri: str
    size: int
    stamp: str
    data: bytes
    """Empty if it was left unread."""

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.data)

    def read(self) -> bytes:
        return self.data


_Listed = tuple[str, int, str, Callable[[str], bytes]]
"""Name, size, stamp, and a function of its URI that reads it until the next is listed."""


def members(
    file: File, encoding: str, wanted: Callable[[str], bool], read: Callable[[str, int], bool]
) -> Iterator[Member | BadInputError]:
    """Those `wanted`, in stored order. Raises if the archive is at fault.

    `read` says, from a member's URI and size, whether its data is needed.
    """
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
                yield Member(uri, size, stamp, data(uri) if read(uri, size) else b"")
            except BadInputError as error:
                if error.source != uri:
                    raise
                yield error


def _zip_listing(file: File, stream: IO[bytes], encoding: str) -> Iterator[_Listed]:
    archive = checked_zip(file, stream, encoding)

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
    archive = Tar(file, stream, encoding)
    for entry in archive.entries():
        if not entry.isdir():
            stamp = f"{file.stamp}-{entry.offset}"
            yield entry.name, entry.size, stamp, partial(archive.data, entry)

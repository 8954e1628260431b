"""The files in a zip or a tar. They are read into memory; nothing is ever extracted to disk."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, cast

from leafindex.blobs.files import File, is_hidden
from leafindex.errors import BadInputError
from leafindex.images.limits import check_file_size
from leafindex.sources.archives.decompress import Decompressed
from leafindex.sources.limits import MAX_TAR_HEADER_BYTES, check_expansion, check_members
from leafindex.sources.paths import INSIDE, is_absolute, steps, suffix
from leafindex.sources.streams import Readable, opened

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


def checked_zip(file: Readable, stream: IO[bytes], names_encoding: str) -> zipfile.ZipFile:
    # ZipFile loads its whole directory at once, and has no public way to ask how long that is.
    internals = cast(Any, zipfile)
    if end := internals._EndRecData(stream):
        check_members(file, end[internals._ECD_ENTRIES_TOTAL])
    try:
        archive = zipfile.ZipFile(stream, metadata_encoding=names_encoding)
    except UnicodeDecodeError as error:
        # Windows Explorer writes names in the DOS code page, not in the one that Excel uses.
        raise BadInputError(
            file.uri,
            f"its names are not {names_encoding}. For a zip made on Windows in Western Europe, "
            f"give --name-encoding cp850, which reads {error.object[:200].decode('cp850')!r}; "
            "elsewhere it is cp437, cp852, cp866, cp932 or gbk",
        ) from None
    check_members(file, len(archive.infolist()))
    check_expansion(file, sum(entry.file_size for entry in archive.infolist()))
    return archive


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


class Tar(Decompressed):
    """One pass in constant memory. It is also tarfile's stream, so as to see what tarfile asks for."""

    def __init__(self, file: Readable, stream: IO[bytes], names_encoding: str) -> None:
        super().__init__(file, stream)
        self._header_bytes, self._last_header = 0, b""
        self._archive = tarfile.TarFile(fileobj=cast(Any, self), encoding=names_encoding)

    def entries(self) -> Iterator[tarfile.TarInfo]:
        count = 0
        while entry := self._archive.next():
            cast(Any, self._archive).members.clear()  # tarfile would keep every header
            check_members(self._file, count := count + 1)
            if entry.size < 0:
                raise tarfile.ReadError("a size is negative")
            self._header_bytes = 0
            yield entry
        # tarfile takes a broken or missing header for the end.
        if self._last_header != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it breaks off after {count} members")
        while super().read(1 << 20):  # a compressed stream's checksum is at its very end
            pass

    def data(self, entry: tarfile.TarInfo, uri: str) -> bytes:
        if not entry.isfile() or entry.issparse():
            raise BadInputError(uri, "it is a link or a special file, not an image")
        self.seek(entry.offset_data)
        if len(data := super().read(entry.size)) < entry.size:
            raise tarfile.ReadError("unexpected end of data")
        return data

    def read(self, size: int | None = -1) -> bytes:
        """Only headers come this way. tarfile holds each whole, however long it claims to be."""
        self._header_bytes += size or 0
        if self._header_bytes > MAX_TAR_HEADER_BYTES:
            limit = f"{MAX_TAR_HEADER_BYTES >> 20} MiB"
            raise BadInputError(self._file.uri, f"a member's header exceeds the limit of {limit}")
        self._last_header = super().read(size)
        return self._last_header

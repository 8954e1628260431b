"""Open files for parsers, so that damage rejects a file and an outage never does."""

import bz2
import errno
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Protocol

from leafindex.blobs.files import File
from leafindex.errors import BadInputError, LeafIndexError
from leafindex.images.limits import check_file_size
from leafindex.sources.paths import suffix

MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 256 << 20

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


class Stored(Protocol):
    """A file, or a member of an archive."""

    @property
    def uri(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self) -> IO[bytes]: ...


@dataclass(frozen=True)
class Held:
    """A member that is already in memory."""

    uri: str
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.data)

    def read(self) -> bytes:
        return self.data


def read_file(file: File) -> bytes:
    check_file_size(file.size, file.uri)
    with _readable(file.uri):
        return file.read()


@contextmanager
def opened(file: Stored) -> Iterator[IO[bytes]]:
    """Whatever a parser raises in the block becomes a `BadInputError`, unless the storage failed.

    The exception's type cannot tell: gzip and Arrow raise `OSError` for corrupt data, and tarfile
    turns a failed read into an error of its own.
    """
    with _readable(file.uri), file.open() as stream:
        watched = _Watched(stream)
        try:
            yield io.BufferedReader(watched)
        except Exception as error:
            if watched.failure:
                raise watched.failure from None
            if isinstance(error, LeafIndexError | MemoryError):
                raise
            raise BadInputError(file.uri, _cause(error)) from error
        if watched.failure:
            raise watched.failure


def expanded(file: Stored, stream: IO[bytes]) -> "Bounded":
    """The stream, decompressed if the file's suffix says so."""
    decompress = _DECOMPRESSORS.get(suffix(file.uri))
    return Bounded(file, decompress(stream) if decompress else stream)


def check_expansion(file: Stored, size: int) -> None:
    if size > FREE_EXPANSION_BYTES + MAX_EXPANSION * file.size:
        raise BadInputError(file.uri, f"expands to more than {MAX_EXPANSION} times its size")


class Bounded(io.BufferedIOBase):
    """Refuses to go past the limit on expansion, before doing the work of getting there."""

    def __init__(self, file: Stored, stream: IO[bytes]) -> None:
        self._file, self._stream = file, stream
        self.last_read = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            raise ValueError("a size is negative")
        check_expansion(self._file, self.tell() + size)
        check_file_size(size, self._file.uri)
        self.last_read = self._stream.read(size)
        return self.last_read

    read1 = read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        check_expansion(self._file, offset)
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()


class _Watched(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._stream.seek(offset, whence)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise ValueError("an offset lies outside the file") from None
            self.failure = error
            raise

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except (OSError, LeafIndexError) as error:
            self.failure = error
            raise
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _readable(uri: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise BadInputError(uri, f"cannot be read ({error.strerror or error})") from None


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return (
            f"its text is not {getattr(error, 'encoding', 'in the encoding given')}: save it as "
            "UTF-8, or name the encoding, as in --encoding cp1252 or --encoding utf-16"
        )
    return f"damaged, truncated or not what its name says ({error})"

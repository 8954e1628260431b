"""Open files for parsers, so that damage rejects a file and an outage never does."""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Protocol

from leafindex.blobs.files import File, find_file
from leafindex.errors import BadInputError, LeafIndexError
from leafindex.images.limits import check_file_size


class Readable(Protocol):
    """A file, or a member of an archive."""

    @property
    def uri(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self) -> IO[bytes]: ...


def find_named(uri: str) -> File | None:
    """`find_file` for a name made from data, which may be one that no file can have."""
    try:
        return find_file(uri)
    except OSError as error:
        # S3 says "denied" of a missing key to those who may not list.
        if error.errno in (errno.ENAMETOOLONG, errno.EACCES):
            return None
        raise


def find_source(source: str) -> File | None:
    """The file that a record names. There, `printable` has spelled out bytes that are not UTF-8."""
    name = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda byte: chr(int(byte[1], 16)), source)
    return find_named(source) or (find_named(name) if name != source else None)


def read_file(file: File) -> bytes:
    check_file_size(file.size, file.uri)
    with _readable(file.uri):
        return file.read()


@contextmanager
def opened(file: Readable) -> Iterator[IO[bytes]]:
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

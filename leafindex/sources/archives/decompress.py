"""Decompress a stream, no further than the limits allow."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable
from compression import zstd
from typing import IO, Any

from leafindex.sources.limits import check_expansion
from leafindex.sources.paths import suffix
from leafindex.sources.streams import Readable

DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".tzst": zstd.open,
}


class Decompressed(io.BufferedIOBase):
    """The stream, decompressed if the file's suffix says so.

    Refuses to go past the limit on expansion, before doing the work of getting there.
    """

    def __init__(self, file: Readable, stream: IO[bytes]) -> None:
        decompress = DECOMPRESSORS.get(suffix(file.uri))
        self._file = file
        self._stream: IO[bytes] = decompress(stream) if decompress else stream

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            raise ValueError("a size is negative")
        check_expansion(self._file, self.tell() + size)
        return self._stream.read(size)

    read1 = read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        check_expansion(self._file, offset)
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

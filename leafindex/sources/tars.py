"""Walk a tar once, in constant memory, trusting none of its headers."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, cast

from leafindex.errors import BadInputError
from leafindex.sources.expanding import Expanded
from leafindex.sources.limits import MAX_TAR_HEADER_BYTES, check_members
from leafindex.sources.stored import Stored


class Tar(Expanded):
    """Also the stream that tarfile reads, so that it sees what tarfile asks for."""

    def __init__(self, file: Stored, stream: IO[bytes], names_encoding: str) -> None:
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

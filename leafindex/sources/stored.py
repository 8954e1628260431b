"""What a parser reads from."""

from typing import IO, Protocol


class Stored(Protocol):
    """A file, or a member of an archive."""

    @property
    def uri(self) -> str: ...

    @property
    def size(self) -> int: ...

    def open(self) -> IO[bytes]: ...

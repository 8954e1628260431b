"""The few operations that the store needs from a folder or a bucket."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol


@dataclass(frozen=True)
class BlobInfo:
    key: str
    size: int
    modified: float
    """Seconds since 1970."""


class Blobs(Protocol):
    """Immutable blobs under keys such as `segments/ab12.parquet`. Failures raise `OSError`."""

    @property
    def uri(self) -> str: ...

    @property
    def local_folder(self) -> Path | None:
        """The folder, when the blobs are on this machine's file system."""

    def read(self, key: str) -> bytes:
        """Raises `FileNotFoundError` if, and only if, the blob is known not to exist."""

    def open(self, key: str) -> BinaryIO:
        """A seekable file, for reading part of a blob."""

    def create(self, key: str, data: bytes) -> bool:
        """Write durably and atomically, unless the key exists. False if another write holds it."""

    def delete(self, key: str) -> None:
        """Deleting a missing blob is no error."""

    def list(self, folder: str) -> Iterator[BlobInfo]:
        """Every blob directly in a folder, in no particular order."""

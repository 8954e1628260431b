"""Blobs as files."""

import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from leafindex.blobs.protocol import BlobInfo

DRAFTS = "drafts"
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self.local_folder = root.expanduser().absolute()
        self.uri = str(self.local_folder)
        self._durable_folders: set[Path] = set()

    def read(self, key: str) -> bytes:
        return (self.local_folder / key).read_bytes()

    def open(self, key: str) -> BinaryIO:
        return (self.local_folder / key).open("rb")

    def create(self, key: str, data: bytes) -> bool:
        target = self.local_folder / key
        draft = self.local_folder / DRAFTS / uuid.uuid4().hex
        self._make_folder(target.parent)
        self._make_folder(draft.parent)
        try:
            write_synced(draft, data)
            # Both publish a whole file and fail if the name is taken; POSIX rename would overwrite.
            (os.rename if sys.platform == "win32" else os.link)(draft, target)
        except FileExistsError:
            return False
        finally:
            draft.unlink(missing_ok=True)
            # Also after a lost race: the caller builds on the winner's file, which may not be synced.
            sync_folder(target.parent)
        return True

    def delete(self, key: str) -> None:
        (self.local_folder / key).unlink(missing_ok=True)

    def list(self, folder: str) -> Iterator[BlobInfo]:
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            os.scandir(self.local_folder / folder) as entries,
        ):
            for entry in entries:
                with suppress(FileNotFoundError):
                    stat = entry.stat()
                    yield BlobInfo(f"{folder}/{entry.name}", stat.st_size, stat.st_mtime)

    def _make_folder(self, folder: Path) -> None:
        if folder in self._durable_folders:
            return
        if folder != self.local_folder and folder.is_relative_to(self.local_folder):
            self._make_folder(folder.parent)
        folder.mkdir(parents=True, exist_ok=True)
        sync_folder(folder.parent)
        self._durable_folders.add(folder)


@contextmanager
def synced_file(path: Path) -> Iterator[BinaryIO]:
    """What the block writes is on the disk when it ends."""
    with path.open("wb") as file:
        yield file
        file.flush()
        _sync(file.fileno())


def write_synced(path: Path, data: bytes) -> None:
    with synced_file(path) as file:
        file.write(data)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut. Windows cannot open a folder to do so."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with _where_supported():  # some network shares sync files, but no folder
                _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # its fsync stops at the drive's cache
        import fcntl

        with _where_supported():  # network shares have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise

"""Read other people's files: walk a folder or an S3 prefix without holding its listing."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from leafindex.errors import BadInputError, NotFoundError

_FIRST_COMMIT = "commits/000000000000.json"
_MOST_SORTED = 20_000
_S3_READ_AHEAD = 4 << 20
# Thumbnails, recycle bins and snapshots of macOS, Windows, Linux and the makers of network drives.
_SYSTEM_NAMES = re.compile(
    r"__macosx|(eh)?thumbs\.db|desktop\.ini|lost\+found|found\.\d{3}|system volume information"
    r"|@(eadir|__thumb|transcode|tmp|sharebin)|[#@~](recently-)?snapshots?|temporary items"
    r"|[#@$](syno)?recycle([. ]?bin)?|recycle[rd]|(network )?recycle[. ]bin( \d+)?"
    r"|network trash folder|trashbox",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class File:
    uri: str
    """A path, or `s3://bucket/key`."""
    size: int
    stamp: str
    """Changes when the file does."""

    def open(self) -> BinaryIO:
        if _in_s3(self.uri):
            from leafindex.blobs.s3 import open_object

            return open_object(self.uri, self.size, _S3_READ_AHEAD)
        return open(self.uri, "rb")  # noqa: PTH123

    def read(self) -> bytes:
        if _in_s3(self.uri):
            from leafindex.blobs.s3 import read_object

            return read_object(self.uri)
        with self.open() as file:
            return file.read()


def absolute(location: str | os.PathLike[str]) -> str:
    if _in_s3(uri := os.fspath(location)):
        return uri.rstrip("/")
    return str(Path(location).expanduser().resolve())


def find_file(uri: str) -> File | None:
    """None if there is nothing there, or a folder."""
    if _in_s3(uri):
        from leafindex.blobs.s3 import find_object

        entry = find_object(uri)
        return _s3_file(uri, entry) if entry else None
    path = Path(uri)
    return _local_file(uri, path.stat()) if path.is_file() else None


def find_files(uris: Sequence[str]) -> list[File]:
    """Those that exist, in the order given. In S3, names that start alike take one request."""
    if _in_s3(uris[0]):
        from leafindex.blobs.s3 import find_objects

        return [_s3_file(uri, entry) for uri, entry in find_objects(uris).items()]
    return list(filter(None, map(find_file, uris)))


def walk(uri: str) -> Iterator[File | BadInputError]:
    """The file at `uri`, or every file below it that is not hidden. What cannot be listed is an error."""
    if file := find_file(uri):
        return iter([file])
    if _in_s3(uri):
        from leafindex.blobs.s3 import list_objects

        prefix = f"{uri.rstrip('/')}/"
        if not any(list_objects(prefix, MaxItems=1, PageSize=1)):
            raise NotFoundError(f"{uri}: no such object or prefix")
        return _walk_prefix(prefix, list_objects(prefix))
    if not Path(uri).is_dir():
        raise NotFoundError(f"{uri}: no such file or folder")
    return _walk_folder(uri, ())


def _walk_prefix(prefix: str, listing: Iterator[tuple[str, dict[str, Any]]]) -> Iterator[File]:
    index = None  # an index kept among the images; its first commit is listed before its segments
    for uri, entry in listing:
        if uri.endswith(f"/{_FIRST_COMMIT}"):
            index = uri.removesuffix(_FIRST_COMMIT)
        hidden = any(map(is_hidden, uri.removeprefix(prefix).split("/")))
        if not (
            hidden or uri.endswith("/") or (index and index != prefix and uri.startswith(index))
        ):
            yield _s3_file(uri, entry)


def _walk_folder(folder: str, above: tuple[str, ...]) -> Iterator[File | BadInputError]:
    real = os.path.realpath(folder)
    if real in above or Path(folder, _FIRST_COMMIT).exists():
        return  # a link to a folder that holds it, or an index kept among the images
    try:
        with os.scandir(folder) as listing:
            # Ordinary folders come in name order; a huge one is sorted piece by piece.
            while entries := sorted(itertools.islice(listing, _MOST_SORTED), key=lambda e: e.name):
                for entry in entries:
                    if not is_hidden(entry.name):
                        yield from _visit(entry, (*above, real))
    except OSError as error:
        yield BadInputError(folder, f"cannot list the folder ({error.strerror})")


def _visit(entry: os.DirEntry[str], above: tuple[str, ...]) -> Iterator[File | BadInputError]:
    try:
        if entry.is_dir():
            yield from _walk_folder(entry.path, above)
        elif entry.is_file() or not Path(entry.path).exists():  # a broken link is worth a word
            yield _local_file(entry.path, entry.stat())
    except OSError as error:
        yield BadInputError(entry.path, f"cannot be read ({error.strerror})")


def is_hidden(name: str) -> bool:
    """What operating systems, network drives and Office leave beside people's files."""
    return name.startswith((".", "~$")) or bool(_SYSTEM_NAMES.fullmatch(name))


def _in_s3(uri: str) -> bool:
    return uri.startswith("s3://")


def _s3_file(uri: str, entry: dict[str, Any]) -> File:
    return File(uri, entry["Size"], entry["ETag"].strip('"'))


def _local_file(path: str, stat: os.stat_result) -> File:
    return File(path, stat.st_size, f"{stat.st_size}-{stat.st_mtime_ns}")

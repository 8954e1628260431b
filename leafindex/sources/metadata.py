"""Join a table's rows to images by their paths."""

import logging
import posixpath
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from os.path import commonprefix
from urllib.parse import unquote

from leafindex.blobs.files import File, absolute
from leafindex.errors import BadInputError
from leafindex.records import printable
from leafindex.sources.columns import FILE, URL, Columns, Reading
from leafindex.sources.paths import (
    decoded,
    folder_and_name,
    is_absolute,
    is_image,
    is_web,
    steps,
    without_suffix,
)
from leafindex.sources.stored import Stored
from leafindex.sources.streams import find_named
from leafindex.sources.tables import Row
from leafindex.sources.urls import without_secrets

_EXAMPLES = 5

_log = logging.getLogger(__name__)


class Metadata:
    """A row belongs to the image whose path ends in the row's, with or without the suffix."""

    def __init__(self, columns: Columns, folder: str | None = None) -> None:
        """With `folder`, the rows' paths start there and nowhere else."""
        self.columns, self.name = columns, columns.table.name
        self.folder, self._encoding = folder, columns.reading.name_encoding
        folder = folder and decoded(folder, self._encoding)
        self._key = columns.names.index(FILE if FILE in columns.names else URL)
        self.rows = [(line, tuple(map(sys.intern, cells))) for line, cells in columns.table.rows()]
        self._by_path: defaultdict[str, list[Row]] = defaultdict(list)
        rooted = [self.path(row) for row in self.rows if is_absolute(self.path(row))]
        shared = len(commonprefix([_steps(path)[:-1] for path in rooted]))  # noqa: RUF071
        here = bool(rooted) and "://" not in rooted[0] and find_named(rooted[0]) is not None
        for row in self.rows:
            path = self.path(row)
            if not is_absolute(path):
                key = _steps(f"{folder}/{path}" if folder else path)
            else:  # of paths from another machine, only what tells them apart can be compared
                key = _steps(_resolved(path)) if here else _steps(path)[shared:]
            self._by_path["/".join(key).casefold()].append(row)

    def path(self, row: Row) -> str:
        return row[1][self._key]

    def find(self, source: str) -> list[Row]:
        """More than one, if the table repeats itself."""
        path = _steps(decoded(source, self._encoding))
        for start in range(len(path)):
            ending = "/".join(path[start:])
            for key in (ending, without_suffix(ending)) if is_image(ending) else (ending,):
                if rows := self._by_path.get(key.casefold()):
                    # Letter case counts only where the table itself tells rows apart by it.
                    same = [row for row in rows if _ends_alike(_steps(self.path(row)), key)]
                    return same or rows
        return []

    def fields(self, source: str) -> dict[str, str]:
        rows = self.find(source)
        first, *others = [self.columns.fields(*row) for row in rows] or [{}]
        for fields in (first, *others):
            fields.pop(FILE, None)
        for (line, _), other in zip(rows[1:], others, strict=True):
            if other != first:
                raise BadInputError(
                    source, f"lines {rows[0][0]} and {line} of {self.name} both name it, and differ"
                )
        return first


class Tally:
    """Which rows have found an image, and which images no row."""

    def __init__(self, metadata: Metadata) -> None:
        self._metadata = metadata
        self.matched: dict[int, str] = {}
        self._strays: list[str] = []
        self._stray_count = 0
        self.sees_all = True
        """False if some of the table's images are read elsewhere, so that no row is known to be idle."""

    def see(self, source: str) -> list[Row]:
        rows = self._metadata.find(source)
        for line, _ in rows:
            self.matched.setdefault(line, source)
        if not rows:
            self._stray_count += 1
            if len(self._strays) < _EXAMPLES:
                self._strays.append(source)
        return rows

    def report(self) -> None:
        table = self._metadata
        idle = [row for row in table.rows if self.sees_all and row[0] not in self.matched]
        examples = [
            f"line {row[0]} ({without_secrets(table.path(row)) or 'no file'})"
            for row in idle[:_EXAMPLES]
        ]
        for what, count, some in (
            ("rows with no image", len(idle), examples),
            ("images with no row", self._stray_count, self._strays),
        ):
            if count:
                shown = printable(", ".join(some)) + ", ..." * (count > len(some))
                _log.warning("%s: %s: %d: %s", table.name, what, count, shown)


@lru_cache(maxsize=2)
def load_metadata(file: File, reading: Reading) -> Metadata:
    """Once in each process, so that a part carries only the table's name."""
    columns = Columns(reading.table(file), reading)
    columns.require_images()
    return Metadata(columns)


def folder_table(file: Stored, reading: Reading) -> Metadata | None:
    """A table found among the images, whose paths start beside it. None if it names no images."""
    columns = Columns(reading.table(file), reading)
    if columns.names_images:
        return Metadata(columns, folder_and_name(file.uri)[0])
    _log.warning("%s is not used: no column names the images.", file.uri)
    return None


load_folder_table = lru_cache(maxsize=2)(folder_table)
"""For the table beside many archives."""


def audit(metadata: Metadata, sources: Iterable[str]) -> None:
    """Before any work: refuse a table that would mislabel images, and say what it leaves out."""
    tally, example = Tally(metadata), None
    for example in sources:
        for row in tally.see(example):
            metadata.columns.fields(*row)
            other = tally.matched[row[0]]
            if steps(other)[:-1] != steps(example)[:-1]:
                raise BadInputError(
                    metadata.name,
                    f"line {row[0]} ({metadata.path(row)}) could be {other} or {example}: "
                    "put the folders in the table, or ingest one folder at a time",
                )
    if example and not tally.matched:
        first = f"it names {metadata.path(metadata.rows[0])!r}" if metadata.rows else "it has none"
        raise BadInputError(
            metadata.name,
            f"no row matches any image: {first}, and the images are like {example}. "
            "Choose another column with --column file=NAME",
        )
    tally.report()


def _resolved(path: str) -> str:
    try:
        return absolute(path)
    except ValueError:  # a character that no path can hold, so it will match none
        return path


def _steps(path: str) -> list[str]:
    path = unquote(path.partition("?")[0]) if is_web(path) else path
    tidy = posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))
    return [step for step in steps(tidy) if step != ".."]


def _ends_alike(path: Sequence[str], key: str) -> bool:
    return all(one == other for one, other in zip(path[::-1], key.split("/")[::-1], strict=False))

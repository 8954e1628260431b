"""Join a table's rows to images by their paths."""

import logging
import posixpath
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from os.path import commonprefix
from urllib.parse import unquote

from leafindex.blobs.files import File, absolute, find_files
from leafindex.errors import BadInputError
from leafindex.records import printable
from leafindex.sources.labels.columns import FILE, URL, ColumnMap, ReadOptions
from leafindex.sources.paths import (
    decoded,
    folder_and_name,
    is_absolute,
    is_image,
    is_web,
    steps,
    without_suffix,
)
from leafindex.sources.streams import Readable, find_named
from leafindex.sources.tables.table import Row
from leafindex.sources.urls import without_secrets

TABLE_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_EXAMPLES = 5

_log = logging.getLogger(__name__)


class MetadataTable:
    """A row belongs to the image whose path ends in the row's, with or without the suffix."""

    def __init__(self, columns: ColumnMap, folder: str | None = None) -> None:
        """With `folder`, the rows' paths start there and nowhere else."""
        self.columns, self.name = columns, columns.table.name
        self._encoding = columns.options.name_encoding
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


class Coverage:
    """Which rows have found an image, and which images no row."""

    def __init__(self, table: MetadataTable, *, sees_all: bool = True) -> None:
        """Without `sees_all`, some of the table's images are read elsewhere: no row is known to be idle."""
        self.table, self.sees_all = table, sees_all
        self.matched: dict[int, str] = {}
        self._strays: list[str] = []
        self._stray_count = 0

    def see(self, source: str) -> list[Row]:
        rows = self.table.find(source)
        for line, _ in rows:
            self.matched.setdefault(line, source)
        if not rows:
            self._stray_count += 1
            if len(self._strays) < _EXAMPLES:
                self._strays.append(source)
        return rows

    def fields(self, source: str) -> dict[str, str]:
        return self.table.fields(source) if self.see(source) else {}

    def report(self) -> None:
        table = self.table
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
                _log.warning("%s: %s: %d: %s", printable(table.name), what, count, shown)


@lru_cache(maxsize=2)
def load_metadata(file: File, options: ReadOptions) -> MetadataTable:
    """Once in each process, so that a part carries only the table's name."""
    columns = ColumnMap(options.table(file), options)
    columns.require_images()
    return MetadataTable(columns)


def folder_table(file: Readable, options: ReadOptions) -> MetadataTable | None:
    """A table found among the images, whose paths start beside it. None if it names no images."""
    columns = ColumnMap(options.table(file), options)
    if columns.names_images:
        return MetadataTable(columns, folder_and_name(file.uri)[0])
    _log.warning("%s is not used: no column names the images.", printable(file.uri))
    return None


load_folder_table = lru_cache(maxsize=2)(folder_table)
"""For the table beside many archives."""


def table_files(folder: str) -> list[File]:
    return find_files([f"{folder}/{name}" for name in TABLE_NAMES])


class FolderTables[Kept: Readable]:
    """The metadata files that lie among a collection's images. `find` gives those of one folder."""

    def __init__(self, find: Callable[[str], Iterable[Kept]], options: ReadOptions) -> None:
        self._find, self._options = find, options
        self._tables: dict[str, Coverage] = {}
        self.files: dict[Coverage, Kept] = {}
        self.of = lru_cache(maxsize=1024)(self._of)  # most folders have none

    def nearest(self, root: str, folders: Sequence[str]) -> Coverage | None:
        places = ("/".join([root, *folders[:depth]]) for depth in range(len(folders), -1, -1))
        return next(filter(None, map(self.of, places)), None)

    def report(self) -> None:
        for coverage in self.files:
            coverage.report()

    def _of(self, folder: str) -> Coverage | None:
        for file in () if folder in self._tables else self._find(folder):
            if table := folder_table(file, self._options):
                self._tables[folder] = coverage = Coverage(table)
                self.files[coverage] = file
                break
        return self._tables.get(folder)


def audit(metadata: MetadataTable, sources: Iterable[str]) -> None:
    """Before any work: refuse a table that would mislabel images, and say what it leaves out."""
    coverage, example = Coverage(metadata), None
    for example in sources:
        for row in coverage.see(example):
            metadata.columns.fields(*row)
            other = coverage.matched[row[0]]
            if steps(other)[:-1] != steps(example)[:-1]:
                raise BadInputError(
                    metadata.name,
                    f"line {row[0]} ({metadata.path(row)}) could be {other} or {example}: "
                    "put the folders in the table, or ingest one folder at a time",
                )
    if example and not coverage.matched:
        first = f"it names {metadata.path(metadata.rows[0])!r}" if metadata.rows else "it has none"
        raise BadInputError(
            metadata.name,
            f"no row matches any image: {first}, and the images are like {example}. "
            "Choose another column with --column file=NAME",
        )
    coverage.report()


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

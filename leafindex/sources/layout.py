"""What an image's surroundings say about it: folders, sidecars and Hugging Face's metadata files."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Protocol

from leafindex.blobs.files import File, find_files
from leafindex.errors import BadInputError
from leafindex.sources.cells import simplified
from leafindex.sources.columns import Reading, fields_of
from leafindex.sources.imageclef import parse_sidecar
from leafindex.sources.limits import check_columns, check_sidecar
from leafindex.sources.metadata import Metadata, Tally, folder_table
from leafindex.sources.paths import suffix, without_suffix
from leafindex.sources.stored import Stored
from leafindex.sources.streams import opened
from leafindex.sources.tables import json_object

SIDECAR_SUFFIXES = (".cls", ".json", ".xml")
"""Where several give a field, the last wins."""
TABLE_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_SPLITS = {  # Hugging Face's words
    word: words[0]
    for words in (
        ("train", "training"),
        ("val", "valid", "validation", "dev"),
        ("test", "testing", "eval", "evaluation"),
    )
    for word in words
}
_NOT_LABELS = frozenset(
    """image images img imgs photo photos pictures scans jpg jpeg png tif tiff data dataset
    shards dcim originals unlabelled unlabeled unknown unidentified unsorted""".split()  # noqa: SIM905
)
_FILLER = rf"(?:\d|set|split|{'|'.join(sorted(_NOT_LABELS - {'dataset'}))})*"
_SPLIT_FOLDER = re.compile(f"{_FILLER}({'|'.join(_SPLITS)}){_FILLER}")
"""Also `train2017` and `test_images`, once simplified."""


class _Named(Protocol):
    @property
    def uri(self) -> str: ...


def folder_fields(folders: Sequence[str]) -> dict[str, str]:
    """The label is the nearest folder that is neither a split nor a mere container."""
    fields = {}
    for folder in folders:
        if split := _SPLIT_FOLDER.fullmatch(name := simplified(folder)):
            fields["split"] = _SPLITS[split[1]]
        elif name not in _NOT_LABELS:
            fields["label"] = folder
    return fields


def layout_fields(folders: Sequence[str], sidecars: dict[str, str]) -> dict[str, str]:
    """img2dataset numbers its folders, and starts each sample's key with that number."""
    if (
        folders
        and folders[-1].isdecimal()
        and "status" in sidecars
        and sidecars.get("key", "").startswith(folders[-1])
    ):
        folders = folders[:-1]
    return folder_fields(folders) | sidecars


def same_stems[Named: _Named](
    files: Iterable[Named | BadInputError],
) -> Iterator[list[Named] | BadInputError]:
    """Group `a.jpg` with `a.xml`, though a sorted listing has `a.mask.png` between them."""
    unfinished: dict[str, list[Named]] = {}
    for file in files:
        if isinstance(file, BadInputError):
            yield file
            continue
        for stem, group in list(unfinished.items()):
            # No sample has this many files, and an archive must not pile them up in memory.
            if not file.uri.startswith(f"{stem}.") or len(group) + len(unfinished) > 16:
                yield unfinished.pop(stem)
        unfinished.setdefault(without_suffix(file.uri), []).append(file)
    yield from unfinished.values()


def sidecar_fields(
    sidecars: Iterable[Stored], reading: Reading, reported: set[str]
) -> dict[str, str]:
    fields: dict[str, str] = {}
    for sidecar in sorted(sidecars, key=lambda one: suffix(one.uri)):
        check_sidecar(sidecar)
        with opened(sidecar) as stream:
            data = stream.read(sidecar.size)
            if suffix(sidecar.uri) == ".cls":
                found = {"label": data.decode(reading.encoding).strip()}
            elif suffix(sidecar.uri) == ".xml":
                found = parse_sidecar(data, sidecar.uri, reported) or {}
            elif data.lstrip().startswith(b"["):
                continue  # a list of annotations, not fields
            else:
                values = json_object(data, sidecar.uri)
                check_columns(sidecar.uri, len(values))
                names = {"", *map(simplified, values)}
                given = tuple(pair for pair in reading.columns if simplified(pair[1]) in names)
                found = fields_of(values, sidecar.uri, replace(reading, columns=given), reported)
        fields |= {name: value for name, value in found.items() if value}
    return fields


def table_files(folder: str) -> list[File]:
    return find_files([f"{folder}/{name}" for name in TABLE_NAMES])


class FolderTables[Kept: Stored]:
    """The metadata files that lie among a collection's images. `find` gives those of one folder."""

    def __init__(self, find: Callable[[str], Iterable[Kept]], reading: Reading) -> None:
        self._find, self._reading = find, reading
        self._tables: dict[str, tuple[Kept, Metadata, Tally]] = {}
        self.of = lru_cache(maxsize=1024)(self._of)  # most folders have none

    def nearest(self, root: str, folders: Sequence[str]) -> tuple[Kept, Metadata, Tally] | None:
        places = ("/".join([root, *folders[:depth]]) for depth in range(len(folders), -1, -1))
        return next(filter(None, map(self.of, places)), None)

    def report(self) -> None:
        for _, _, tally in self._tables.values():
            tally.report()

    def _of(self, folder: str) -> tuple[Kept, Metadata, Tally] | None:
        for file in () if folder in self._tables else self._find(folder):
            if metadata := folder_table(file, self._reading):
                self._tables[folder] = file, metadata, Tally(metadata)
                break
        return self._tables.get(folder)


def table_fields(table: tuple[Stored, Metadata, Tally] | None, source: str) -> dict[str, str]:
    return table[1].fields(source) if table and table[2].see(source) else {}

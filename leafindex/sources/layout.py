"""What an image's surroundings say about it: folders, sidecars and Hugging Face's metadata files."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from leafindex.errors import BadInputError
from leafindex.sources.cells import simplified
from leafindex.sources.columns import Columns, Reading, fields_of
from leafindex.sources.imageclef import parse_sidecar
from leafindex.sources.limits import check_columns, check_sidecar
from leafindex.sources.metadata import Metadata, Tally
from leafindex.sources.paths import suffix, without_suffix
from leafindex.sources.stored import Stored
from leafindex.sources.streams import opened
from leafindex.sources.tables import json_object

SIDECAR_SUFFIXES = (".cls", ".json", ".xml")
"""Where several give a field, the last wins."""
TABLE_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")

_SPLITS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_SPLITS |= {name: name for name in ("train", "val", "test")}
_NOT_LABELS = frozenset(
    """image images img imgs photo photos pictures scans jpg jpeg png tif tiff data dataset
    shards dcim originals unlabelled unlabeled unknown unidentified unsorted""".split()  # noqa: SIM905
)

_log = logging.getLogger(__name__)


class _Named(Protocol):
    @property
    def uri(self) -> str: ...


def folder_fields(folders: Sequence[str]) -> dict[str, str]:
    """The label is the nearest folder that is neither a split nor a mere container."""
    fields = {}
    for folder in folders:
        if split := _SPLITS.get(name := simplified(folder)):
            fields["split"] = split
        elif name not in _NOT_LABELS:
            fields["label"] = folder
    return fields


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


def sidecar_fields(sidecars: Iterable[Stored], reading: Reading) -> dict[str, str]:
    fields: dict[str, str] = {}
    for sidecar in sorted(sidecars, key=lambda one: suffix(one.uri)):
        check_sidecar(sidecar)
        with opened(sidecar) as stream:
            data = stream.read(sidecar.size)
            if suffix(sidecar.uri) == ".cls":
                found = {"label": data.decode(reading.encoding).strip()}
            elif suffix(sidecar.uri) == ".xml":
                found = parse_sidecar(data, sidecar.uri) or {}
            elif data.lstrip().startswith(b"["):
                continue  # a list of annotations, not fields
            else:
                values = json_object(data, sidecar.uri)
                check_columns(sidecar.uri, len(values))
                names = {"", *map(simplified, values)}
                given = tuple(pair for pair in reading.columns if simplified(pair[1]) in names)
                found = fields_of(values, sidecar.uri, replace(reading, columns=given))
        fields |= {name: value for name, value in found.items() if value}
    return fields


class FolderTables:
    """Metadata files at the top of a collection, or of its splits."""

    def __init__(self, find: Callable[[str], Stored | None], reading: Reading) -> None:
        self._find, self._reading = find, reading
        self._tables: dict[str, tuple[Metadata, Tally] | None] = {}

    def nearest(self, root: str, folders: Sequence[str]) -> tuple[Metadata, Tally] | None:
        found = self._table(root)
        for folder in folders:
            if "label" in folder_fields([folder]):
                break  # asking every label's folder would cost requests in S3
            root = f"{root}/{folder}"
            found = self._table(root) or found
        return found

    def report(self) -> None:
        for _, tally in filter(None, self._tables.values()):
            tally.report()

    def _table(self, folder: str) -> tuple[Metadata, Tally] | None:
        if folder not in self._tables:
            self._tables[folder] = None
            for file in filter(None, (self._find(f"{folder}/{name}") for name in TABLE_NAMES)):
                columns = Columns(self._reading.table(file), self._reading)
                if columns.names_images:
                    metadata = Metadata(columns, folder)
                    self._tables[folder] = metadata, Tally(metadata)
                    break
                _log.warning("%s is not used: no column names the images.", file.uri)
        return self._tables[folder]


def table_fields(table: tuple[Metadata, Tally] | None, source: str) -> dict[str, str]:
    return table[0].fields(source) if table and table[1].see(source) else {}

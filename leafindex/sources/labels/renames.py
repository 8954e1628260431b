"""Tables that a curator writes: old labels to new, or a label for each image."""

import os
from dataclasses import dataclass

from leafindex.blobs.files import absolute, find_file
from leafindex.errors import BadInputError, NotFoundError
from leafindex.records import clean_label, label_checksum
from leafindex.sources.paths import folder_and_name, is_absolute
from leafindex.sources.tables.cells import MISSING, simplified
from leafindex.sources.tables.table import Table, read_table, text_encoding

_OLD = ("old", "oldlabel", "oldname", "from", "synonym", "label")
_NEW = ("new", "newlabel", "newname", "to", "accepted", "acceptedname")
_IMAGE = ("id", "externalid", "imageid", "source", "path", "file", "filename", "filepath", "image")
_LABEL = ("newlabel", "label", "species", "scientificname", "cultivar")


@dataclass(frozen=True)
class LabelRow:
    place: str
    """The table and the line."""
    name: str
    """An id, an external id or a path."""
    path: str
    """The name as a path from the table's folder."""
    label: str


def read_renames(location: str | os.PathLike[str], encoding: str | None = None) -> dict[str, str]:
    """A row whose new name is blank leaves its label as it is."""
    table = _table(location, _OLD + _NEW, encoding)
    header = [simplified(name) for name in table.header]
    places = [
        header.index(name)
        for usual in (_OLD, _NEW)
        for name in [one for one in usual if one in header][:1]
    ]
    if len(places) < 2:
        raise BadInputError(table.name, "its header must name two columns, `old` and `new`")
    names: dict[str, str] = {}
    for line, cells in table.rows():
        old, new = (clean_label(cells[at]) for at in places)
        if new and not old:
            raise BadInputError(table.name, f"line {line} has no old name")
        if new and names.setdefault(old, new) != new:
            raise BadInputError(table.name, f"line {line}: {old!r} already becomes {names[old]!r}")
    return names


def read_labels(location: str | os.PathLike[str], encoding: str | None = None) -> list[LabelRow]:
    """Leaves out rows with a blank label and, of an export, those whose label was not edited."""
    table = _table(location, _IMAGE + _LABEL, encoding)
    header = [simplified(name) for name in table.header]
    images, labels = (
        [header.index(one) for one in usual if one in header] for usual in (_IMAGE, _LABEL)
    )
    if not (images and labels):
        raise BadInputError(
            table.name, "its header must name `label`, and `id`, `external_id` or `path`"
        )
    rows = []
    for line, cells in table.rows():
        name, label = (
            next(filter(None, (cells[at] for at in images)), ""),
            clean_label(cells[labels[0]]),
        )
        if label and label not in MISSING and label_checksum(name, label) not in cells:
            path = name if is_absolute(name) else f"{folder_and_name(table.name)[0]}/{name}"
            rows.append(
                LabelRow(f"{table.name}, line {line}", name, path.replace("\\", "/"), label)
            )
    return rows


def _table(location: str | os.PathLike[str], known: tuple[str, ...], encoding: str | None) -> Table:
    if not (file := find_file(absolute(location))):
        raise NotFoundError(f"{location}: no such file")
    return read_table(file, known, text_encoding(encoding))

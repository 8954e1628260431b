"""A table of old labels and new ones."""

import os

from leafindex.blobs.files import absolute, find_file
from leafindex.errors import BadInputError, NotFoundError
from leafindex.records import clean_label
from leafindex.sources.tables.cells import simplified
from leafindex.sources.tables.table import read_table, text_encoding

_OLD = ("old", "oldlabel", "oldname", "from", "synonym", "label")
_NEW = ("new", "newlabel", "newname", "to", "accepted", "acceptedname")


def read_renames(location: str | os.PathLike[str], encoding: str | None = None) -> dict[str, str]:
    """A row whose new name is blank leaves its label as it is."""
    if not (file := find_file(absolute(location))):
        raise NotFoundError(f"{location}: no such file")
    table = read_table(file, _OLD + _NEW, text_encoding(encoding))
    header = [simplified(name) for name in table.header]
    places = [
        header.index(name)
        for usual in (_OLD, _NEW)
        for name in [one for one in usual if one in header][:1]
    ]
    if len(places) < 2:
        raise BadInputError(file.uri, "its header must name two columns, `old` and `new`")
    names: dict[str, str] = {}
    for line, cells in table.rows():
        old, new = (clean_label(cells[at]) for at in places)
        if new and not old:
            raise BadInputError(file.uri, f"line {line} has no old name")
        if new and names.setdefault(old, new) != new:
            raise BadInputError(file.uri, f"line {line}: {old!r} already becomes {names[old]!r}")
    return names

"""Every version of every record in one epoch, as one table that only grows."""

import bisect
import threading
from collections import defaultdict
from collections.abc import Container, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leafindex.records import TAXON_FIELDS
from leafindex.store.segments import RECORD_SCHEMA

_FEW_ROWS = 32  # are quicker sliced than taken
_NOT_FIELDS = ("extra", "origins", "relabelled", "given_by", "former_taxa", "history")
LATER_FIELDS = ("conflict", "pixels", "sighting", "held")
EXTRA = "extra\0"
"""Before a name, asks for the further field of that name."""
FIELDS = frozenset(
    {*RECORD_SCHEMA.names, *TAXON_FIELDS, "conflict", *(EXTRA + name for name in LATER_FIELDS)}
)
"""A filter may name these though no image has a value."""


class Growing[Item: np.generic]:
    """An array that grows at the end while readers keep unchanging views of it."""

    def __init__(self, dtype: type[Item], blank: int) -> None:
        self._buffer: NDArray[Item] = np.empty(0, dtype)
        self._blank = blank
        self.view: NDArray[Item] = self._buffer

    def put(self, positions: NDArray[np.int64], values: NDArray[np.generic] | int) -> None:
        """Set values, growing to fit. Copies only to grow, or to change what a view shows."""
        if not len(positions):
            return
        size = max(len(self.view), int(positions.max()) + 1)
        if size > len(self._buffer) or positions.min() < len(self.view):
            self._buffer = np.full(size + size // 2, self._blank, self._buffer.dtype)
            self._buffer[: len(self.view)] = self.view
        self._buffer[positions] = values
        self.view = self._buffer[:size]

    def append(self, values: NDArray[np.generic]) -> None:
        self.put(np.arange(len(values)) + len(self.view), values)


class Column:
    """One field of every version, as small integers; 0 is "no value"."""

    def __init__(self) -> None:
        self.values: list[str | None] = [None]
        self.code_of: dict[str | None, int] = {None: 0}
        self.codes = Growing(np.int32, 0)
        self.tables_read = 0

    def extend(self, texts: pa.ChunkedArray) -> None:
        encoded = texts.combine_chunks().dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary.to_pylist()
        for value in distinct:
            if value not in self.code_of:
                self.values.append(value)
                self.code_of[value] = len(self.values) - 1
        codes = np.array([self.code_of[value] for value in distinct], np.int32)
        self.codes.append(codes[encoded.indices.to_numpy()])


class Versions:
    """Lookups are built on first use, then kept up, so opening pays for none of them."""

    def __init__(self) -> None:
        self.tables: list[pa.Table] = []
        self._starts = [0]
        self._ordinals: list[NDArray[np.int64]] = []
        self._columns: defaultdict[str, Column] = defaultdict(Column)
        self._names: dict[str, dict[str, tuple[int, ...]]] = {
            "id": {},
            "external_id": {},
            "pixels": {},
            "source": {},
        }
        self._tables_named = dict.fromkeys(self._names, 0)
        self._lock = threading.Lock()

    def append(self, table: pa.Table, ordinals: NDArray[np.int64]) -> int:
        """Add a segment's records; returns the version number of its first row."""
        with self._lock:
            self.tables.append(table)
            self._ordinals.append(ordinals)
            self._starts.append(self._starts[-1] + len(table))
            return self._starts[-2]

    def locate(self, version: int) -> tuple[int, int]:
        """The position of its segment, and its row there."""
        position = bisect.bisect_right(self._starts, version) - 1
        return position, version - self._starts[position]

    def take(self, versions: NDArray[np.int64]) -> pa.Table:
        """Table by table: Arrow's `take` on them all would first join every record there is."""
        if len(versions) <= _FEW_ROWS:
            places = map(self.locate, versions.tolist())
            rows = [self.tables[position].slice(row, 1) for position, row in places]
            return pa.concat_tables(rows or [RECORD_SCHEMA.empty_table()])
        order = versions.argsort(kind="stable")
        ordered, parts, done = versions[order], [], 0
        while done < len(ordered):
            position, _ = self.locate(int(ordered[done]))
            stop = int(ordered.searchsorted(self._starts[position + 1]))
            parts.append(self.tables[position].take(ordered[done:stop] - self._starts[position]))
            done = stop
        return pa.concat_tables(parts).take(order.argsort())

    def column(self, field: str) -> Column:
        with self._lock:
            column = self._columns[field]
            if unread := self.tables[column.tables_read :]:
                column.extend(_texts(pa.concat_tables(unread), field))
                column.tables_read += len(unread)
            if len(column.values) == 1 and field not in FIELDS:
                del self._columns[field]  # callers choose the names, so misses must not pile up
            return column

    def relabelled(self) -> NDArray[np.bool_]:
        """By version."""
        chunks = [chunk for table in self.tables for chunk in table["relabelled"].chunks]
        return np.asarray(pa.chunked_array(chunks, pa.bool_()), np.bool_)

    def changed_by(self, commits: Container[int]) -> Iterator[tuple[int, int]]:
        """(commit, version) for each of these commits in a version's history."""
        for table, start in zip(self.tables[:], self._starts, strict=False):
            numbers = pc.struct_field(pc.list_flatten(table["history"]), "commit").to_pylist()
            rows = pc.list_parent_indices(table["history"]).to_pylist()
            found = zip(numbers, rows, strict=True)
            yield from ((number, start + row) for number, row in found if number in commits)

    def named(self, field: str, name: str) -> tuple[int, ...]:
        """Ordinals of which some version had this `id`, `pixels`, `external_id` or `source`."""
        with self._lock:
            names = self._names[field]
            for position in range(self._tables_named[field], len(self.tables)):
                for row, found in _names_in(self.tables[position], field):
                    ordinal = int(self._ordinals[position][row])
                    if found and ordinal >= 0 and ordinal not in names.get(found, ()):
                        names[found] = (*names.get(found, ()), ordinal)
            self._tables_named[field] = len(self.tables)
            return names.get(name, ())


def _texts(table: pa.Table, field: str) -> pa.ChunkedArray:
    if field in RECORD_SCHEMA.names and field not in _NOT_FIELDS:
        return table[field].cast(pa.string())
    if field != "conflict":
        return pc.map_lookup(table["extra"], pa.scalar(field.removeprefix(EXTRA)), "first")
    # A record that a file gives a label lacks one only if that is disputed, or a curator took it away.
    origins, claimed = pc.list_flatten(table["origins"]), np.zeros(len(table), bool)
    labels = pc.coalesce(*(pc.struct_field(origins, name) for name in ("label", "table_label")))
    claimed[pc.list_parent_indices(table["origins"]).filter(pc.is_valid(labels))] = True
    unsettled = pc.and_not(pc.is_null(table["label"]), table["relabelled"])
    return pc.if_else(pc.and_(unsettled, claimed), "yes", pa.scalar(None, pa.string()))


def _names_in(table: pa.Table, field: str) -> Iterator[tuple[int, str | None]]:
    if field != "source":
        yield from enumerate(table[field].to_pylist())
    if field in ("source", "external_id"):
        names = pc.struct_field(pc.list_flatten(table["origins"]), field)
        rows = pc.list_parent_indices(table["origins"])
        yield from zip(rows.to_pylist(), names.to_pylist(), strict=True)

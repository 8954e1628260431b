"""CSV, TSV, Excel, JSON Lines and Parquet, each as a header and rows of text."""

import codecs
import csv
import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, cast

from leafindex.errors import BadInputError, UsageError
from leafindex.sources.archives.decompress import DECOMPRESSORS, Decompressed
from leafindex.sources.limits import (
    MAX_ROW_CHARACTERS,
    allowed_expansion,
    check_columns,
    check_expansion,
)
from leafindex.sources.paths import suffix, without_suffix
from leafindex.sources.streams import Readable, opened
from leafindex.sources.tables.cells import cell_text, simplified

Row = tuple[int, Sequence[str]]
"""Its line number, and its cells."""
RowReader = Callable[[], Iterator[Row]]

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_OLD_WORKBOOKS = (".xls", ".ods", ".numbers")
_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet")

# An export's vectors can be longer than the csv module allows a cell to be.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


@dataclass(frozen=True)
class Table:
    name: str
    header: tuple[str, ...]
    rows: RowReader
    """Reads them afresh on each call. Each is as long as the header, and none is blank."""


def is_table(uri: str) -> bool:
    return _format(uri) in _SUFFIXES + _OLD_WORKBOOKS


def text_encoding(name: str | None) -> str:
    """UTF-8 by default, and then with or without a byte-order mark."""
    try:
        "".encode(name or "utf-8")  # `hex` and `zip` are codecs too
        return "utf-8-sig" if not name or codecs.lookup(name).name == "utf-8" else name
    except LookupError:
        raise UsageError(f"there is no encoding named {name!r}") from None


def read_table(file: Readable, known: Collection[str], encoding: str) -> Table:
    """The header is the row with the most `known` names, as `simplified` gives them."""
    form = _format(file.uri)
    if form in _OLD_WORKBOOKS:
        raise BadInputError(file.uri, f"{form} workbooks are not read: save it as .xlsx or CSV")
    if form == ".parquet":
        return parquet_table(file)
    if form in (".jsonl", ".ndjson"):
        return _json_lines(file, encoding)
    if form in (".xlsx", ".xlsm"):
        from leafindex.sources.tables.workbook import sheets  # openpyxl is slow to import

        numbered = [partial(enumerate, grid, 1) for grid in sheets(file)]
        return _under_header(file.uri, numbered, known, rivals="sheets")
    candidates = [partial(delimited, file, encoding, delimiter=one) for one in _SEPARATORS]
    return _under_header(file.uri, candidates, known)


def delimited(file: Readable, encoding: str, **dialect: Any) -> Iterator[Row]:
    lines = _Lines(file, encoding)
    try:
        for cells in csv.reader(lines, skipinitialspace=True, strict=True, **dialect):
            check_columns(file.uri, len(cells))
            yield lines.end_row(), [cell_text(cell) for cell in cells]
    except csv.Error as error:
        cause = f"line {lines.row_start}: a stray quotation mark? ({error})"
        raise _QuotingError(file.uri, cause) from None


def parquet_table(file: Readable, columns: Sequence[str] | None = None) -> Table:
    import pyarrow.parquet as pq

    if columns is None:
        with opened(file) as stream:
            columns = pq.ParquetFile(stream).schema_arrow.names

    def rows() -> Iterator[Row]:
        with opened(file) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            for number, row in parquet_rows(file, parquet, columns, at_once=1024):
                if any(cells := [cell_text(row[name]) for name in columns]):
                    yield number, cells

    return Table(file.uri, tuple(columns), rows)


class _QuotingError(BadInputError):
    """Expected when a table is read with the wrong separator."""


class _Lines:
    """A table's text. The limit is on a row, which quotation marks can spread over many lines."""

    def __init__(self, file: Readable, encoding: str) -> None:
        self._file, self._encoding = file, encoding
        self._count, self._room = 0, MAX_ROW_CHARACTERS
        self.row_start = 1

    def __iter__(self) -> Iterator[str]:
        with opened(self._file) as stream:
            plain = cast(Any, Decompressed(self._file, stream))
            text = io.TextIOWrapper(plain, self._encoding, newline="")
            while line := text.readline(self._room + 1):
                self._count, self._room = self._count + 1, self._room - len(line)
                if self._room < 0:
                    limit = f"the limit of {MAX_ROW_CHARACTERS:,} characters"
                    cause = f"the row on line {self.row_start} is longer than {limit}"
                    if self._count > self.row_start:
                        raise _QuotingError(self._file.uri, f"{cause}: a stray quotation mark?")
                    raise BadInputError(self._file.uri, cause)
                yield line

    def end_row(self) -> int:
        """The line that it started on."""
        start, self.row_start, self._room = self.row_start, self._count + 1, MAX_ROW_CHARACTERS
        return start


def _format(uri: str) -> str:
    return suffix(without_suffix(uri) if suffix(uri) in DECOMPRESSORS else uri)


def _under_header(
    name: str, candidates: Sequence[RowReader], known: Collection[str], rivals: str | None = None
) -> Table:
    """`candidates` are a workbook's sheets, or one text split at each separator in turn."""

    faults: list[BadInputError] = []

    def merit(row: Row) -> tuple[int, int]:
        names = {simplified(cell) for cell in row[1]} - {""}
        found = sum(name in known for name in names)
        return found, len(names)

    def best(rows: RowReader) -> Row:
        top: list[Row] = []
        try:
            top.extend(row for row in islice(rows(), _ROWS_ABOVE_HEADER) if any(row[1]))
        except _QuotingError as fault:
            faults.append(fault)
        named = [row for row in top if merit(row)[0]]
        return max(named, key=merit) if named else next(iter(top), (0, ()))

    headers = [(best(rows), rows) for rows in candidates]
    chosen = max(headers, key=lambda one: merit(one[0]), default=None)
    if not chosen or not any(chosen[0][1]):
        raise faults[0] if faults else BadInputError(name, "the table is empty")
    (header_line, header), rows = chosen
    if rivals and sum(merit(row)[0] == merit((0, header))[0] > 0 for row, _ in headers) > 1:
        raise BadInputError(name, f"several {rivals} could be the table: save one on its own")
    width = max(at for at, cell in enumerate(header, 1) if cell)

    def body() -> Iterator[Row]:
        for line, cells in rows():
            if line <= header_line or not any(cells) or cells == header:
                continue
            if any(cells[width:]):
                raise BadInputError(
                    name,
                    f"line {line} has more cells than the header on line {header_line} has names "
                    f"({width}): name every column, and quote values that hold the separator",
                )
            yield line, [*cells[:width], *[""] * (width - len(cells))]

    return Table(name, tuple(header[:width]), body)


def _json_lines(file: Readable, encoding: str) -> Table:
    def objects() -> Iterable[tuple[int, dict[str, Any]]]:
        lines = _Lines(file, encoding)
        for text in lines:
            line = lines.end_row()
            if text.strip():
                yield line, json_object(text, file.uri, f"line {line} is ")

    names: dict[str, Any] = {}
    for _, found in objects():
        names |= dict.fromkeys(found)
        check_columns(file.uri, len(names))
    header = tuple(names)

    def rows() -> Iterator[Row]:
        for line, found in objects():
            if found:
                yield line, [cell_text(found.get(name)) for name in header]

    return Table(file.uri, header, rows)


def json_object(text: str | bytes, source: str, place: str = "") -> dict[str, Any]:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInputError(source, f"{place}not valid JSON ({error})") from None
    if not isinstance(found, dict):
        raise BadInputError(source, f"{place}not a JSON object")
    return found


def parquet_rows(
    file: Readable, parquet: Any, columns: Sequence[str], at_once: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered from 1. `parquet` is the file, opened."""
    check_columns(file.uri, len(columns))
    # Not by column: asking pyarrow about a damaged one aborts the process.
    sizes = [parquet.metadata.row_group(at).total_byte_size for at in range(parquet.num_row_groups)]
    check_expansion(file, sum(sizes))
    # A value is stored once however many rows have it, so any row may be as large as its group.
    at_once = max(1, min(at_once, allowed_expansion(file) // (4 * max([1, *sizes]))))
    done = expanded = 0
    for batch in parquet.iter_batches(at_once, columns=list(columns), use_threads=False):
        check_expansion(file, expanded := expanded + batch.nbytes)
        yield from enumerate(batch.to_pylist(), done + 1)
        done += batch.num_rows

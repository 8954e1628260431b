"""CSV, TSV, Excel, JSON Lines and Parquet, each as a header and rows of text."""

import codecs
import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, cast

from leafindex.errors import BadInputError, UsageError
from leafindex.sources.cells import cell_text, simplified
from leafindex.sources.paths import suffix, without_suffix
from leafindex.sources.streams import Stored, check_expansion, expanded, opened

Row = tuple[int, Sequence[str]]
"""Its line number, and its cells."""
Rows = Callable[[], Iterator[Row]]

MAX_SHEET_CELLS = 5_000_000

_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER = 30
_OLD_WORKBOOKS = (".xls", ".ods", ".numbers")
_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet")


@dataclass(frozen=True)
class Table:
    name: str
    header: tuple[str, ...]
    rows: Rows
    """Reads them afresh on each call. Each is as long as the header, and none is blank."""


def is_table(uri: str) -> bool:
    return _format(uri) in _SUFFIXES + _OLD_WORKBOOKS


def text_encoding(name: str | None) -> str:
    """UTF-8 by default, and then with or without a byte-order mark."""
    try:
        return "utf-8-sig" if not name or codecs.lookup(name).name == "utf-8" else name
    except LookupError:
        raise UsageError(f"there is no encoding named {name!r}") from None


def read_table(file: Stored, known: Collection[str], encoding: str) -> Table:
    """The header is the row with the most `known` names, as `simplified` gives them."""
    form = _format(file.uri)
    if form in _OLD_WORKBOOKS:
        raise BadInputError(file.uri, f"{form} workbooks are not read: save it as .xlsx or CSV")
    if form == ".parquet":
        return _parquet(file)
    if form in (".jsonl", ".ndjson"):
        return _json_lines(file, encoding)
    if form in (".xlsx", ".xlsm"):
        return _under_header(file.uri, _sheets(file), known, rivals="sheets")
    readings = [partial(delimited, file, encoding, delimiter=one) for one in _SEPARATORS]
    return _under_header(file.uri, readings, known)


def delimited(file: Stored, encoding: str, **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(_lines(file, encoding), skipinitialspace=True, strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            yield line, [cell_text(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise _QuotingError(file.uri, f"line {line}: a stray quotation mark? ({error})") from None


def parquet_rows(parquet: Any, names: Sequence[str]) -> Iterator[Row]:
    batches = parquet.iter_batches(1024, columns=list(names), use_threads=False)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        yield number, [cell_text(row[name]) for name in names]


class _QuotingError(BadInputError):
    """Expected when a table is read with the wrong separator."""


def _format(uri: str) -> str:
    return suffix(without_suffix(uri) if suffix(uri) in (".gz", ".bz2", ".xz") else uri)


def _lines(file: Stored, encoding: str) -> Iterator[str]:
    with opened(file) as stream:
        yield from io.TextIOWrapper(cast(Any, expanded(file, stream)), encoding, newline="")


def _under_header(
    name: str, readings: Sequence[Rows], known: Collection[str], rivals: str | None = None
) -> Table:
    """`readings` are a workbook's sheets, or one text split at each separator in turn."""

    def merit(row: Row) -> tuple[int, int]:
        names = {simplified(cell) for cell in row[1]} - {""}
        found = sum(name in known for name in names)
        return found, len(names)

    def best(rows: Rows) -> Row:
        top = [row for row in _top(rows) if any(row[1])]
        named = [row for row in top if merit(row)[0]]
        return max(named, key=merit) if named else next(iter(top), (0, ()))

    headers = sorted(((best(rows), rows) for rows in readings), key=lambda one: merit(one[0]))[::-1]
    leaders = [one for one in headers if merit(one[0]) == merit(headers[0][0])]
    if not leaders or not any(leaders[0][0][1]):
        raise BadInputError(name, "the table is empty")
    (header_line, header), rows = leaders[-1]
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


def _top(rows: Rows) -> Iterator[Row]:
    try:
        yield from islice(rows(), _ROWS_ABOVE_HEADER)
    except _QuotingError:
        return


def _sheets(file: Stored) -> list[Rows]:
    import openpyxl

    with opened(file) as stream:
        check_expansion(file, sum(one.file_size for one in zipfile.ZipFile(stream).infolist()))
        sheets = openpyxl.load_workbook(stream, data_only=True).worksheets
        tables = [_sheet_rows(file, sheet) for sheet in sheets if sheet.sheet_state == "visible"]
    return [table.__iter__ for table in tables]


def _sheet_rows(file: Stored, sheet: Any) -> list[Row]:
    if sheet.max_row * sheet.max_column > MAX_SHEET_CELLS:  # one stray cell far out is enough
        raise BadInputError(file.uri, f"a sheet spans {sheet.dimensions}: save it as CSV")
    grid = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # one label beside several files
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return list(enumerate(grid, 1))


def _shown(cell: Any) -> str:
    """The number 15 in the format 000 is what its owner knows as 015."""
    text = cell_text(cell.value)
    padded = text.isdigit() and cell.data_type == "n" and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if padded else text


def _json_lines(file: Stored, encoding: str) -> Table:
    def objects() -> Iterable[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(_lines(file, encoding), 1):
            if text.strip():
                yield line, json_object(text, file.uri, f"line {line} is ")

    header = tuple(dict.fromkeys(name for _, found in objects() for name in found))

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


def _parquet(file: Stored) -> Table:
    import pyarrow.parquet as pq

    with opened(file) as stream:
        header = tuple(pq.ParquetFile(stream).schema_arrow.names)

    def rows() -> Iterator[Row]:
        with opened(file) as stream:
            yield from (
                row
                for row in parquet_rows(pq.ParquetFile(stream, pre_buffer=False), header)
                if any(row[1])
            )

    return Table(file.uri, header, rows)

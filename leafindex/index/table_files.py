"""Write rows to CSV, Excel or Parquet, so that text stays text and a failure spoils no old file."""

import csv
import errno
import os
import re
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leafindex.errors import UsageError
from leafindex.records import printable
from leafindex.sources.tables.cells import CHANGED_BY_SPREADSHEETS

SPREADSHEETS = (".csv", ".xlsx")
MAX_SHEET_ROWS = 1_048_576

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_destination(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if not path.parent.is_dir():
        raise UsageError(f"{path}: there is no folder {path.parent}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a place to write, which becomes `path` only if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(f"{path} was not written: {os.strerror(error.errno).lower()}") from None
    finally:
        draft.unlink(missing_ok=True)


def write_spreadsheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Cells are text, numbers, dates or None."""
    write = _write_csv if path.suffix.lower() == ".csv" else _write_workbook
    with replacing(path) as draft:
        write(draft, (row for some in ([header], rows) for row in some))


def _write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return printable(f"'{value}" if CHANGED_BY_SPREADSHEETS.fullmatch(value) else value)

    # Excel reads UTF-8 only after a byte-order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([cell(value) for value in row] for row in rows)


def _write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet("leafindex")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(
            sheet, _NOT_IN_XML.sub(lambda one: ascii(one[0])[1:-1], printable(value))
        )
        text.data_type, text.number_format = "s", "@"
        return text

    try:
        for number, row in enumerate(rows, 1):
            if number > MAX_SHEET_ROWS:
                raise UsageError(f"a sheet holds {MAX_SHEET_ROWS:,} rows: write CSV instead")
            sheet.append([cell(value) for value in row])
        # `book.save` would leave its zip open after a failure, to fail again when it is collected.
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            ExcelWriter(book, archive).write_data()
    except BaseException:
        # So would the generators that write the sheet to a temporary file, which has no public name.
        for opened in filter(None, (sheet._rows, sheet._writer)):
            with suppress(Exception):
                opened.close()
        if sheet._writer:
            Path(sheet._writer.out).unlink(missing_ok=True)
        raise

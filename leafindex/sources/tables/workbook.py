"""The visible sheets of an Excel workbook, as the text that its owner sees."""

import re
import zipfile
from contextlib import suppress
from typing import Any
from xml.parsers import expat

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.xml.constants import MAX_COLUMN, MAX_ROW

from leafindex.errors import BadInputError
from leafindex.sources.archives.members import checked_zip, open_zipped
from leafindex.sources.limits import MAX_WORKBOOK_CELLS
from leafindex.sources.streams import Readable, opened
from leafindex.sources.tables.cells import cell_text

Grid = list[list[str]]

_FILLED_RANGES = ("mergeCell", "hyperlink", "comment")
"""openpyxl makes an object for every cell that one of these covers."""


def sheets(file: Readable) -> list[Grid]:
    with opened(file) as stream:
        _check_before_loading(file, checked_zip(file, stream, "cp437"))
        book = openpyxl.load_workbook(stream, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        spanned = 0
        for sheet in visible:  # one stray cell far out is enough
            spanned += sheet.max_row * sheet.max_column
            _check_cells(file, spanned, f" (a sheet spans {sheet.dimensions})")
        return [_grid(sheet) for sheet in visible]


def _check_before_loading(file: Readable, archive: zipfile.ZipFile) -> None:
    """openpyxl believes the sizes that it is told, and holds everything that it finds."""
    cells = 0

    def count(tag: str, attributes: dict[str, str]) -> None:
        nonlocal cells
        if (name := tag.rpartition(":")[2]) == "c":
            cells += 1
        elif name in _FILLED_RANGES and "ref" in attributes:
            cells += _area(attributes["ref"])

    for entry in archive.infolist():
        parser = expat.ParserCreate()
        parser.StartElementHandler = count
        left = entry.file_size
        entry.file_size += 1  # or zipfile would hide whatever follows the stated size
        with open_zipped(archive, entry, file.uri) as part:
            while chunk := part.read(1 << 20):
                if (left := left - len(chunk)) < 0:
                    raise zipfile.BadZipFile(f"{entry.filename} is longer than it says")
                with suppress(expat.ExpatError):  # a picture, or damage that openpyxl will name
                    parser.Parse(chunk)
                _check_cells(file, cells)


def _area(reference: str) -> int:
    """`A:C` covers every row, and `1:3` every column."""
    left, top, right, bottom = range_boundaries(reference)
    width = abs(right - left) + 1 if left and right else MAX_COLUMN
    return width * (abs(bottom - top) + 1 if top and bottom else MAX_ROW)


def _check_cells(file: Readable, cells: int, detail: str = "") -> None:
    if cells > MAX_WORKBOOK_CELLS:
        limit = f"the limit of {MAX_WORKBOOK_CELLS:,} cells"
        raise BadInputError(file.uri, f"has more than {limit}{detail}: save it as CSV")


def _grid(sheet: Any) -> Grid:
    grid = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # one label beside several files
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return grid


def _shown(cell: Any) -> str:
    """The number 15 in the format 000 is what its owner knows as 015."""
    text = cell_text(cell.value)
    padded = text.isdigit() and cell.data_type == "n" and re.fullmatch("0+", cell.number_format)
    return text.zfill(len(cell.number_format)) if padded else text

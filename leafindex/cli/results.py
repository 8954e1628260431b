"""Send a command's results to stdout or to a file."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from leafindex.cli.console import harmless, note

Row = Mapping[str, Any]


class Results:
    """JSON Lines go out as they come; a table or a file is written on leaving the block."""

    def __init__(self, as_json: bool, output: Path | None, *, hidden: Sequence[str] = ()) -> None:
        """`hidden` columns are too wide for a terminal, and appear only in files."""
        if output:
            from leafindex.index import SPREADSHEETS, check_destination

            check_destination(output, SPREADSHEETS)
        self._as_json, self._output, self._hidden = as_json, output, hidden
        self._rows: list[Row] = []
        self.notes: set[str] = set()
        """Each is said once, on stderr, after the results."""

    def __enter__(self) -> Self:
        return self

    def add(self, line: Row, rows: Sequence[Row] | None = None) -> None:
        """One JSON line, and the flat `rows` that stand for it in a table; by default itself."""
        if self._as_json:
            print(json.dumps(line), flush=True)
        if self._output or not self._as_json:
            self._rows += [line] if rows is None else rows

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        columns = list(dict.fromkeys(name for row in self._rows for name in row))
        if self._output and not (failure and not self._rows):
            _write_file(self._output, columns, self._rows)
        elif self._rows:
            _print_table([name for name in columns if name not in self._hidden], self._rows)
        for text in sorted(self.notes):
            note(text)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "" if value is None else str(value)


def _print_table(columns: Sequence[str], rows: Sequence[Row]) -> None:
    """Plain and never truncated, so that ids and paths can be copied."""
    from rich.cells import cell_len

    cells = [
        [harmless(_text(row.get(name))).replace("\n", " ") for name in columns] for row in rows
    ]
    lines = [list(columns), *cells]
    widths = [max(cell_len(cell) for cell in column) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        )
        encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows may lack a label's letters
        print("  ".join(padded).rstrip().encode(encoding, "backslashreplace").decode(encoding))


def _write_file(path: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    from leafindex.index import write_spreadsheet

    def cell(value: Any) -> Any:
        return value if value is None or type(value) in (int, float) else _text(value)

    write_spreadsheet(path, columns, ([cell(row.get(name)) for name in columns] for row in rows))

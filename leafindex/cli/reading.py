"""Options that say how to read a collection."""

from typing import Annotated, Literal

import typer

from leafindex.cli.options import parse_filters
from leafindex.errors import UsageError

Metadata = Annotated[
    str | None,
    typer.Option(
        metavar="TABLE", help="CSV, TSV, Excel, JSON Lines or Parquet with a row for each image."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="The column that holds a field, as in label=Species or file=Photo. Repeat it.",
    ),
]
NamePattern = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help="Take fields from file names, as in '{label}_{part}_{n}'."
    ),
]
Label = Annotated[str | None, typer.Option(metavar="NAME", help="Give every image this label.")]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of the text in tables, if it is not UTF-8."),
]
NameEncoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of the names of files and folders, if it is not UTF-8."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    typer.Option(help="How to read 01/02/2024, if the table does not show it."),
]
ImageRoot = Annotated[
    str | None,
    typer.Option(
        metavar="FOLDER|URL",
        help="Where the paths of a table given as SOURCE start. By default, beside it.",
    ),
]
AllowPrivate = Annotated[
    bool, typer.Option("--allow-private", help="Download from private addresses too.")
]
SkipUnreachable = Annotated[
    bool,
    typer.Option(
        "--skip-unreachable", help="Reject the images of a server that stays down, and go on."
    ),
]


def parse_columns(columns: list[str] | None) -> dict[str, str]:
    chosen = parse_filters(columns)
    for field, names in chosen.items():
        if len(names) > 1:
            raise UsageError(f"--column names {len(names)} columns for {field}")
    return {field: name for field, (name,) in chosen.items()}

"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from leafindex import parse_filters as parse_filters

DEFAULT_INDEX = "leaves.index"

IndexUri = Annotated[
    str,
    typer.Option(
        "--index", envvar="LEAFINDEX_INDEX", metavar="URI", help="A folder, or s3://bucket/prefix."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines instead of a table.")]
Output = Annotated[
    Path | None,
    typer.Option("--output", metavar="FILE", help="Write the results to a .csv or .xlsx file."),
]
Filters = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Only images with this value. Repeat it: any value of one field, all of the fields.",
    ),
]
Channels = Annotated[
    str | None, typer.Option("--channels", metavar="A,B", help="Use only these channels.")
]

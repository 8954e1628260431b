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


RedisUrls = Annotated[
    list[str] | None,
    typer.Option(
        "--redis",
        envvar="LEAFINDEX_REDIS",
        metavar="URL",
        help="Keep the hash table in Redis. Repeat it to spread the table over several servers.",
    ),
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        "--ray", envvar="LEAFINDEX_RAY", metavar="ADDRESS|local", help="Work on a Ray cluster."
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="With --ray: how many extractors. By default, all that fit."),
]
GpuShare = Annotated[
    float, typer.Option(help="With --ray: the share of a GPU that each extractor gets.")
]

"""Options that put an index's work on Redis and Ray."""

from typing import Annotated

import typer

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

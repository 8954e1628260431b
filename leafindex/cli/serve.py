"""`leafindex serve`, and the commands that go with it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import leafindex
from leafindex.cli.console import note, start_log
from leafindex.cli.options import DEFAULT_INDEX, IndexUri, RayAddress, RedisUrls
from leafindex.server.settings import Settings

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")]
KEYS_OPTION = typer.Option(
    "--keys", envvar="LEAFINDEX_KEYS", metavar="FILE", help="The file that `add-key` writes."
)


def add_key(
    name: Annotated[str, typer.Argument(help="Whose it is. Contributions belong to this name.")],
    keys: Annotated[Path, KEYS_OPTION],
    role: Annotated[
        Literal["read", "contribute", "curate"],
        typer.Option(help="A contributor changes only their own images; a curator, any."),
    ] = "read",
) -> None:
    """Make a key for the server and print it. A running server accepts it at once."""
    from leafindex.server.keys import add_key

    print(add_key(keys, name, role))
    note(f"This is the only copy of the key: {keys} holds just its digest.")


def revoke_key(
    name: Annotated[str, typer.Argument(help="The name it was made under.")],
    keys: Annotated[Path, KEYS_OPTION],
) -> None:
    """End a key. A running server refuses it at once."""
    from leafindex.server.keys import revoke_key

    revoke_key(keys, name)
    note(f"Revoked the key of {name}.")


def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback one needs --keys.")] = Settings.host,
    port: Port = Settings.port,
    keys: Annotated[Path | None, KEYS_OPTION] = None,
    share_field: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD", help="Let every key see and filter by this field too."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Let this site's pages call, with a key."),
    ] = None,
    allow_urls: Annotated[
        bool, typer.Option("--allow-urls", help="Download images whose URLs Pl@ntNet clients send.")
    ] = False,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Download them from private addresses too.")
    ] = False,
    rate: Annotated[int, typer.Option(min=1, help="Requests a minute for a key.")] = Settings.rate,
    queue: Annotated[
        int, typer.Option(min=0, help="How many queries may wait, and how many contributions.")
    ] = Settings.queue,
    shards: Annotated[int, typer.Option(min=1, help="Slices to divide the images into.")] = 1,
    redis: RedisUrls = None,
    ray: RayAddress = None,
    deadline: Annotated[
        float,
        typer.Option(min=0.01, help="Seconds to wait for a silent shard, Redis or store."),
    ] = Settings.deadline,
    index: IndexUri = DEFAULT_INDEX,
) -> None:
    """Serve the HTTP API and the web page."""
    from leafindex.index import use_one_arena
    from leafindex.server.running import Server

    start_log()
    use_one_arena()
    origins = tuple(origin.rstrip("/") for origin in allow_origin or ())
    settings = Settings(
        host=host,
        port=port,
        keys=keys,
        queue=queue,
        rate=rate,
        shared_fields=tuple(share_field or ()),
        origins=origins,
        deadline=deadline,
        allow_urls=allow_urls,
        allow_private=allow_private,
    )
    with leafindex.open(index, shards=shards, redis=redis, ray=ray, deadline=deadline) as opened:
        Server(opened, settings).run()


COMMANDS = (serve, add_key, revoke_key)

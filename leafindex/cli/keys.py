"""Commands that make and revoke a server's keys."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from leafindex.cli.console import note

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

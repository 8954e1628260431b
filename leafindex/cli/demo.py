"""`leafindex demo`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import leafindex
from leafindex.cli.console import note
from leafindex.cli.ingest import ingest_with_progress
from leafindex.cli.options import AsJson
from leafindex.cli.query import add_identification
from leafindex.cli.results import Results
from leafindex.cli.serve import Port
from leafindex.server.settings import Settings

_LEAVES_EACH = 6
_UNSEEN = ("Drawn oak", 1000)


def demo(
    folder: Annotated[Path, typer.Option(help="Where the demo keeps its files.")] = Path(
        "leafindex-demo"
    ),
    index: Annotated[
        str | None, typer.Option(metavar="URI", help="[default: FOLDER/demo.index]")
    ] = None,
    serve: Annotated[
        bool | None,
        typer.Option("--serve/--no-serve", help="End on the web page. [default: in a terminal]"),
    ] = None,
    port: Port = Settings.port,
    as_json: AsJson = False,
) -> None:
    """Draw a small collection of leaves, index it, identify a new one and serve the web page."""
    from PIL import Image

    from leafindex.cli.drawn import draw_collection, draw_leaf
    from leafindex.index import Collection

    note(f"Drawing leaves in {folder / 'leaves'}")
    draw_collection(folder / "leaves", _LEAVES_EACH)
    unseen = folder / "unseen.jpg"
    Image.fromarray(draw_leaf(*_UNSEEN)).save(unseen, quality=90)
    uri = index or str(folder / "demo.index")
    with leafindex.open(uri, create=True) as opened:
        ingest_with_progress(opened, Collection.of([folder / "leaves"]))
        note(f"Identifying a leaf of {_UNSEEN[0]} that the index has not seen")
        with Results(as_json, None, hidden=["channels"]) as results:
            add_identification(results, opened.identify(unseen, top=3))
        if serve is None:  # a script would wait for ever
            serve = sys.stdin.isatty() and sys.stdout.isatty()
        if serve:
            from leafindex.server.running import Server

            note(f"Try the page with {unseen}")
            Server(opened, Settings(port=port)).run()
        else:
            note(f"To see the web page: leafindex serve --index {shlex.quote(uri)}")


COMMANDS = (demo,)

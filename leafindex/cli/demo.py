"""`leafindex demo`."""

from pathlib import Path
from typing import Annotated

import typer

import leafindex
from leafindex.cli.console import note
from leafindex.cli.ingest import ingest_with_progress
from leafindex.cli.options import AsJson
from leafindex.cli.query import add_identification
from leafindex.cli.results import Results

_LEAVES_EACH = 6
_UNSEEN = ("Drawn oak", 1000)


def demo(
    folder: Annotated[Path, typer.Option(help="Where the demo keeps its files.")] = Path(
        "leafindex-demo"
    ),
    index: Annotated[
        str | None, typer.Option(metavar="URI", help="[default: FOLDER/demo.index]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a small collection of leaves, index it and identify a new one."""
    from PIL import Image

    from leafindex.cli.drawn import draw_collection, draw_leaf
    from leafindex.sources.collection import Collection

    note(f"Drawing leaves in {folder / 'leaves'}")
    draw_collection(folder / "leaves", _LEAVES_EACH)
    unseen = folder / "unseen.jpg"
    Image.fromarray(draw_leaf(*_UNSEEN)).save(unseen, quality=90)
    with leafindex.open(index or folder / "demo.index", create=True) as opened:
        ingest_with_progress(opened, Collection.of([folder / "leaves"]))
        note(f"Identifying a leaf of {_UNSEEN[0]} that the index has not seen")
        with Results(as_json, None, hidden=["channels"]) as results:
            add_identification(results, opened.identify(unseen, top=3))

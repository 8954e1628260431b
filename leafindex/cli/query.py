"""Commands that ask the index about images."""

from collections.abc import Callable, Iterator
from typing import Annotated, Literal

import typer

import leafindex
from leafindex.cli.console import SOME_REJECTED, note
from leafindex.cli.options import (
    DEFAULT_INDEX,
    AsJson,
    Channels,
    Filters,
    IndexUri,
    Output,
    parse_channels,
    parse_filters,
)
from leafindex.cli.results import Results

Images = Annotated[list[str], typer.Argument(metavar="IMAGE_OR_FOLDER...")]
Top = Annotated[int, typer.Option(help="How many results for each image.")]
Kind = Annotated[
    Literal["scan", "scan-like", "photograph"] | None,
    typer.Option(help="How the images were taken. By default it is judged from each one."),
]


def identify(
    images: Images,
    top: Top = 5,
    together: Annotated[
        bool, typer.Option("--together", help="The images show one plant: give one answer.")
    ] = False,
    kind: Kind = None,
    channels: Channels = None,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Which plant is this?"""
    chosen, filters = parse_channels(channels), parse_filters(where)
    with Results(as_json, output, hidden=["channels"]) as results, leafindex.open(index) as opened:
        if not opened.labels():
            raise leafindex.NotFoundError(f"{index} has no labelled images to identify by")

        def answer(paths: str | list[str]) -> None:
            found = opened.identify(paths, top=top, kind=kind, channels=chosen, where=filters)
            add_identification(results, found)

        if together:
            readable: list[str] = []
            rejected = _each(images, lambda path: readable.append(_decodable(path)))
            if readable:
                answer(readable)
        else:
            rejected = _each(images, answer)
    raise typer.Exit(SOME_REJECTED if rejected else 0)


def search(
    images: Images,
    top: Top = 10,
    kind: Kind = None,
    channels: Channels = None,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Which images are like this one?"""
    chosen, filters = parse_channels(channels), parse_filters(where)
    hidden = ["external_id", "duplicate"]
    with Results(as_json, output, hidden=hidden) as results, leafindex.open(index) as opened:

        def answer(path: str) -> None:
            found = opened.search(path, top=top, kind=kind, channels=chosen, where=filters)
            rows = [
                {"query": found.query, "rank": rank, "score": match.score, **dict(match)}
                for rank, match in enumerate(found.matches, 1)
            ]
            results.add(found.model_dump(mode="json"), rows)
            if not rows:
                note(f"{path}: no image could be compared with it under these channels and filters")

        rejected = _each(images, answer)
    raise typer.Exit(SOME_REJECTED if rejected else 0)


def check(
    source: Annotated[
        str | None, typer.Argument(help="Labelled images to check. By default, the index's own.")
    ] = None,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="Judge images that share this field together."),
    ] = None,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Does the evidence agree with each claimed label?"""
    rejections: list[leafindex.BadInputError] = []
    with Results(as_json, output, hidden=["ids"]) as results, leafindex.open(index) as opened:
        for one in opened.check(
            source, group_by=group_by, where=parse_filters(where), rejected=rejections.append
        ):
            results.add(one.model_dump(mode="json"))
    for rejection in rejections:
        note(f"rejected {rejection}")
    raise typer.Exit(SOME_REJECTED if rejections else 0)


def add_identification(results: Results, found: leafindex.Identification) -> None:
    rows = [
        {
            "query": found.query,
            "rank": rank,
            "label": prediction.label,
            "score": prediction.score,
            "confident": found.confident if rank == 1 else None,
            **({found.taxon.rank: found.taxon.name} if found.taxon and rank == 1 else {}),
            "channels": found.channels,
        }
        for rank, prediction in enumerate(found.predictions, 1)
    ]
    results.add(found.model_dump(mode="json"), rows or [{"query": found.query, "confident": False}])


def _each(names: list[str], handle: Callable[[str], None]) -> int:
    """Handle every image; a bad one is named and stops nothing else. Returns how many were bad."""
    rejected = handled = 0
    for path in _paths(names):
        try:
            if isinstance(path, leafindex.BadInputError):
                raise path
            handle(path)
            handled += 1
        except leafindex.BadInputError as error:
            note(f"rejected {error}")
            rejected += 1
    if not handled + rejected:
        raise leafindex.NotFoundError(f"no images were found in {', '.join(names)}")
    return rejected


def _paths(names: list[str]) -> Iterator[str | leafindex.BadInputError]:
    from leafindex.blobs.files import File
    from leafindex.sources.formats.folder import image_files

    for name in names:
        try:
            yield from (file.uri if isinstance(file, File) else file for file in image_files(name))
        except leafindex.NotFoundError:
            yield leafindex.BadInputError(name, "no such file or folder")


def _decodable(path: str) -> str:
    from leafindex.images.decode import decode
    from leafindex.index.reading import named_bytes

    decode(named_bytes(path)[1], path)
    return path


COMMANDS = (identify, search, check)

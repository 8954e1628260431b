"""Commands that ask the index about images."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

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
    parse_filters,
)
from leafindex.cli.results import Results

Images = Annotated[list[str], typer.Argument(metavar="IMAGE_OR_FOLDER...")]
Top = Annotated[int, typer.Option(help="How many results for each image.")]
Kind = Annotated[
    Literal["scan", "scan-like", "photograph"] | None,
    typer.Option(help="How the images were taken. By default it is told from each one."),
]

_UNCALIBRATED = (
    "Scores that are not calibrated are shares of a vote, not chances of being right: this index "
    "has too few labelled plants to test itself on, or its profile does not learn."
)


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
    options = _options(top, kind, channels, where)
    with (
        _Files(images) as files,
        Results(as_json, output, hidden=["channels"]) as results,
        leafindex.open(index) as opened,
    ):
        if not opened.labels():
            raise leafindex.NotFoundError(f"{index} has no labelled images to identify by")
        if not together:
            for found in opened.identify_each(files, rejected=files.reject, **options):
                add_identification(results, found)
        elif paths := list(files):
            found = opened.identify(paths, rejected=files.reject, **options)
            if found.query:
                add_identification(results, found)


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
    options = _options(top, kind, channels, where)
    with (
        _Files(images) as files,
        Results(as_json, output, hidden=["external_id", "duplicate"]) as results,
        leafindex.open(index) as opened,
    ):
        for found in opened.search_each(files, rejected=files.reject, **options):
            rows = [
                {"query": found.query, "rank": rank, "score": match.score, **dict(match)}
                for rank, match in enumerate(found.matches, 1)
            ]
            results.add(found.model_dump(mode="json"), rows)
            if not rows:
                note(
                    f"{found.query}: no image could be compared with it under these channels and filters"
                )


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
    with (
        Results(as_json, output, hidden=["ids", "calibrated"]) as results,
        leafindex.open(index) as opened,
    ):
        for one in opened.check(
            source, group_by=group_by, where=parse_filters(where), rejected=rejections.append
        ):
            results.add(one.model_dump(mode="json"))
            if not one.calibrated:
                results.notes.add(_UNCALIBRATED)
    for rejection in rejections:
        note(f"rejected {rejection}")
    raise typer.Exit(SOME_REJECTED if rejections else 0)


def add_identification(results: Results, found: leafindex.Identification) -> None:
    if found.predictions and not found.calibrated:
        results.notes.add(_UNCALIBRATED)
    rows = [
        {
            "query": found.query,
            "rank": rank,
            "label": prediction.label,
            "score": prediction.score,
            "confident": found.confident if rank == 1 else None,
            **({} if found.calibrated else {"calibrated": False}),
            **({found.taxon.rank: found.taxon.name} if found.taxon and rank == 1 else {}),
            "channels": found.channels,
        }
        for rank, prediction in enumerate(found.predictions, 1)
    ]
    results.add(found.model_dump(mode="json"), rows or [{"query": found.query, "confident": False}])


def _options(
    top: int, kind: str | None, channels: str | None, where: list[str] | None
) -> dict[str, Any]:
    chosen = None if channels is None else [name.strip() for name in channels.split(",")]
    return {"top": top, "kind": kind, "channels": chosen, "where": parse_filters(where)}


class _Files:
    """The images that the user names. A bad one is named, stops nothing else, and sets the status."""

    def __init__(self, names: list[str]) -> None:
        self._names, self._found, self._rejected = names, False, False

    def __iter__(self) -> Iterator[str]:
        from leafindex.index import images_in

        for path in images_in(self._names):
            self._found = True
            if isinstance(path, str):
                yield path
            else:
                self.reject(path)

    def reject(self, error: leafindex.BadInputError) -> None:
        note(f"rejected {error}")
        self._rejected = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not (failure or self._found):
            raise leafindex.NotFoundError(f"no images were found in {', '.join(self._names)}")
        if not failure and self._rejected:
            raise typer.Exit(SOME_REJECTED)


def duplicates(
    index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None
) -> None:
    """List pairs of images that show the same leaf, the later one first."""
    from leafindex.cli.progress import progress_bar

    pairs = 0
    with (
        Results(as_json, output, hidden=["duplicate_of"]) as results,
        leafindex.open(index) as opened,
        progress_bar("Comparing", opened.__len__) as advance,
    ):
        for pair in opened.duplicates(advance):
            pairs += 1
            results.add(
                {
                    "id": pair.later.id,
                    "score": pair.score,
                    "label": pair.later.label,
                    "source": pair.later.source,
                    "duplicate_of": pair.earlier.id,
                    "its_label": pair.earlier.label,
                    "its_source": pair.earlier.source,
                }
            )
    note(f"Pairs of duplicates: {pairs}.")


COMMANDS = (identify, search, check, duplicates)

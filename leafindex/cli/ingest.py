"""`leafindex ingest`."""

from typing import TYPE_CHECKING, Annotated

import typer

import leafindex
from leafindex.cli.console import INTERRUPTED, SOME_REJECTED, note
from leafindex.cli.options import DEFAULT_INDEX, AsJson, Filters, IndexUri, Output, parse_filters
from leafindex.cli.results import Results

if TYPE_CHECKING:
    from leafindex.ingest.report import IngestReport
    from leafindex.sources.collection import Collection


def ingest(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Folders or image files.")
    ],
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="For a new index: standard (the default), fast, sdepr-paper, inria-run1, inria-run2, or a TOML file.",
        ),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Apply changed fields to known images.")
    ] = False,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Add images to the index, creating it if need be."""
    from leafindex.sources.collection import Collection

    collection = Collection.of(sources, where=parse_filters(where))
    with (
        Results(as_json, output) as results,
        leafindex.open(index, create=True, profile=profile) as opened,
    ):
        report = ingest_with_progress(opened, collection, update=update)
        results.add(report.counts())
    if report.rejected:
        raise typer.Exit(SOME_REJECTED)
    if not report.seen:
        raise leafindex.NotFoundError(f"no images were found in {', '.join(sources)}")


def ingest_with_progress(
    index: "leafindex.Index", collection: "Collection", *, update: bool = False
) -> "IngestReport":
    from leafindex.cli.progress import progress_bar

    named = 0

    def name_rejections(report: "IngestReport") -> None:
        nonlocal named
        for rejection in report.rejections[named:]:
            note(f"rejected {rejection}")
        named = report.rejected

    def show(report: "IngestReport") -> None:
        advance(report.seen)
        name_rejections(report)

    try:
        with progress_bar("Ingesting", collection.count) as advance:
            report = index.ingest(collection, update=update, progress=show)
    except KeyboardInterrupt:
        note(f"Stopped with {len(index)} images in the index. Run the same command to go on.")
        raise typer.Exit(INTERRUPTED) from None
    name_rejections(report)
    for id, labels in report.conflicts.items():
        note(
            f"conflict: {index.get(id).source} came as {' and as '.join(map(repr, labels))}. "
            f"It does not vote until you run `leafindex relabel {id} LABEL`."
        )
    if report.outdated:
        note(
            f"{report.outdated} known images now have other fields at their source; --update applies them."
        )
    if report.removed:
        note(f"{report.removed} images were removed earlier and stay out; see `leafindex restore`.")
    if report.unlabelled:
        note(
            f"{report.unlabelled} images have no label: search finds them, but they identify nothing. "
            "Put images in one subfolder for each label, and ingest the folder above."
        )
    return report

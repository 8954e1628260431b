"""`leafindex ingest`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import leafindex
from leafindex.cli import reading
from leafindex.cli.console import INTERRUPTED, SOME_REJECTED, note
from leafindex.cli.options import (
    DEFAULT_INDEX,
    AsJson,
    Filters,
    GpuShare,
    IndexUri,
    Output,
    RayAddress,
    Workers,
    parse_filters,
)
from leafindex.cli.results import Results

if TYPE_CHECKING:
    from leafindex.index import Collection, IngestReport


def ingest(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Folders, images, zip, tar or Parquet files, or tables that list images; on disk or in S3.",
        ),
    ],
    profile: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="For a new index: standard (the default), fast, sdepr-paper, inria-run1, inria-run2, or a TOML file.",
        ),
    ] = None,
    metadata: reading.Metadata = None,
    column: reading.Columns = None,
    name_pattern: reading.NamePattern = None,
    label: reading.Label = None,
    update: Annotated[
        bool, typer.Option("--update", help="Apply changed fields to known images.")
    ] = False,
    where: Filters = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show the labels and counts it would take.")
    ] = False,
    encoding: reading.Encoding = None,
    name_encoding: reading.NameEncoding = None,
    date_order: reading.DateOrder = None,
    image_root: reading.ImageRoot = None,
    allow_private: reading.AllowPrivate = False,
    skip_unreachable: reading.SkipUnreachable = False,
    ray: RayAddress = None,
    workers: Workers = None,
    gpu_share: GpuShare = 1.0,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Add images to the index, creating it if need be."""
    from leafindex.index import Collection

    collection = Collection.of(
        sources,
        where=parse_filters(where),
        metadata=metadata,
        columns=reading.parse_columns(column),
        name_pattern=name_pattern,
        label=label,
        encoding=encoding,
        name_encoding=name_encoding,
        date_order=date_order,
        image_root=image_root,
        allow_private=allow_private,
        skip_unreachable=skip_unreachable,
    )
    with Results(as_json, output) as results:
        if dry_run:
            seen, rejected = _show_preview(collection, index, results)
        else:
            with leafindex.open(
                index, create=True, profile=profile, ray=ray, workers=workers, gpu_share=gpu_share
            ) as opened:
                report = ingest_with_progress(opened, collection, update=update)
            results.add(report.counts())
            seen, rejected = report.seen, report.rejected
    if rejected:
        raise typer.Exit(SOME_REJECTED)
    if not seen:
        passing = " that pass --where" if where else ""
        raise leafindex.NotFoundError(f"no images{passing} were found in {', '.join(sources)}")


def ingest_with_progress(
    index: leafindex.Index, collection: Collection, *, update: bool = False
) -> IngestReport:
    from leafindex.cli.progress import progress_bar

    named = 0

    def name_rejections(report: IngestReport) -> None:
        nonlocal named
        for rejection in report.rejections[named:]:
            note(f"rejected {rejection}")
        named = report.rejected

    def show(report: IngestReport) -> None:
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
    for old, new in report.replaced:
        note(
            f"replaced: {new.source} holds another image now; `leafindex restore {old.id}` brings back the old one."
        )
    if report.overruled:
        note(
            f"{report.overruled} images keep a label that a curator or a table gave them; "
            "`leafindex relabel` changes it."
        )
    if report.outdated:
        note(
            f"{report.outdated} known images now have other fields at their source; --update applies them."
        )
    if report.removed:
        note(f"{report.removed} images were removed earlier and stay out; see `leafindex restore`.")
    if report.unlabelled:
        _note_unlabelled(report.unlabelled)
    if report.added or report.updated:
        _note_twins(index.labels())
    return report


def _show_preview(collection: Collection, index: str, results: Results) -> tuple[int, int]:
    """Returns how many images would be taken, and how many rejected."""
    from leafindex.index import preview

    held: list[str] = []
    with suppress(leafindex.NotFoundError), leafindex.open(index) as opened:
        collection, held = opened.collection(collection), list(opened.labels())
    found = preview(collection)
    for label in sorted(found.labels, key=lambda label: label or ""):
        results.add({"label": label, "images": found.labels[label], "first": found.examples[label]})
    for rejection in found.rejections:
        note(f"rejected {rejection}")
    if found.labels[None]:
        _note_unlabelled(found.labels[None])
    labels = list(filter(None, found.labels))
    _note_twins(held + labels)
    note(f"Would take {found.labels.total()} images with {len(labels)} labels. None was opened.")
    return found.labels.total(), len(found.rejections)


def _note_unlabelled(count: int) -> None:
    note(
        f"{count} images have no label: search finds them, but they identify nothing. Give labels "
        "with a subfolder for each, --label NAME, --name-pattern '{label}_{n}', or --metadata TABLE "
        "(and --column label=NAME)."
    )


def _note_twins(labels: Iterable[str]) -> None:
    from leafindex.records import near_twins

    for twins in near_twins(labels):
        note(
            f"These labels look alike, and are kept apart: {', '.join(map(repr, twins))}. "
            "`leafindex relabel --map TABLE` merges them."
        )


COMMANDS = (ingest,)

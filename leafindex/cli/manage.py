"""Commands that show or change records."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import leafindex
from leafindex.cli.cluster import RedisUrls
from leafindex.cli.console import note
from leafindex.cli.options import DEFAULT_INDEX, AsJson, Filters, IndexUri, Output, parse_filters
from leafindex.cli.reading import Encoding
from leafindex.cli.results import Results


def info(index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None) -> None:
    """Count the index's images and labels."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        results.add(asdict(opened.info()))


def relabel(
    id: Annotated[str | None, typer.Argument(help="An image's id or external id.")] = None,
    label: Annotated[str | None, typer.Argument(help='The new label; "" for none.')] = None,
    table: Annotated[
        str | None,
        typer.Option("--map", metavar="TABLE", help="Rename or merge labels: columns old and new."),
    ] = None,
    encoding: Encoding = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Change an image's label, or rename labels. No later ingest undoes it."""
    from leafindex.index import read_renames

    if (id is not None) if table else (label is None):
        raise leafindex.UsageError("give either an ID and a LABEL, or --map TABLE")
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        if not table:
            _show(results, [opened.relabel(str(id), label)])
            return
        names = read_renames(table, encoding)
        for old, images in opened.rename(names).items():
            results.add({"old": old, "new": names[old], "images": images})


def export(
    file: Annotated[Path, typer.Argument(help="A .parquet, .csv or .xlsx file to write.")],
    vectors: Annotated[bool, typer.Option("--vectors", help="Add each channel's vector.")] = False,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Write the index's records to a table."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        count = opened.export(file, vectors=vectors, where=parse_filters(where))
        results.add({"exported": count, "file": str(file)})


def remove(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Ids or external ids.")
    ] = None,
    where: Filters = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="Erase them now, beyond restoring.")
    ] = False,
    redis: RedisUrls = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Take images out of the index. No later ingest brings them back."""
    with Results(as_json, output) as results, leafindex.open(index, redis=redis) as opened:
        records = opened.remove(*ids or (), where=parse_filters(where), dry_run=dry_run)
        _show(results, records)
        note(f"{'Would remove' if dry_run else 'Removed'} {len(records)} images.")
        if purge and not dry_run:
            done = opened.compact(purge=True)
            note(
                f"Erased {done.images_dropped} images' records, descriptors, thumbnails and kept "
                f"originals from the store, this machine's cache{' and Redis' if redis else ''} "
                f"({done.files_deleted} files deleted, {done.files_waiting} waiting).\n"
                "What remains: their ids, which keep them out; the source files listed; backups and "
                "old versions of S3 objects; and any other cache or Redis, until its server follows."
            )


def restore(
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="Ids, as `remove` printed them.")
    ],
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Undo removals."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        records = opened.restore(*ids)
        _show(results, records)
    for id in set(ids) - {record.id for record in records}:
        note(f"{id} was already erased. It can now be ingested again.")


def _show(results: Results, records: Iterable[leafindex.Record]) -> None:
    for record in records:
        row = {"id": record.id, "label": record.label, "source": record.source}
        results.add(record.model_dump(mode="json"), [row])


COMMANDS = (info, relabel, remove, restore, export)

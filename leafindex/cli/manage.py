"""Commands that show or change records."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated

import typer

import leafindex
from leafindex.cli.console import note
from leafindex.cli.options import DEFAULT_INDEX, AsJson, Filters, IndexUri, Output, parse_filters
from leafindex.cli.results import Results


def info(index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None) -> None:
    """Count the index's images and labels."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        results.add(asdict(opened.info()))


def relabel(
    id: Annotated[str, typer.Argument(help="An image's id or external id.")],
    label: Annotated[str, typer.Argument(help='The new label; "" for none.')],
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Change an image's label. No later ingest undoes it."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        _show(results, [opened.relabel(id, label)])


def remove(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Ids or external ids.")
    ] = None,
    where: Filters = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would go.")] = False,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Take images out of the index. No later ingest brings them back."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        records = opened.remove(*ids or (), where=parse_filters(where), dry_run=dry_run)
        _show(results, records)
    note(f"{'Would remove' if dry_run else 'Removed'} {len(records)} images.")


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


def _show(results: Results, records: Iterable["leafindex.Record"]) -> None:
    for record in records:
        row = {"id": record.id, "label": record.label, "source": record.source}
        results.add(record.model_dump(mode="json"), [row])

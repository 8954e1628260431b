"""Commands that show or change records."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import leafindex
from leafindex.cli.console import FAILED, SOME_REJECTED, note
from leafindex.cli.options import (
    DEFAULT_INDEX,
    AsJson,
    Filters,
    IndexUri,
    Output,
    RedisUrls,
    parse_filters,
)
from leafindex.cli.reading import Encoding
from leafindex.cli.results import Results

if TYPE_CHECKING:
    from leafindex.index import Event

_MOST_CONFLICTS = 1000


def info(index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None) -> None:
    """Count the index's images and labels."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        counts = asdict(opened.info())
        conflicting = {
            record.id: [claim.model_dump() for claim in record.claims]
            for record in islice(opened.records({"conflict": "yes"}), _MOST_CONFLICTS)
        }
        results.add(counts | {"conflicting": conflicting}, [counts])
    for id, claims in () if as_json else conflicting.items():
        listed = " and ".join(f"{one['label']!r} ({one['source']})" for one in claims)
        note(f"conflict: {id} is {listed}")
    if counts["conflicts"] > len(conflicting):
        note("`leafindex export FILE --where conflict=yes` lists every conflict.")


def labels(index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None) -> None:
    """List the labels, and how many images each has."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        for label, images in opened.labels().items():
            results.add({"label": label, "images": images})


def relabel(
    id: Annotated[str | None, typer.Argument(help="An image's id or external id.")] = None,
    label: Annotated[str | None, typer.Argument(help='The new label; "" for none.')] = None,
    rows: Annotated[
        str | None,
        typer.Option("--from", metavar="TABLE", help="A label for each id, external id or path."),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            "--map", metavar="TABLE", help="Rename, merge or swap labels: columns old and new."
        ),
    ] = None,
    encoding: Encoding = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Change images' labels, or rename labels. No later ingest undoes it; `undo` does."""
    from leafindex.index import read_renames

    if sum(one is not None for one in (id, rows, table)) != 1 or (id is None) != (label is None):
        raise leafindex.UsageError("give either an ID and a LABEL, --from TABLE or --map TABLE")
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        if table is None:
            changed = (
                opened.relabel_from(rows, encoding=encoding)
                if rows
                else [opened.relabel(str(id), label)]
            )
            _show(results, changed)
            if not changed:
                note(f"{rows} has no row with a new label.")
            return
        names = read_renames(table, encoding)
        counts, aliases = opened.rename(names), opened.aliases()
        for old, images in counts.items():
            results.add({"old": old, "new": names[old], "images": images})
    unmatched = [old for old, images in counts.items() if not images and old not in aliases]
    for old in unmatched:
        note(f"No image has the label {old!r}, so it was not renamed; see `leafindex labels`.")
    raise typer.Exit(
        0 if not unmatched else FAILED if len(unmatched) == len(counts) else SOME_REJECTED
    )


def history(
    id: Annotated[
        str | None, typer.Argument(help="Only this image's, by id or external id.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many changes to show.")] = 100,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """List changes, newest first, each with the commit that `undo` takes."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        for event in islice(opened.history(id), limit):
            _show_event(results, event)


def undo(
    commit: Annotated[
        int | None, typer.Argument(help="By default, the last relabel, rename or removal.")
    ] = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Reverse a change. Again, the one before it."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        _show_event(results, opened.undo(commit))


def removed(
    index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None
) -> None:
    """List the images that can still be restored, and until when."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        for one in opened.removed():
            row = one.record.model_dump(include={"id", "external_id", "label", "source"})
            when = {"removed": one.time.isoformat(), "until": one.until.isoformat()}
            results.add({"id": one.record.id, **row, "reason": one.reason, **when})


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
    yes: Annotated[
        bool, typer.Option("--yes", help="With --purge: a filter's empty value is meant.")
    ] = False,
    redis: RedisUrls = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Take images out of the index. No later ingest brings them back."""
    with Results(as_json, output) as results, leafindex.open(index, redis=redis) as opened:
        records = opened.remove(
            *ids or (), where=parse_filters(where), dry_run=dry_run, purge=purge, confirmed=yes
        )
        _show(results, records)
        if not purge or dry_run:
            note(f"{'Would remove' if dry_run else 'Removed'} {len(records)} images.")
        else:
            for source in (
                one.source
                for record in records
                for one in record.files
                if one.source != record.source
            ):
                note(f"also at {source}")
            note(
                f"Erased {len(records)} images' records, history, descriptors, thumbnails and kept "
                f"originals from the store, this machine's cache{' and Redis' if redis else ''}.\n"
                "What remains: digests of their bytes and pixels, which keep them out; the "
                "source files listed; backups and "
                "old versions of S3 objects; and any other cache or Redis, until its server follows."
            )


def restore(
    ids: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="Ids or external ids; `removed` lists them."),
    ],
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Undo removals."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        records = opened.restore(*ids)
        _show(results, records)
    back = {
        name
        for one in records
        for name in (one.id, one.external_id, *(file.external_id for file in one.origins))
    }
    for id in set(ids) - back:
        note(f"{id} was already erased. It can now be ingested again.")


def _show(results: Results, records: Iterable[leafindex.Record]) -> None:
    for record in records:
        row = {"id": record.id, "label": record.label, "source": record.source}
        results.add(
            record.model_dump(mode="json", exclude={"history", "given_by", "former_taxa"}), [row]
        )


def _show_event(results: Results, event: Event) -> None:
    results.add(asdict(event) | {"time": event.time.isoformat()})


COMMANDS = (info, labels, relabel, history, undo, remove, removed, restore, export)

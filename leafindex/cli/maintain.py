"""Commands that keep an index small, sound and up to date."""

import json
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

import leafindex
from leafindex.cli.console import FAILED, note
from leafindex.cli.options import (
    DEFAULT_INDEX,
    AsJson,
    GpuShare,
    IndexUri,
    Output,
    RayAddress,
    RedisUrls,
    Workers,
    parse_filters,
)
from leafindex.cli.results import Results


def compact(
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Erase every removed image and replaced file now."),
    ] = False,
    redis: RedisUrls = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Merge small segments and erase images that were removed over 30 days ago."""
    with Results(as_json, output) as results, leafindex.open(index, redis=redis) as opened:
        results.add(asdict(opened.compact(purge=purge)))


def verify(index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None) -> None:
    """Read the whole index and name anything that is damaged or missing."""
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        problems = opened.verify()
        for problem in problems:
            note(problem)
        counts = {"images": len(opened), "sound": not problems}
        results.add(counts | {"problems": problems}, [counts])
    raise typer.Exit(FAILED if problems else 0)


def reindex(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Where images have moved to, if any have."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="By default, the present one.")
    ] = None,
    fit_hash: Annotated[
        bool, typer.Option("--fit-hash", help="Train the RMMH model on this collection.")
    ] = False,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Download again from private addresses too.")
    ] = False,
    ray: RayAddress = None,
    workers: Workers = None,
    gpu_share: GpuShare = 1.0,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Describe every image again beside the live index, then switch in one commit."""
    from leafindex.cli.progress import progress_bar

    with (
        Results(as_json, output) as results,
        leafindex.open(index, ray=ray, workers=workers, gpu_share=gpu_share) as opened,
    ):
        try:
            with progress_bar("Describing", opened.__len__) as advance:
                opened.reindex(
                    *sources or (),
                    profile=profile,
                    fit_hash=fit_hash,
                    allow_private=allow_private,
                    progress=advance,
                )
        except leafindex.MissingSourcesError as error:
            for image in error.images:
                note(f"missing {image}")
            raise
        results.add(asdict(opened.info()))


def configure(
    settings: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME=VALUE]...", help="As in voters=10 or least_stops=0.9,0.8."),
    ] = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Change search settings, describing no image again. Prints them all, as one line of JSON."""
    changes = {name: _value(texts[-1]) for name, texts in parse_filters(settings).items()}
    with Results(as_json or not output, output) as results, leafindex.open(index) as opened:
        results.add(opened.configure(changes))


def _value(text: str) -> object:
    """JSON, or a list without its brackets, or else plain text."""
    for form in (text or "null", f"[{text}]"):
        with suppress(ValueError):
            return json.loads(form)
    return text


COMMANDS = (configure, compact, verify, reindex)

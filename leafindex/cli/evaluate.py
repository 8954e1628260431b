"""`leafindex evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

import leafindex
from leafindex.cli.console import SOME_REJECTED, note
from leafindex.cli.options import DEFAULT_INDEX, AsJson, Filters, IndexUri, Output, parse_filters
from leafindex.cli.results import Results

app = typer.Typer(help="Measure the index's accuracy.", no_args_is_help=True)


def _in_a_folder_that_exists(path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


Vectors = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Your own vectors (.npz), to score alone and fused."),
]
Report = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write an HTML report.", callback=_in_a_folder_that_exists),
]


@app.command()
def identify(
    queries: Annotated[
        str | None,
        typer.Argument(
            help="Labelled images, or an index of them. By default, each plant of the index in turn."
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The queries' ImageCLEF XML files, if kept apart."),
    ] = None,
    run_file: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write an ImageCLEF run file.", callback=_in_a_folder_that_exists
        ),
    ] = None,
    report: Report = None,
    vectors: Vectors = None,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Top-1, top-5, the ImageCLEF score S and calibration: fused, and for each channel."""
    from leafindex.cli.progress import progress_bar
    from leafindex.evaluate.protocols import evaluate_identify

    rejections: list[leafindex.BadInputError] = []
    with Results(as_json, output) as results, leafindex.open(index) as opened:
        with progress_bar("Evaluating", lambda: None if queries else len(opened)) as advance:
            found = evaluate_identify(
                opened,
                queries,
                truth=truth,
                where=parse_filters(where),
                vectors=vectors,
                rejected=rejections.append,
                advance=advance,
            )
        for rejection in rejections:
            note(f"rejected {rejection}")
        if run_file:
            run_file.write_text(found.run_file(), encoding="utf-8")
        if run_file and found.records and not any(record.label for record in found.records):
            note("The queries have no labels, so there is a run file and no score.")
        else:
            for row in found.summary():
                results.add(row)
            if report:
                from leafindex.evaluate.report import identification_page

                report.write_text(identification_page(opened, found), encoding="utf-8")
    raise typer.Exit(SOME_REJECTED if rejections else 0)


@app.command()
def retrieval(
    joint: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD", help="Join one image for each value of this field into a pattern."
        ),
    ] = None,
    untaught: Annotated[
        bool, typer.Option("--untaught", help="Rank as an index with no labels would.")
    ] = False,
    report: Report = None,
    vectors: Vectors = None,
    where: Filters = None,
    index: IndexUri = DEFAULT_INDEX,
    as_json: AsJson = False,
    output: Output = None,
) -> None:
    """Top-1, Bull's-eye and mAP of each image searching for the rest: fused, and for each channel."""
    from leafindex.cli.progress import progress_bar
    from leafindex.evaluate.protocols import evaluate_retrieval

    with Results(as_json, output) as results, leafindex.open(index) as opened:
        with progress_bar("Evaluating", lambda: None if joint or where else len(opened)) as advance:
            found = evaluate_retrieval(
                opened,
                joint=joint,
                untaught=untaught,
                where=parse_filters(where),
                vectors=vectors,
                advance=advance,
            )
        for row in found.summary():
            results.add(row)
        if report:
            from leafindex.evaluate.report import retrieval_page

            report.write_text(retrieval_page(opened, found), encoding="utf-8")

"""Every command. They import what they need when they run, to keep `--help` quick."""

from typing import Annotated

import typer

from leafindex.cli import demo, evaluate, ingest, maintain, manage, query, serve

app = typer.Typer(
    help="Identify and search leaf images against your own collection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (ingest, query, manage, maintain, serve, demo):
    for command in module.COMMANDS:
        app.command()(command)
app.add_typer(evaluate.app, name="evaluate")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"leafindex {version('leafindex')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass

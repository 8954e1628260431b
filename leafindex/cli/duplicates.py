"""`leafindex duplicates`."""

import leafindex
from leafindex.cli.console import note
from leafindex.cli.options import DEFAULT_INDEX, AsJson, IndexUri, Output
from leafindex.cli.results import Results


def duplicates(
    index: IndexUri = DEFAULT_INDEX, as_json: AsJson = False, output: Output = None
) -> None:
    """List pairs of images that show the same leaf, the later one first."""
    from leafindex.cli.progress import progress_bar
    from leafindex.index.duplicates import find_duplicates

    pairs = 0
    with (
        Results(as_json, output, hidden=["duplicate_of"]) as results,
        leafindex.open(index) as opened,
        progress_bar("Comparing", opened.__len__) as advance,
    ):
        for pair in find_duplicates(opened.engine, advance):
            pairs += 1
            results.add(
                {
                    "id": pair.later.id,
                    "label": pair.later.label,
                    "source": pair.later.source,
                    "duplicate_of": pair.earlier.id,
                    "its_label": pair.earlier.label,
                    "its_source": pair.earlier.source,
                }
            )
    note(f"Pairs of duplicates: {pairs}.")

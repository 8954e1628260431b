"""The rows of a Parquet file, within the limit on expansion."""

from collections.abc import Iterator, Sequence
from typing import Any

from leafindex.sources.limits import allowed_expansion, check_columns, check_expansion
from leafindex.sources.stored import Stored


def parquet_rows(
    file: Stored, parquet: Any, columns: Sequence[str], at_once: int
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Numbered from 1. `parquet` is the file, opened."""
    check_columns(file.uri, len(columns))
    # Not by column: asking pyarrow about a damaged one aborts the process.
    sizes = [parquet.metadata.row_group(at).total_byte_size for at in range(parquet.num_row_groups)]
    check_expansion(file, sum(sizes))
    # A value is stored once however many rows have it, so any row may be as large as its group.
    at_once = max(1, min(at_once, allowed_expansion(file) // (4 * max([1, *sizes]))))
    done = expanded = 0
    for batch in parquet.iter_batches(at_once, columns=list(columns), use_threads=False):
        check_expansion(file, expanded := expanded + batch.nbytes)
        yield from enumerate(batch.to_pylist(), done + 1)
        done += batch.num_rows

"""An index's records, and optionally its vectors, as one flat table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafindex.coordinator.snapshot import stored_profile
from leafindex.describe.channel import Space
from leafindex.errors import UsageError
from leafindex.index.table_files import (
    SPREADSHEETS,
    check_destination,
    replacing,
    write_spreadsheet,
)
from leafindex.match.stored import stored_descriptors
from leafindex.records import DETAIL_FIELDS, label_checksum
from leafindex.store.catalogue import Catalogue, Ordinals

_FIELDS = ("id", "source", *DETAIL_FIELDS)
_ROWS_AT_ONCE = 1024


def export(catalogue: Catalogue, ordinals: Ordinals, path: Path, *, vectors: bool) -> None:
    check_destination(path, (".parquet", *SPREADSHEETS))
    if vectors and path.suffix.lower() == ".xlsx":
        raise UsageError("vectors do not fit in a workbook's cells: export to .parquet or .csv")
    profile = stored_profile(catalogue)
    spaces = [space for space in profile.spaces if vectors and space.metric != "matches"]
    chunks = [ordinals[at : at + _ROWS_AT_ONCE] for at in range(0, len(ordinals), _ROWS_AT_ONCE)]
    extras = sorted({name for chunk in chunks for name in _extra_names(catalogue.table(chunk))})
    schema = _flat(catalogue, [], extras, spaces).schema
    tables = (_flat(catalogue, chunk, extras, spaces) for chunk in chunks)
    if path.suffix.lower() != ".parquet":
        write_spreadsheet(path, schema.names, (row for table in tables for row in _cells(table)))
        return
    with replacing(path) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def _extra_names(records: pa.Table) -> set[str]:
    return {name for part in records["extra"].chunks for name in part.keys.unique().to_pylist()}


def _flat(
    catalogue: Catalogue, ordinals: Ordinals, extras: Sequence[str], spaces: Sequence[Space]
) -> pa.Table:
    records = catalogue.table(ordinals)
    columns = {name: records[name] for name in _FIELDS}
    described = stored_descriptors(catalogue, ordinals, spaces).values() if spaces else ()
    vectors = {
        f"vector:{space.key}": pa.array(
            [one[space.key].astype(np.float32) if space.key in one else None for one in described],
            pa.list_(pa.float32()),
        )
        for space in spaces
    }
    checksums = map(
        label_checksum, records["id"].to_pylist(), records["label"].to_pylist(), strict=True
    )
    own = {
        "conflict": pa.array(_conflicts(catalogue, ordinals), pa.string()),
        "label_checksum": pa.array(list(checksums), pa.string()),
    }
    for name in extras:
        column = name
        while column in columns | own | vectors or (column != name and column in extras):
            column = f"original_{column}"
        columns[column] = pc.map_lookup(records["extra"], pa.scalar(name), "first")
    return pa.table(columns | own | vectors)


def _conflicts(catalogue: Catalogue, ordinals: Ordinals) -> list[str | None]:
    texts: list[str | None] = [None] * len(ordinals)
    rows: list[int] = np.flatnonzero(catalogue.codes("conflict")[ordinals]).tolist()
    for row, record in zip(rows, catalogue.records([ordinals[row] for row in rows]), strict=True):
        texts[row] = (
            "; ".join(f"{one.label} ({one.source})" for one in record.claims)
            if record.conflict
            else None
        )
    return texts


def _cells(table: pa.Table) -> Iterator[list[object]]:
    for batch in table.to_batches(32):
        for row in batch.to_pylist():
            yield [
                f"[{', '.join(f'{x:.5g}' for x in value)}]" if isinstance(value, list) else value
                for value in row.values()
            ]

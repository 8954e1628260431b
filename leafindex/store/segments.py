"""Parquet files of records, with or without their thumbnails and descriptors."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.parquet as pq

from leafindex.blobs.protocol import Blobs
from leafindex.records import Origin, Record
from leafindex.store.sealed import damaged, read_sealed, write_sealed

THUMBNAIL = "thumbnail"
STAGED = "staged"
"""The folder in which a reindex collects its work, for longer than a segment may stay uncommitted."""
_ROWS_PER_GROUP = 128  # what reading one thumbnail costs

_ORIGIN = pa.struct([(name, pa.string()) for name in Origin.model_fields])
_CHANGE = pa.struct(
    [("commit", pa.int64()), *((name, pa.string()) for name in ("by", "before", "after"))]
)
_TEXTS = ("id", "source", "label", "external_id", "genus", "family", "plant", "contributor")
_MAP = pa.map_(pa.string(), pa.string())
RECORD_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in (*_TEXTS, "kind", "license", "owner")),
        ("date", pa.date32()),
        ("latitude", pa.float64()),
        ("longitude", pa.float64()),
        ("extra", _MAP),
        ("origins", pa.list_(pa.field("element", _ORIGIN))),
        ("relabelled", pa.bool_()),
        *((name, pa.string()) for name in ("pixels", "sighting", "held")),
        ("given_by", _MAP),
        ("former_taxa", _MAP),
        ("history", pa.list_(pa.field("element", _CHANGE))),
    ]
)
_FORMAT_1_COLUMNS = RECORD_SCHEMA.names[: RECORD_SCHEMA.names.index("pixels")]


_last_single: WeakKeyDictionary[Blobs, dict[str, pa.Table]] = WeakKeyDictionary()
"""An insert's segment is read four times before the image is searchable. On S3 each is a request."""


@dataclass(frozen=True)
class DescribedImage:
    record: Record
    thumbnail: bytes
    descriptors: Mapping[str, bytes]


def descriptor_column(space: str) -> str:
    return f"descriptor:{space}"


def records_table(records: Sequence[Record]) -> pa.Table:
    return pa.Table.from_pylist([record.model_dump() for record in records], RECORD_SCHEMA)


def table_records(table: pa.Table) -> list[Record]:
    return [Record(**row) for row in table.to_pylist(maps_as_pydicts="strict")]


def images_table(images: Sequence[DescribedImage], spaces: Sequence[str]) -> pa.Table:
    columns: dict[str, list[bytes | None]] = {THUMBNAIL: [image.thumbnail for image in images]}
    for space in spaces:
        columns[descriptor_column(space)] = [image.descriptors.get(space) for image in images]
    described = pa.table({name: pa.array(values, pa.binary()) for name, values in columns.items()})
    return beside(records_table([image.record for image in images]), described)


def described_columns(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if name not in RECORD_SCHEMA.names])


def beside(records: pa.Table, described: pa.Table) -> pa.Table:
    for name in described.column_names:
        records = records.append_column(name, described[name])
    return records


def write_segment(blobs: Blobs, table: pa.Table, folder: str = "segments") -> str:
    sink = pa.BufferOutputStream()
    pq.write_table(
        # No two writes share a name, so erasing an old file can never hit a new one.
        table.replace_schema_metadata({"nonce": uuid.uuid4().hex}),
        sink,
        row_group_size=_ROWS_PER_GROUP,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )
    key = write_sealed(blobs, folder, ".parquet", sink.getvalue().to_pybytes())
    if len(table) == 1:
        _last_single[blobs] = {key: table}
    return key


def read_columns(blobs: Blobs, key: str, columns: Sequence[str] | None) -> pa.Table:
    """Columns of a segment (all, for None), after checking the whole file."""
    with pq.ParquetFile(pa.BufferReader(read_sealed(blobs, key))) as file:
        return file.read(columns, use_threads=False)


def read_part(blobs: Blobs, key: str, columns: Sequence[str]) -> pa.Table:
    """Columns of a segment, without fetching the others."""
    if (table := _last_single.get(blobs, {}).get(key)) is not None:
        return table.select(columns)
    with _partly(blobs, key) as file:
        return file.read(columns, use_threads=False)


def read_records(blobs: Blobs, key: str) -> pa.Table:
    table = read_part(blobs, key, RECORD_SCHEMA.names)
    if table.column_names not in (RECORD_SCHEMA.names, _FORMAT_1_COLUMNS):
        raise damaged(blobs, key, "lacks some columns")
    for column in list(RECORD_SCHEMA)[table.num_columns :]:
        blank = pa.scalar(None if column.type == pa.string() else [], column.type)
        table = table.append_column(column, pa.repeat(blank, len(table)))
    return table.replace_schema_metadata().cast(RECORD_SCHEMA).combine_chunks()


def read_rows(blobs: Blobs, key: str, rows: Sequence[int], columns: Sequence[str]) -> pa.Table:
    """Some rows of some columns, reading only the row groups that hold them."""
    groups = sorted({row // _ROWS_PER_GROUP for row in rows})
    starts = {group: position * _ROWS_PER_GROUP for position, group in enumerate(groups)}
    with _partly(blobs, key) as file:
        table = file.read_row_groups(groups, columns, use_threads=False).select(columns)
    return table.take([starts[row // _ROWS_PER_GROUP] + row % _ROWS_PER_GROUP for row in rows])


@contextmanager
def _partly(blobs: Blobs, key: str) -> Iterator[pq.ParquetFile]:
    """Open a segment for reads that Parquet's page checksums guard."""
    try:
        with blobs.open(key) as source:
            # Pre-buffering reads on Arrow's threads, which can abort a Python that is exiting.
            yield pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        read_sealed(blobs, key)  # tells damage, which it names, from an outage, which it raises
        if isinstance(error, OSError):
            raise
        raise damaged(blobs, key, f"cannot be read ({error})") from error

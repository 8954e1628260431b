"""Parquet files that hold image bytes, as Hugging Face and img2dataset write them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.images.limits import IMAGE_SUFFIXES, check_file_size
from leafindex.sources.labels.columns import FILE, ColumnMap, ReadOptions
from leafindex.sources.part import Item
from leafindex.sources.paths import INSIDE
from leafindex.sources.streams import opened
from leafindex.sources.tables.cells import cell_text, simplified
from leafindex.sources.tables.table import parquet_rows, parquet_table
from leafindex.sources.urls import without_secrets

_IMAGE_COLUMNS = ("image", "img", "photo", *sorted(name[1:] for name in IMAGE_SUFFIXES))
_ROWS_AT_ONCE = 16


def holds_images(file: File) -> bool:
    with opened(file) as stream:
        return any(_is_bytes(field.type) for field in pq.ParquetFile(stream).schema_arrow)


def parquet_items(
    file: File, options: ReadOptions, *, read: bool
) -> Iterator[Item | BadInputError]:
    """Nothing, for a file without images: downloaders leave those beside their archives."""
    with opened(file) as stream:
        parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        schema, chosen = parquet.schema_arrow, dict(options.columns)
        image = _image_column(file, schema, chosen.pop("image", None))
        if image is None:
            return
        names = [one.name for one in schema if not _is_bytes(one.type) and one.name != "exif"]
        classes = _class_names(schema)
        options = replace(options, columns=tuple(chosen.items()))
        columns = ColumnMap(parquet_table(file, names), options)
        kind = schema.field(image).type
        has_path = pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
        wanted = names + (
            [image] if read or not (names or has_path) else [f"{image}.path"] * has_path
        )
        for number, row in parquet_rows(file, parquet, wanted, _ROWS_AT_ONCE):
            cells = [_named(row[name], classes.get(name)) for name in names]
            fields, cell = columns.fields(number, cells), row.get(image)
            held = cell if isinstance(cell, dict) else {"bytes": cell}
            name = fields.pop(FILE, None) or held.get("path") or fields.get("key")
            source = f"{file.uri}{INSIDE}{number}" + (
                f"/{without_secrets(str(name))}" if name else ""
            )
            try:
                data = held.get("bytes") or b""
                if read and not data:
                    raise BadInputError(source, "the row holds no image")
                check_file_size(len(data), source)
                yield Item(source, file.stamp, fields, partial(bytes, data))
            except BadInputError as error:
                yield error


def _is_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _image_column(file: File, schema: Any, chosen: str | None) -> str | None:
    names: list[str] = [field.name for field in schema if _is_bytes(field.type)]
    usual = [simplified(chosen)] if chosen else _IMAGE_COLUMNS
    found = [name for name in names if simplified(name) in usual] or ([] if chosen else names)
    if names and len(found) != 1:
        raise BadInputError(
            file.uri, f"choose the images among {', '.join(names)} with --column image=NAME"
        )
    return found[0] if found else None


def _class_names(schema: Any) -> dict[str, list[str]]:
    """By column, the names that Hugging Face's integer labels stand for."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features: Mapping[str, Any] = described.get("info", {}).get("features", {})
    return {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _named(value: object, classes: list[str] | None) -> str:
    if classes and isinstance(value, int):
        value = classes[value] if value >= 0 else ""  # -1 marks a hidden label
    return cell_text(value)

"""A table that lists images: paths, S3 URIs or URLs, each with its fields."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from leafindex.blobs.files import File, absolute
from leafindex.errors import BadInputError
from leafindex.sources.columns import FILE, URL, Columns
from leafindex.sources.download import Downloader, shown_url
from leafindex.sources.folder import file_item
from leafindex.sources.item import Item
from leafindex.sources.lookup import Lookup
from leafindex.sources.part import BATCH_ITEMS
from leafindex.sources.paths import is_absolute, is_web
from leafindex.sources.rules import Rules
from leafindex.sources.shard import Shard, is_shard
from leafindex.sources.streams import find_named
from leafindex.sources.tables import Row, Table

_LOOK_UPS_AT_ONCE = 16


@dataclass(frozen=True)
class Manifest:
    table: Table
    root: str | None
    """Where relative paths start. None for a stranger's table, which may name only URLs."""
    rules: Rules
    downloader: Downloader

    def contents(self) -> Iterator[Item | Shard | BadInputError]:
        columns = Columns(self.table, self.rules.own_reading)
        columns.require_images()
        rows = self.table.rows()
        with Lookup() as seen, ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as pool:
            while some := list(islice(rows, BATCH_ITEMS)):
                listed = [(row, columns.fields(*row)) for row in some]
                places = [self._place(fields.pop(FILE, "")) for _, fields in listed]
                remote = any(place.startswith("s3://") for place in places)
                files = (pool.map if remote else map)(_find, places)
                for (row, fields), place, file in zip(listed, places, files, strict=True):
                    found = self._found(row, fields, place, file)
                    if not isinstance(found, Item) or seen.add(found.source, _label(found)):
                        yield found
                    elif seen.get(found.source) != _label(found) and "label" in fields:
                        # Under a source of its own, a second label becomes a reported conflict.
                        yield replace(found, source=f"{found.source}#{fields['label']}")

    def _place(self, path: str) -> str:
        if is_web(path) or not path:
            return path
        if self.root is None:
            return ""
        if "://" in path:
            return path
        path = path.replace("\\", "/")
        if is_absolute(path):
            return path
        return f"{self.root}/{posixpath.normpath(path)}"

    def _found(
        self, row: Row, fields: dict[str, str], place: str, file: File | None
    ) -> Item | Shard | BadInputError:
        if file:
            return (
                Shard(file, self.rules, fields) if is_shard(file.uri) else file_item(file, fields)
            )
        url = place if is_web(place) else fields.pop(URL, "")
        if is_web(url):
            # A URL is taken to serve the same image for ever, so it is fetched only once.
            return Item(shown_url(url), "url", fields, partial(self.downloader.fetch, url))
        if url and self.root is not None and (file := _find(place := self._place(url))):
            return file_item(file, fields)
        line = f"line {row[0]} of {self.table.name}"
        if place:
            return BadInputError(place, f"no such file ({line})")
        return BadInputError(line, "it names no image" if self.root else "it has no http(s) URL")


def _label(item: Item) -> dict[str, str]:
    return {"label": item.fields.get("label", "")}


def _find(place: str) -> File | None:
    if not place or ("://" in place and not place.startswith("s3://")):
        return None
    try:
        return find_named(absolute(place))
    except PermissionError, ValueError:  # the latter for a character that no path can hold
        return None

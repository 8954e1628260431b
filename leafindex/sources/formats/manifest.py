"""A table that lists images: paths, S3 URIs or URLs, each with its fields."""

import errno
import posixpath
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

from leafindex.blobs.files import File, absolute, find_file
from leafindex.errors import BadInputError
from leafindex.sources.download import Downloader
from leafindex.sources.formats.folder import file_item
from leafindex.sources.formats.packed import PackedFile, is_packed
from leafindex.sources.labels.columns import FILE, URL, ColumnMap
from leafindex.sources.labels.rules import Rules
from leafindex.sources.part import PART_ITEMS, Item
from leafindex.sources.paths import is_absolute, is_web
from leafindex.sources.tables.disk_map import DiskMap
from leafindex.sources.tables.table import Row, Table
from leafindex.sources.urls import public_url

_LOOK_UPS_AT_ONCE = 16


@dataclass(frozen=True)
class Manifest:
    table: Table
    root: str | None
    """Where relative paths start. None for a stranger's table, which may name only URLs."""
    rules: Rules
    downloader: Downloader
    find: Callable[[str], File | None] = find_file

    def contents(self) -> Iterator[Item | PackedFile | BadInputError]:
        columns = ColumnMap(self.table, self.rules.own_options)
        columns.require_images()
        rows = self.table.rows()
        with DiskMap() as seen, DiskMap() as secrets, ThreadPoolExecutor(_LOOK_UPS_AT_ONCE) as pool:
            source_of = partial(_source, cache(partial(self._note_secrets, columns, secrets)))
            while some := list(islice(rows, PART_ITEMS)):
                listed = list(self._wanted(columns, some))
                places = [place for _, _, place in listed]
                remote = any(place.startswith("s3://") for place in places)
                files = (pool.map if remote else map)(self._find, places)
                for (line, fields, place), file in zip(listed, files, strict=True):
                    found = self._found(line, fields, place, file, source_of)
                    if not isinstance(found, Item) or seen.add(found.source, _label(found)):
                        yield found
                    elif seen.get(found.source) != _label(found) and "label" in fields:
                        # Under a source of its own, a second label becomes a reported conflict.
                        yield replace(found, source=f"{found.source}#{fields['label']}")

    def _wanted(
        self, columns: ColumnMap, rows: list[Row]
    ) -> Iterator[tuple[int, dict[str, str], str]]:
        """Filters come before look-ups, which in S3 are a request each."""
        for line, cells in rows:
            fields = columns.fields(line, cells)
            place = self._place(fields.pop(FILE, ""))
            if is_web(place) or is_packed(place) or not self.rules.excludes(fields):
                yield line, fields, place

    def _note_secrets(self, columns: ColumnMap, secrets: DiskMap) -> DiskMap:
        """Keeps the table's URLs that differ only in a secret, under `shared URL`."""
        places = [at for at, name in enumerate(columns.names) if name in (FILE, URL)]
        for _, cells in self.table.rows():
            for url in map(
                public_url, filter(is_web, (self._place(cells[at]) or cells[at] for at in places))
            ):
                row = {"digest": url.secret_digest}
                if (
                    url.secret_digest
                    and not secrets.add(url.text, row)
                    and secrets.get(url.text) != row
                ):
                    secrets.add(f"shared {url.text}", row)
        return secrets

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
        self,
        number: int,
        fields: dict[str, str],
        place: str,
        file: File | str,
        source_of: Callable[[str], str],
    ) -> Item | PackedFile | BadInputError:
        if isinstance(file, File):
            return (
                PackedFile(file, self.rules, fields)
                if is_packed(file.uri)
                else file_item(file, fields)
            )
        url = place if is_web(place) else fields.pop(URL, "")
        if is_web(url):
            # A URL is taken to serve the same image for ever, so it is fetched only once.
            return Item(source_of(url), "url", fields, partial(self.downloader.fetch, url))
        if url and self.root is not None:
            file = self._find(place := self._place(url))
            if isinstance(file, File):
                return file_item(file, fields)
        line = f"line {number} of {self.table.name}"
        if place:
            return BadInputError(place, f"{file} ({line})")
        return BadInputError(line, "it names no image" if self.root else "it has no http(s) URL")

    def _find(self, place: str) -> File | str:
        """The file, or why there is none."""
        try:
            if place and ("://" not in place or place.startswith("s3://")):
                return self.find(absolute(place)) or "no such file"
        except PermissionError as error:
            return f"no such file, or {error.strerror}"
        except ValueError:  # a character that no path can hold
            pass
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
        return "no such file"


def _source(secrets: Callable[[], DiskMap], url: str) -> str:
    """A secret that only grants access may change every night, so it must leave no mark. One that
    picks the image leaves its digest, or two images would have one source."""
    public = public_url(url)
    if public.secret_digest and (not public.names_image or secrets().get(f"shared {public.text}")):
        return f"{public.text}#{public.secret_digest}"
    return public.text


def _label(item: Item) -> dict[str, str]:
    return {"label": item.fields.get("label", "")}

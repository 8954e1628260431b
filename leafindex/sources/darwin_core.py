"""Darwin Core Archives, such as GBIF's downloads, zipped or unpacked."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.cells import simplified
from leafindex.sources.columns import Reading
from leafindex.sources.limits import check_sidecar
from leafindex.sources.lookup import Lookup
from leafindex.sources.members import names_encoding
from leafindex.sources.paths import INSIDE, is_absolute, steps
from leafindex.sources.stored import Stored
from leafindex.sources.streams import find_named, opened
from leafindex.sources.tables import Row, Table, delimited, text_encoding
from leafindex.sources.zips import checked_zip, open_zipped

Find = Callable[[str], Stored | None]

# An occurrence has over 200 terms. Its own licence is not among these: it does not cover the image.
_OCCURRENCE_TERMS = """species scientificName taxonRank genus family order kingdom gbifID
    occurrenceID eventDate decimalLatitude decimalLongitude countryCode basisOfRecord
    institutionCode catalogNumber recordedBy""".split()  # noqa: SIM905
_MEDIA_TERMS = {
    "url": ("accessuri", "identifier"),
    "creator": ("creator", "rightsholder", "owner"),
    "license": ("license", "usageterms", "webstatement", "rights"),
    "rightsHolder": ("rightsholder", "owner"),
    "references": ("references",),
}
_KEY = ""


@dataclass(frozen=True)
class _Zipped:
    uri: str
    size: int
    archive: zipfile.ZipFile
    entry: zipfile.ZipInfo

    def open(self) -> IO[bytes]:
        return open_zipped(self.archive, self.entry, self.uri)


@contextmanager
def darwin_core(root: str, zipped: File | None, reading: Reading) -> Iterator[Table | None]:
    """A row for each image; None if the folder or zip is no Darwin Core Archive."""
    with _files(root, zipped, reading.encoding) as find:
        meta = _meta(find)
        core = None if meta is None else meta.find("{*}core")
        if meta is None or core is None:
            yield None
            return
        media = [
            part
            for part in meta.findall("{*}extension")
            if simplified(part.get("rowType", "")) in ("multimedia", "image")
        ]
        terms = {simplified(field.get("term", "")) for field in core.findall("{*}field")}
        if not media and "associatedmedia" not in terms:
            raise BadInputError(root, "this Darwin Core Archive lists no images")
        wanted = [*_OCCURRENCE_TERMS, *(name for _, name in reading.columns)]
        kept = {simplified(term): term for term in wanted if simplified(term) in terms}
        header = (
            "plant",
            *_MEDIA_TERMS,
            *(one for one in kept.values() if one not in _MEDIA_TERMS),
        )
        occurrences = (
            (row[_KEY], {term: row[simple] for simple, term in kept.items()})
            for _, row in _rows(root, find, core)
        )
        with Lookup(occurrences) as lookup:

            def rows() -> Iterator[Row]:
                for line, image in _images(root, find, core, media):
                    found = lookup.get(image[_KEY])
                    found["plant"] = found.get("gbifID") or found.get("occurrenceID") or image[_KEY]
                    for name, sources in _MEDIA_TERMS.items():
                        found[name] = next(filter(None, map(image.get, sources)), "")
                    found["creator"] = found["creator"] or found.get("recordedBy", "")
                    yield line, [found.get(name, "") for name in header]

            yield Table(root, header, rows)


@contextmanager
def _files(root: str, zipped: File | None, encoding: str) -> Iterator[Find]:
    if zipped is None:
        yield lambda name: find_named(f"{root}/{name}")
        return
    with opened(zipped) as stream:
        archive = checked_zip(zipped, stream, names_encoding(encoding))
        entries = {entry.filename: entry for entry in archive.infolist()}
        metas = (name for name in entries if steps(name)[1:] == ["meta.xml"])
        top = "" if "meta.xml" in entries else next(metas, "").removesuffix("meta.xml")

        def find(name: str) -> Stored | None:
            if not (entry := entries.get(top + name)):
                return None
            return _Zipped(f"{root}{INSIDE}{name}", entry.file_size, archive, entry)

        yield find


def _meta(find: Find) -> Element | None:
    if not (file := find("meta.xml")):
        return None
    check_sidecar(file)
    with opened(file) as stream:
        meta: Element = ElementTree.fromstring(stream.read(file.size))
    return meta


def _images(
    root: str, find: Find, core: Element, media: list[Element]
) -> Iterator[tuple[int, dict[str, str]]]:
    for part in media:
        for line, row in _rows(root, find, part):
            if not re.search(
                "sound|moving|audio|video", f"{row.get('type')} {row.get('format')}", re.I
            ):
                yield line, row
    for line, row in () if media else _rows(root, find, core):
        urls = re.split(r"\||[;,]\s*(?=http)", row["associatedmedia"])
        for url in filter(None, map(str.strip, urls)):
            yield line, {_KEY: row[_KEY], "identifier": url}


def _rows(root: str, find: Find, part: Element) -> Iterator[tuple[int, dict[str, str]]]:
    """By simplified term. Defaults are those of the Darwin Core text guide."""
    try:
        separator = part.get("fieldsTerminatedBy", ",").replace("\\t", "\t")
        quote = part.get("fieldsEnclosedBy", '"')
        dialect: dict[str, Any] = {"quotechar": quote} if quote else {"quoting": csv.QUOTE_NONE}
        csv.reader((), delimiter=separator, **dialect)
        skipped = max(0, int(part.get("ignoreHeaderLines", 0)))
        places = [
            (simplified(one.get("term", _KEY)), int(one.get("index", -1)), one.get("default", ""))
            for one in part
            if one.tag.rpartition("}")[2] in ("id", "coreid", "field")
        ]
    except (TypeError, ValueError) as error:
        raise BadInputError(root, f"its meta.xml is not valid ({error})") from None
    encoding = text_encoding(part.get("encoding"))
    for location in part.findall("{*}files/{*}location"):
        name = (location.text or "").strip()
        file = None if is_absolute(name) or ".." in name else find(name)
        if file is None:
            raise BadInputError(root, f"its meta.xml names {name!r}, which is not in the archive")
        for line, cells in islice(
            delimited(file, encoding, delimiter=separator, **dialect), skipped, None
        ):
            if any(cells):
                row = {
                    term: (cells[at] if 0 <= at < len(cells) else "") or default
                    for term, at, default in places
                }
                yield line, {_KEY: f"{root} line {line}"} | row

"""Darwin Core Archives, such as GBIF's downloads, zipped or unpacked."""

import csv
import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from leafindex.blobs.files import File
from leafindex.errors import BadInputError
from leafindex.sources.archives.members import checked_zip, open_zipped
from leafindex.sources.labels.columns import ReadOptions
from leafindex.sources.labels.taxa import species_of, with_genus
from leafindex.sources.limits import check_sidecar
from leafindex.sources.paths import INSIDE, is_absolute, is_web, steps
from leafindex.sources.streams import Readable, find_named, opened
from leafindex.sources.tables.cells import simplified
from leafindex.sources.tables.disk_map import DiskMap
from leafindex.sources.tables.table import Row, Table, delimited, text_encoding

Find = Callable[[str], Readable | None]

# An occurrence has over 200 terms. Its own licence is not among these: it does not cover the image.
_OCCURRENCE_TERMS = """species scientificName taxonRank genus genericName specificEpithet
    speciesKey taxonKey family order kingdom gbifID
    occurrenceID eventDate decimalLatitude decimalLongitude countryCode basisOfRecord
    institutionCode catalogNumber recordedBy""".split()  # noqa: SIM905
_MEDIA_TERMS = {
    "url": ("accessuri", "goodqualityaccessuri", "bestqualityaccessuri", "identifier"),
    "creator": ("creator", "rightsholder", "owner"),
    "license": ("license", "usageterms", "webstatement", "rights"),
    "rightsHolder": ("rightsholder", "owner"),
    "references": ("references",),
}
_KEY = ""
_OTHER_MEDIA = re.compile(
    r"sound|moving|audio|video|\btext\b|interactive|dataset|pdf|json|xml|html|\bmodel/", re.I
)
"""In a row's type or format. A IIIF manifest is JSON."""
_OTHER_URLS = re.compile(
    r"(\.(pdf|json|html?|mp[34]|m4a|wav|ogg|mov|avi|webm)|/manifest/?)\Z", re.I
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Zipped:
    uri: str
    size: int
    archive: zipfile.ZipFile
    entry: zipfile.ZipInfo

    def open(self) -> IO[bytes]:
        return open_zipped(self.archive, self.entry, self.uri)


@contextmanager
def darwin_core(root: str, zipped: File | None, options: ReadOptions) -> Iterator[Table | None]:
    """A row for each image; None if the folder or zip is no Darwin Core Archive."""
    with _files(root, zipped) as find:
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
        wanted = [*_OCCURRENCE_TERMS, *(name for _, name in options.columns)]
        kept = {simplified(term): term for term in wanted if simplified(term) in terms}
        header = (
            "plant",
            *_MEDIA_TERMS,
            *(one for one in dict.fromkeys(["species", *kept.values()]) if one not in _MEDIA_TERMS),
        )
        occurrences = (
            (row[_KEY], {term: row[simple] for simple, term in kept.items()})
            for _, row in _rows(root, find, core)
        )
        with DiskMap(occurrences) as lookup:

            def rows() -> Iterator[Row]:
                for line, image in _images(
                    root, find, media, core if "associatedmedia" in terms else None
                ):
                    found = lookup.get(image[_KEY])
                    found["plant"] = found.get("gbifID") or found.get("occurrenceID") or image[_KEY]
                    for name, sources in _MEDIA_TERMS.items():
                        found[name] = _first(image, sources)
                    found["creator"] = found["creator"] or found.get("recordedBy", "")
                    found["species"] = _species(found)
                    yield line, [found.get(name, "") for name in header]

            yield Table(root, header, rows)


@contextmanager
def _files(root: str, zipped: File | None) -> Iterator[Find]:
    if zipped is None:
        yield lambda name: find_named(f"{root}/{name}")
        return
    with opened(zipped) as stream:
        archive = checked_zip(zipped, stream, "cp437")  # reads any name, and ours are ASCII
        entries = {entry.filename: entry for entry in archive.infolist()}
        metas = (name for name in entries if steps(name)[1:] == ["meta.xml"])
        top = "" if "meta.xml" in entries else next(metas, "").removesuffix("meta.xml")

        def find(name: str) -> Readable | None:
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


def _first(row: dict[str, str], terms: tuple[str, ...]) -> str:
    return next(filter(None, map(row.get, terms)), "")


def _species(occurrence: dict[str, str]) -> str:
    """One label for a species, whichever terms name it."""
    name, epithet = (
        _first(occurrence, ("species", "scientificName")),
        occurrence.get("specificEpithet"),
    )
    genus = _first(occurrence, ("genericName", "genus"))
    name = with_genus(genus, name) if genus and name.islower() else name
    species = species_of(name) or (
        species_of(with_genus(genus, epithet)) if genus and epithet else ""
    )
    is_species = (
        occurrence.get("species") or simplified(occurrence.get("taxonRank", "")) == "species"
    )
    return species or (name if is_species else "")


def _images(
    root: str, find: Find, media: list[Element], core: Element | None
) -> Iterator[tuple[int, dict[str, str]]]:
    """The extensions come first: of two rows for one URL, theirs has the credit."""
    associated = (
        (line, {_KEY: row[_KEY], "identifier": url})
        for line, row in (() if core is None else _rows(root, find, core))
        for url in filter(
            None, map(str.strip, re.split(r"\||[;,]\s*(?=http)", row["associatedmedia"]))
        )
    )
    others = 0
    with DiskMap() as skipped:
        for line, row in chain(*(_rows(root, find, part) for part in media), associated):
            url = _first(row, _MEDIA_TERMS["url"])
            kind = " ".join(row.get(term, "").rpartition("#")[2] for term in ("type", "format"))
            if _OTHER_MEDIA.search(kind) or _OTHER_URLS.search(url.partition("?")[0]):
                others += skipped.add(url, {"kind": kind})
            elif kind.strip() or not skipped.get(url):
                yield line, row
    if others:
        _log.info("%s: passed over %d sounds, films, documents or IIIF manifests.", root, others)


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
            if one.tag.rpartition("}")[2].lower() in ("id", "coreid", "field")
        ]
    except (TypeError, ValueError) as error:
        raise BadInputError(root, f"its meta.xml is not valid ({error})") from None
    encoding = text_encoding(part.get("encoding"))
    for location in part.findall("{*}files/{*}location"):
        name = (location.text or "").strip()
        path = steps(name.replace("\\", "/"))
        file = None if is_absolute(name) or ".." in path else find("/".join(path))
        if file is None:
            raise BadInputError(root, f"its meta.xml names {name!r}, which is not in the archive")
        for line, cells in islice(
            delimited(file, encoding, delimiter=separator, **dialect), skipped, None
        ):
            if any(cells):
                row = dict.fromkeys((term for term, _, _ in places), "")
                for term, at, default in places:
                    # `dc:` and `dcterms:` each have a creator: the one a name, the other its URL.
                    value = (cells[at] if 0 <= at < len(cells) else "") or default
                    if value and not (term == "creator" and row[term] and is_web(value)):
                        row[term] = value
                yield line, {_KEY: f"{root} line {line}"} | row

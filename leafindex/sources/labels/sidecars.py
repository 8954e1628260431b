"""The fields in the files beside an image: `.cls`, `.json` and ImageCLEF's `.xml`."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from leafindex.errors import BadInputError
from leafindex.sources.labels.columns import ReadOptions, checked, fields_of
from leafindex.sources.limits import check_columns, check_sidecar
from leafindex.sources.paths import suffix, without_suffix
from leafindex.sources.streams import Readable, opened
from leafindex.sources.tables.cells import MISSING, simplified
from leafindex.sources.tables.table import json_object

SIDECAR_SUFFIXES = (".cls", ".json", ".xml")
"""Where several give a field, the last wins."""

_IMAGECLEF_FIELDS = {
    "genus": "Taxon/Genus",
    "family": "Taxon/Family",
    "plant": "IndividualPlantId",
    "contributor": "Author",
    "kind": "Type",
    "date": "Date",
    "latitude": "GPSLocality/Latitude",
    "longitude": "GPSLocality/Longitude",
    "organization": "Organization",
    "locality": "Locality",
    "content": "Content",
    "common_name": "VernacularNames",
}


class _Named(Protocol):
    @property
    def uri(self) -> str: ...


def same_stems[Named: _Named](
    files: Iterable[Named | BadInputError],
) -> Iterator[list[Named] | BadInputError]:
    """Group `a.jpg` with `a.xml`, though a sorted listing has `a.mask.png` between them."""
    unfinished: dict[str, list[Named]] = {}
    for file in files:
        if isinstance(file, BadInputError):
            yield file
            continue
        for stem, group in list(unfinished.items()):
            # No sample has this many files, and an archive must not pile them up in memory.
            if not file.uri.startswith(f"{stem}.") or len(group) + len(unfinished) > 16:
                yield unfinished.pop(stem)
        unfinished.setdefault(without_suffix(file.uri), []).append(file)
    yield from unfinished.values()


def sidecar_fields(
    sidecars: Iterable[Readable], options: ReadOptions, reported: set[str]
) -> dict[str, str]:
    fields: dict[str, str] = {}
    for sidecar in sorted(sidecars, key=lambda one: suffix(one.uri)):
        check_sidecar(sidecar)
        with opened(sidecar) as stream:
            data = stream.read(sidecar.size)
            if suffix(sidecar.uri) == ".cls":
                found = {"label": data.decode(options.encoding).strip()}
            elif suffix(sidecar.uri) == ".xml":
                found = parse_sidecar(data, sidecar.uri, reported) or {}
            elif data.lstrip().startswith(b"["):
                continue  # a list of annotations, not fields
            else:
                values = json_object(data, sidecar.uri)
                check_columns(sidecar.uri, len(values))
                names = {"", *map(simplified, values)}
                given = tuple(pair for pair in options.columns if simplified(pair[1]) in names)
                found = fields_of(values, sidecar.uri, replace(options, columns=given), reported)
        fields |= {name: value for name, value in found.items() if value}
    return fields


def parse_sidecar(
    data: bytes, source: str, reported: set[str] | None = None
) -> dict[str, str] | None:
    """The fields in ImageCLEF's XML; None for XML of some other kind. `reported` is as for `checked`."""
    try:
        root = ElementTree.fromstring(data)
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise BadInputError(source, f"not valid XML ({error})") from None
    if root.tag != "Image":
        return None

    def text(path: str) -> str:
        found = (root.findtext(path) or "").strip()
        return "" if found in MISSING else found

    fields = {name: text(path) for name, path in _IMAGECLEF_FIELDS.items()}
    fields["label"] = f"{text('Taxon/Genus')} {text('Taxon/Species')}".strip()
    return checked(fields, _day(fields["date"]), source, set() if reported is None else reported)


def _day(text: str) -> str | None:
    """Dates are day/month/year. Some give only a month."""
    day = text.partition(" ")[0]  # a time may follow
    year = "%Y" if len(day.rpartition("/")[2]) == 4 else "%y"
    try:
        return datetime.datetime.strptime(day, f"%d/%m/{year}").date().isoformat()
    except ValueError:
        return None

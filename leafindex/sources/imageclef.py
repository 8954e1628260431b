"""The XML file that lies beside each image of ImageCLEF's plant tasks."""

import datetime
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from leafindex.errors import BadInputError
from leafindex.sources.cells import MISSING
from leafindex.sources.columns import checked

_FIELDS = {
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


def parse_sidecar(
    data: bytes, source: str, reported: set[str] | None = None
) -> dict[str, str] | None:
    """The image's fields; None for XML of some other kind. `reported` is as for `checked`."""
    try:
        root = ElementTree.fromstring(data)
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise BadInputError(source, f"not valid XML ({error})") from None
    if root.tag != "Image":
        return None

    def text(path: str) -> str:
        found = (root.findtext(path) or "").strip()
        return "" if found in MISSING else found

    fields = {name: text(path) for name, path in _FIELDS.items()}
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

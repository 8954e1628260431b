"""The XML file that lies beside each image of ImageCLEF's plant tasks."""

import datetime
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from leafindex.errors import BadInputError
from leafindex.sources.cells import kind_of

_FIELDS = {
    "genus": "Taxon/Genus",
    "family": "Taxon/Family",
    "plant": "IndividualPlantId",
    "contributor": "Author",
    "latitude": "GPSLocality/Latitude",
    "longitude": "GPSLocality/Longitude",
    "organization": "Organization",
    "locality": "Locality",
    "content": "Content",
    "common_name": "VernacularNames",
}


def parse_sidecar(data: bytes, source: str) -> dict[str, str] | None:
    """The image's fields; None for XML of some other kind."""
    try:
        root = ElementTree.fromstring(data)
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise BadInputError(source, f"not valid XML ({error})") from None
    if root.tag != "Image":
        return None

    def text(path: str) -> str:
        return (root.findtext(path) or "").strip()

    fields = {name: text(path) for name, path in _FIELDS.items()}
    fields["label"] = f"{text('Taxon/Genus')} {text('Taxon/Species')}".strip()
    fields["kind"] = kind_of(text("Type")) or text("Type")
    return fields | _date_field(text("Date"))


def _date_field(text: str) -> dict[str, str]:
    """Dates are day/month/year. Some give only a month, and are kept as they were written."""
    day = text.partition(" ")[0]  # a time may follow
    year = "%Y" if len(day.rpartition("/")[2]) == 4 else "%y"
    try:
        return {"date": datetime.datetime.strptime(day, f"%d/%m/{year}").date().isoformat()}
    except ValueError:
        return {"verbatim_date": text}

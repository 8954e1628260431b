"""Which column holds which field, and a row as a record's fields."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from leafindex.errors import BadInputError
from leafindex.records import DETAIL_FIELDS, MAX_TEXT_LENGTH, label_checksum, printable
from leafindex.sources.labels.taxa import with_genus
from leafindex.sources.streams import Readable
from leafindex.sources.tables.cells import (
    MISSING,
    DateOrder,
    cell_text,
    degrees,
    kind_of,
    possible_dates,
    simplified,
)
from leafindex.sources.tables.table import Table, read_table

FILE, URL = "file", "url"
EDITED = "label_checksum"
"""In an export, a column. Among a row's fields only if its label was changed since."""

_EPITHETS = "specificepithet speciesepithet epithet"
_SPECIES = f"species scientificname speciesname taxonname taxon latinname {_EPITHETS}"
_CULTIVARS = "cultivar variety cultivarname"
_USUAL_NAMES = {  # the first that a table has is taken
    FILE: "filename file filepath imagename imagefile imagefilename imagepath path image photo s3uri uri",
    URL: "url imageurl accessuri photourl",
    "label": f"label labels labelname {_SPECIES} {_CULTIVARS} classname class",
    "external_id": "externalid imageid photoid id",
    "genus": "genus",
    "family": "family",
    "plant": "plant plantid individualplantid organismid obsid observationid observationuuid gbifid occurrenceid",
    "contributor": "contributor creator author photographer recordedby collector observer userlogin",
    "kind": "kind",
    "license": "license licence",
    "date": "date eventdate observedon datetaken collectiondate",
    "latitude": "latitude decimallatitude lat",
    "longitude": "longitude decimallongitude lon lng long",
}
_TAXON_IDS = {  # the first that a row fills is copied; a label is a species, so its key comes first
    "gbif_taxon_key": "gbiftaxonkey specieskey gbifspecieskey gbifspeciesid acceptedtaxonkey "
    "taxonkey gbiftaxonid gbifkey usagekey",
    "powo_id": "powoid powotaxonid powo",
}
_WANTED = {
    "date": "a day with its whole year",
    "kind": "scan, scan-like or photograph",
    "latitude": "a number of degrees from -90 to 90",
    "longitude": "a number of degrees from -180 to 180",
}
_KNOWN = frozenset(" ".join(_USUAL_NAMES.values()).split())
_RESERVED = frozenset({*DETAIL_FIELDS, FILE, URL, "id", "source", "owner"})
_RANKS = frozenset({"kingdom", "phylum", "order", "family"})

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about how their tables and names are written."""

    columns: tuple[tuple[str, str], ...] = ()
    """(field, column name). An empty name keeps the field from being recognised."""
    encoding: str = "utf-8-sig"
    date_order: DateOrder | None = None
    name_encoding: str = "utf-8"
    """Of the names of files, where `encoding` is of the text in them."""

    def table(self, file: Readable) -> Table:
        named = {simplified(column) for _, column in self.columns}
        return read_table(file, _KNOWN | named, self.encoding)


class ColumnMap:
    def __init__(
        self, table: Table, options: ReadOptions, reported: set[str] | None = None
    ) -> None:
        """`reported` is as for `checked`."""
        self.table, self.options = table, options
        self._reported = set() if reported is None else reported
        try:
            self.names = _field_names(table.header, options.columns)
        except ValueError as error:
            raise BadInputError(table.name, str(error)) from None
        label = table.header[self.names.index("label")] if "label" in self.names else ""
        self._epithets = simplified(label) in ("species", "speciesname", *_EPITHETS.split())
        self._taxon_ids = _taxon_id_columns(table.header)

    @property
    def names_images(self) -> bool:
        return FILE in self.names or URL in self.names

    def require_images(self) -> None:
        if not self.names_images:
            raise BadInputError(
                self.table.name,
                f"no column names the images. Its columns are {_listed(self.table.header)}: "
                "choose one with --column file=NAME",
            )
        pairs = zip(self.names, self.table.header, strict=True)
        taken = [f"{name} from {column!r}" for name, column in pairs if name in _USUAL_NAMES]
        _log.info("%s: taking %s.", self.table.name, ", ".join(taken))

    def fields(self, line: int, cells: Sequence[str]) -> dict[str, str]:
        fields = {
            name: cell
            for name, cell in zip(self.names, cells, strict=True)
            if name and cell and not (cell in MISSING and name in _RESERVED)
        }
        if EDITED in fields and fields[EDITED] == label_checksum(cells[0], fields.get("label")):
            del fields[EDITED]
        if self._epithets and "genus" in fields and "label" in fields:
            fields["label"] = with_genus(fields["genus"], fields["label"])
        for name, at in self._taxon_ids:
            if cells[at] and cells[at] not in MISSING:
                # pandas writes an id as 2880539.0, and a spreadsheet as 2,880,539.
                fields.setdefault(name, re.sub(r"[.,]0$|(?<=\d)[.,'\s](?=\d{3})", "", cells[at]))
        day = self._date(fields["date"], line) if "date" in fields else None
        return checked(fields, day, f"{self.table.name}, line {line}", self._reported)

    def _date(self, text: str, line: int) -> str | None:
        dates = possible_dates(text)
        if len(set(dates.values())) < 2:
            return next(map(str, dates.values()), None)
        if order := self.options.date_order or self._evident_order:
            return str(dates[order])
        raise BadInputError(
            self.table.name,
            f"line {line}: the date {text!r} could be {dates['dmy']} or {dates['mdy']}. "
            "Settle it with --date-order dmy or --date-order mdy",
        )

    @cached_property
    def _evident_order(self) -> DateOrder | None:
        """The order that dates such as 25/03/2024 prove, if they all prove the same."""
        at = self.names.index("date")
        dates = (possible_dates(cells[at]) for _, cells in self.table.rows())
        orders = {order for found in dates if len(found) == 1 for order in found}
        return orders.pop() if len(orders) == 1 else None


def checked(
    fields: dict[str, str], day: str | None, place: str, reported: set[str]
) -> dict[str, str]:
    """Values in the record's form. One that has none is kept as `verbatim_NAME`, with its image.

    `day` is the date as the format reads it. The first such value of each field is logged, and the
    field is then added to `reported`.
    """
    for name, wanted in _WANTED.items():
        if not (text := fields.pop(name, None)):
            continue
        if (
            value := day
            if name == "date"
            else kind_of(text)
            if name == "kind"
            else degrees(text, name)
        ):
            fields[name] = value
            continue
        fields[f"verbatim_{name}"] = text
        if name not in reported:
            reported.add(name)
            _log.warning(
                "%s: the %s %r is not %s. Such values are kept as verbatim_%s.",
                *(printable(place), name, text[:60], wanted, name),
            )
    return fields


def fields_of(
    values: Mapping[str, object], source: str, options: ReadOptions, reported: set[str]
) -> dict[str, str]:
    """One JSON object, or the parts of a file's name, read as a table of one row."""
    texts = {name: cell_text(value) for name, value in values.items()}
    # Annotation tools and downloaders put whole images and EXIF blocks here.
    kept = {name: text for name, text in texts.items() if len(text) <= MAX_TEXT_LENGTH}
    kept.pop("exif", None)
    row = (1, list(kept.values()))
    table = Table(source, tuple(kept), lambda: iter([row]))
    fields = ColumnMap(table, options, reported).fields(*row)
    fields.pop(FILE, None)
    return fields


@lru_cache(maxsize=64)
def _field_names(header: tuple[str, ...], chosen: tuple[tuple[str, str], ...]) -> tuple[str, ...]:
    """For each column, the field it fills, if any. Unrecognised columns keep their own names."""
    simple = [simplified(name) for name in header]
    fields: dict[int, str] = {}

    def take(field: str, name: str) -> None:
        places = [at for at, one in enumerate(header) if one == name] or [
            at for at, one in enumerate(simple) if one == simplified(name)
        ]
        if not places:
            raise ValueError(f"no column is named {name!r}. Its columns are {_listed(header)}")
        if places[0] in fields:
            raise ValueError(f"the column {name!r} is chosen for two fields")
        if len(places) > 1:
            raise ValueError(f"{len(places)} columns are named {name!r}: rename all but one")
        fields[places[0]] = field

    if header[:3] == ("id", "source", "label") and FILE not in dict(chosen):  # an edited export
        fields |= {
            at: ""
            for at, name in enumerate(header)
            if name.startswith("vector:") or name == "conflict"
        }
        fields |= {0: "", 1: FILE}
    for field, name in chosen:
        if name:
            take(field, name)
    for field, usual in _USUAL_NAMES.items():
        free = {name for at, name in enumerate(simple) if at not in fields}
        if free & _RANKS or "family" in fields.values():
            free.discard("class")  # the rank, not the category
        found = [name for name in usual.split() if name in free]
        if found and field not in (*dict(chosen), *fields.values()):
            rivals = [name for name in found if name in _CULTIVARS.split()]
            if rivals and found[0] in _SPECIES.split():
                one, other = (header[simple.index(name)] for name in (found[0], rivals[0]))
                raise ValueError(
                    f"both {one!r} and {other!r} could be the label: choose with --column label=NAME"
                )
            if simple.count(found[0]) > 1:
                raise ValueError(f"several columns are named {found[0]!r}: rename all but one")
            fields[simple.index(found[0])] = field
    taken = set(fields.values())
    for at, column in enumerate(header):
        if at not in fields:
            name = column.strip() or f"column_{at + 1}"
            name = f"original_{name}" if name in _RESERVED else name
            fields[at] = f"{name}_{at + 1}" if name in taken else name
            taken.add(fields[at])
    return tuple(fields[at] for at in range(len(header)))


@lru_cache(maxsize=64)
def _taxon_id_columns(header: tuple[str, ...]) -> list[tuple[str, int]]:
    places = {simplified(name): at for at, name in enumerate(header)}
    usual = ((field, name) for field, names in _TAXON_IDS.items() for name in names.split())
    return [(field, places[name]) for field, name in usual if name in places]


def _listed(header: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in header[:30])

"""iNaturalist's open data: tables of photos, observations, taxa and observers."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from leafindex.blobs.files import File, find_files, walk
from leafindex.errors import BadInputError, NotFoundError
from leafindex.sources.paths import folder_and_name, suffix
from leafindex.sources.tables.disk_map import DiskMap
from leafindex.sources.tables.table import Row, Table, delimited

PUBLIC_COPY = "https://inaturalist-open-data.s3.amazonaws.com"

_SIZES = ("large", "original", "medium", "small")  # large is 1024 pixels, all that is used
_TAXON_FIELDS = ("species", "genus", "family", "order", "kingdom", "taxon", "rank")
_OBSERVATION_FIELDS = ("observed_on", "latitude", "longitude", "quality_grade", "taxon_id")
_PHOTO_FIELDS = ("photo_id", "observation_uuid", "license")
_HEADER = ("file", "creator", *_PHOTO_FIELDS, *_OBSERVATION_FIELDS, *_TAXON_FIELDS)


def inaturalist_folder(root: str, file: File | None) -> str | None:
    """The folder of the tables, if the source is that folder or its table of photos."""
    folder, name = folder_and_name(root) if file else (root, "photos.csv")
    photos = (
        _table_file(folder, "photos")
        if name in ("photos.csv", "photos.csv.gz", "photos.csv.zst")
        else None
    )
    if photos is None:
        return None
    try:
        _, header = next(_lines(photos), (0, ()))
    except BadInputError:
        return None  # someone's own table of that name
    return folder if {"photo_id", "observation_uuid", "extension"} <= set(header) else None


def photos_root(folder: str) -> str:
    """Photos that lie beside the tables are used; otherwise they are downloaded."""
    try:
        walk(f"{folder}/photos")
    except NotFoundError:
        return PUBLIC_COPY
    return folder


@contextmanager
def inaturalist(folder: str) -> Iterator[Table]:
    """A row for each photo, with its path. The label is the species, if it is known."""
    with ExitStack() as stack:

        def lookup(name: str, key: str) -> DiskMap:
            rows = ((row.get(key, ""), row) for _, row in _rows(folder, name))
            return stack.enter_context(DiskMap(rows))

        taxa, observations = lookup("taxa", "taxon_id"), lookup("observations", "observation_uuid")
        named = _table_file(folder, "observers")
        observers = lookup("observers", "observer_id") if named else stack.enter_context(DiskMap())

        @lru_cache(maxsize=100_000)
        def lineage(taxon_id: str) -> dict[str, str]:
            own = taxa.get(taxon_id)
            line = [*map(taxa.get, own.get("ancestry", "").split("/")), own]
            names = {one.get("rank", ""): one.get("name", "") for one in line}
            names.setdefault("species", names.get("hybrid", ""))
            return names | {"taxon": own.get("name", ""), "rank": own.get("rank", "")}

        def rows() -> Iterator[Row]:
            for line, photo in _rows(folder, "photos"):
                observation = observations.get(photo.get("observation_uuid", ""))
                observer = observers.get(number := photo.get("observer_id", ""))
                creator = observer.get("name") or observer.get("login") or number
                found = observation | lineage(observation.get("taxon_id", "")) | photo
                found |= {"creator": creator, "file": _photo_path(photo)}
                yield line, [found.get(name, "") for name in _HEADER]

        yield Table(f"{folder}/photos.csv", _HEADER, rows)


def find_photo(uri: str) -> File | None:
    """In the first of the sizes that is held."""
    folder = folder_and_name(uri)[0]
    return next(
        iter(find_files([f"{folder}/{size}{uri[-len(suffix(uri)) :]}" for size in _SIZES])), None
    )


def _photo_path(photo: dict[str, str]) -> str:
    number, extension = photo.get("photo_id", ""), photo.get("extension", "")
    usable = number.isdecimal() and extension.isalnum()
    return f"photos/{number}/{_SIZES[0]}.{extension}" if usable else ""


def _table_file(folder: str, name: str) -> File | None:
    found = find_files([f"{folder}/{name}.csv{ending}" for ending in (".gz", ".zst", "")])
    return next(iter(found), None)


def _lines(file: File) -> Iterator[Row]:
    return delimited(file, "utf-8-sig", delimiter="\t", quoting=csv.QUOTE_NONE)


def _rows(folder: str, name: str) -> Iterator[tuple[int, dict[str, str]]]:
    if not (file := _table_file(folder, name)):
        raise BadInputError(folder, f"iNaturalist's photos need {name}.csv.gz beside them")
    lines = _lines(file)
    _, header = next(lines, (0, ()))
    return ((line, dict(zip(header, cells, strict=False))) for line, cells in lines if any(cells))

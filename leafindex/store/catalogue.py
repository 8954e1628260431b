"""The index's records at one commit. A catalogue never changes, so queries need no lock."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leafindex.blobs.protocol import Blobs
from leafindex.errors import NotFoundError, UsageError
from leafindex.records import REPLACED, Record, clean_label, image_id
from leafindex.store.groups import joined
from leafindex.store.segments import THUMBNAIL, read_rows, table_records
from leafindex.store.state import RESTORABLE_SECONDS, State
from leafindex.store.versions import EXTRA, FIELDS, LATER_FIELDS, Versions

Where = Mapping[str, str | Sequence[str]]
"""Every field must equal its value, or one of its values. An empty value means "has none"."""
Ordinals = NDArray[np.int64] | Sequence[int]

_YES_OR_NO = {"true": "yes", "yes": "yes", "false": "", "no": ""}


@dataclass(frozen=True, eq=False)
class Catalogue:
    blobs: Blobs
    state: State
    versions: Versions
    current: NDArray[np.int64]
    """By ordinal: the version of its record, or -1 once erased."""
    described: NDArray[np.int64]
    """By ordinal: the version that lies beside its descriptors."""
    alive: NDArray[np.bool_]
    _codes: dict[str, NDArray[np.int32]] = field(default_factory=dict)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.alive))

    def live_ordinals(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.alive)

    def codes(self, name: str, ordinals: Ordinals | None = None) -> NDArray[np.int32]:
        """A field as integers that `values` translates; 0 for no value. By default, of everything."""
        if ordinals is not None:
            return self.versions.column(name).codes.view[self.current[ordinals]]
        if name not in self._codes:
            codes = np.zeros(len(self.alive), np.int32)
            codes[self.alive] = self.codes(name, self.live_ordinals())
            self._codes[name] = codes
        return self._codes[name]

    def groups(self, ordinals: Ordinals | None = None) -> NDArray[np.int32]:
        """Codes of the images that vote as one and are left out together; 0 for an image alone."""
        return self._groups if ordinals is None else self._groups[ordinals]

    @cached_property
    def _groups(self) -> NDArray[np.int32]:
        # A held copy must not tie its original's plant to whichever plant its sender names.
        plants = self.codes("plant") * (self.codes("held") == 0)
        return joined(plants, self.codes("sighting"))

    def voters(self) -> NDArray[np.bool_]:
        """By ordinal: its label counts, in answers and in the fit."""
        return np.asarray((self.codes("label") > 0) & (self.codes("held") == 0))

    def column_of(self, field: str) -> str:
        """A user's own further field comes before a column that leafindex has since given its name."""
        own = f"{EXTRA}{field}"
        return own if field in LATER_FIELDS and len(self.versions.column(own).values) > 1 else field

    def values(self, name: str) -> Sequence[str | None]:
        return self.versions.column(name).values

    def taxa(self, rank: str, ordinals: Ordinals) -> NDArray[np.int32]:
        """By label code, the code of the `genus` or `family` that these images give that label."""
        labels, codes = self.codes("label", ordinals), self.codes(rank, ordinals)
        taxa = np.zeros(labels.max(initial=0) + 1, np.int32)
        taxa[labels[codes > 0]] = codes[codes > 0]
        return taxa

    def counts(self, name: str) -> dict[str, int]:
        """How many live images have each value of a field."""
        counts, values = np.bincount(self.codes(name)), self.values(name)
        return {
            str(values[code]): int(counts[code]) for code in np.flatnonzero(counts).tolist() if code
        }

    def matching(self, where: Where | None) -> NDArray[np.bool_]:
        """By ordinal: alive, and passing the filter."""
        mask = self.alive
        for given, wanted in (where or {}).items():
            name = self.column_of(given)
            column = self.versions.column(name)
            if len(column.values) == 1 and name not in FIELDS:
                raise UsageError(f"no image has a field named {name!r}")
            texts = [wanted] if isinstance(wanted, str) else wanted
            cleaned = [clean_label(text) if name == "label" else text for text in texts]
            if name == "conflict":
                cleaned = [_YES_OR_NO.get(text.lower(), text) for text in texts]
            codes = [column.code_of.get(text or None, -1) for text in cleaned]
            mask = mask & np.isin(self.codes(name), codes)
        return mask

    def table(self, ordinals: Ordinals) -> pa.Table:
        return self.versions.take(self.current[np.asarray(ordinals, np.int64)])

    def records(self, ordinals: Ordinals) -> list[Record]:
        return table_records(self.table(ordinals))

    def iterate(self, ordinals: Ordinals) -> Iterator[Record]:
        for start in range(0, len(ordinals), 4096):
            yield from self.records(ordinals[start : start + 4096])

    def find(self, id: str) -> int | None:
        """The ordinal of a live image."""
        return next(iter(self._live(self.versions.named("id", id))), None)

    def recognise(self, id: str, pixels: str | None) -> str | None:
        """The id under which the index knows this image, live or removed: by bytes, or else by pixels."""
        if self.find(id) is not None or id in self.state.removed:
            return id
        if same := self._live(self.versions.named("pixels", pixels)) if pixels else ():
            return self.id_of(same[0])
        return self._removed_pixels.get(pixels) if pixels else None

    @cached_property
    def _removed_pixels(self) -> dict[str | None, str]:
        return {one.pixels: id for id, one in self.state.tombstones.items()}

    def recognise_by_thumbnail(self, source: str, thumbnail: Callable[[], bytes]) -> str | None:
        """For images from format 1, which have no digest of their pixels: in the same file, or purged."""
        for ordinal in self.seen_at(source):
            if not self.records([ordinal])[0].pixels and self.thumbnail(ordinal) == thumbnail():
                return self.id_of(ordinal)
        return (
            self._purged_thumbnails.get(image_id(thumbnail())) if self._purged_thumbnails else None
        )

    @cached_property
    def _purged_thumbnails(self) -> dict[str, str]:
        tombstones = self.state.tombstones.items()
        return {one.thumbnail: id for id, one in tombstones if one.thumbnail and not one.pixels}

    def seen_at(self, source: str) -> dict[int, str]:
        """By ordinal, of the images that this file is known to hold, removed or not: its stamp then."""
        found = {}
        for ordinal in self.versions.named("source", source):
            if ordinal < len(self.current) and self.current[ordinal] >= 0:
                position, row = self.versions.locate(int(self.current[ordinal]))
                for origin in self.versions.tables[position]["origins"][row].as_py():
                    if origin["source"] == source and origin["stamp"] not in ("", REPLACED):
                        found[ordinal] = origin["stamp"]
        return found

    def restorable(self) -> NDArray[np.bool_]:
        """By ordinal: removed, and to be kept for now."""
        mask, since = np.zeros(len(self.alive), bool), time.time() - RESTORABLE_SECONDS
        for id, ordinal in self.state.removed.items():
            tombstone = self.state.tombstone(id)
            mask[ordinal] = tombstone.reason != "purged" and tombstone.time > since
        return mask & (self.described >= 0)

    def showing(self, alive: NDArray[np.bool_]) -> Catalogue:
        """As if these were the live images, so that filters and names reach removed ones."""
        return replace(self, alive=alive & (self.described >= 0), _codes={})

    def id_of(self, ordinal: int) -> str:
        position, row = self.versions.locate(int(self.current[ordinal]))
        return str(self.versions.tables[position]["id"][row].as_py())

    def once_named(self, external_id: str) -> list[int]:
        """Live images that have or had this external id."""
        return self._live(self.versions.named("external_id", external_id))

    def thumbnail(self, ordinal: int) -> bytes:
        return self.cells([ordinal], [THUMBNAIL])[0][THUMBNAIL] or b""

    def resolve(self, name: str) -> int:
        """The live image with this id or, failing that, this external id."""
        if (ordinal := self.find(name)) is not None:
            return ordinal
        once_named = self.once_named(name)
        found = {
            record.id: ordinal
            for ordinal, record in zip(once_named, self.records(once_named), strict=True)
            if name in (record.external_id, *(origin.external_id for origin in record.origins))
        }
        if not found:
            raise NotFoundError(f"no image has the id or external id {name!r}")
        if len(found) > 1:
            raise UsageError(f"external id {name!r} names several images: {', '.join(found)}")
        return found.popitem()[1]

    def cells(self, ordinals: Ordinals, columns: Sequence[str]) -> list[dict[str, bytes | None]]:
        """Thumbnail or descriptor columns of some images, read from their segments."""
        wanted: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for ordinal in map(int, ordinals):
            position, row = self.versions.locate(int(self.described[ordinal]))
            wanted[position][ordinal] = row
        found: dict[int, dict[str, bytes | None]] = {}
        for position, rows in wanted.items():
            key = self.state.segments[position].key
            table = read_rows(self.blobs, key, list(rows.values()), columns)
            found.update(zip(rows, table.to_pylist(), strict=True))
        return [found[int(ordinal)] for ordinal in ordinals]

    def _live(self, ordinals: Sequence[int]) -> list[int]:
        return [
            ordinal for ordinal in ordinals if ordinal < len(self.alive) and self.alive[ordinal]
        ]

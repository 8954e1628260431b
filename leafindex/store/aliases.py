"""Renamed labels. The old names are kept, so that sources which still use them need no editing."""

import json
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafindex.blobs.protocol import Blobs
from leafindex.errors import UsageError
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue
from leafindex.store.claims import CLAIMS, under_names
from leafindex.store.edits import Edit
from leafindex.store.sealed import read_sealed, write_sealed
from leafindex.store.state import Commit
from leafindex.store.store import Store

_ROWS_AT_ONCE = 65_536


def read_aliases(catalogue: Catalogue) -> dict[str, str]:
    """Old labels to new. Apply it once: in format 1, a new name could be an old one too."""
    return aliases_at(catalogue.blobs, catalogue.state.aliases)


def aliases_at(blobs: Blobs, key: str | None) -> dict[str, str]:
    return dict(json.loads(read_sealed(blobs, key))) if key else {}


def alias_change(catalogue: Catalogue, aliases: Mapping[str, str]) -> dict[str, str | None]:
    """The fields of a commit that makes these the aliases."""
    if aliases == read_aliases(catalogue):
        return {}
    table = json.dumps(aliases, sort_keys=True).encode()
    key = write_sealed(catalogue.blobs, "aliases", ".json", table)
    return {"aliases": key, "aliases_before": catalogue.state.aliases}


def rename_labels(store: Store, names: Mapping[str, str]) -> dict[str, int]:
    """Rename, merge or swap labels in one commit. By old name, how many images had or claimed it.

    A name that no image has changes nothing.
    """
    for old, new in names.items():
        if new in names and not _comes_round(new, names):
            raise UsageError(f"{old!r} becomes {new!r}, which is renamed too: give its final name")
    counts: dict[str, int] = {}

    def plan(catalogue: Catalogue) -> Commit | None:
        edit, before = Edit(catalogue, "rename"), read_aliases(catalogue)
        counts.update(dict.fromkeys(names, 0))
        # Outranked claims and removed images too, since either may come to count again.
        for ordinal, record in claiming(edit, names):
            edit.put(ordinal, under_names(record, names))
            for label in names.keys() & {record.label, *record.conflict}:
                counts[label] += bool(catalogue.alive[ordinal])
        used = {old: new for old, new in names.items() if counts[old]}
        for old in names.keys() - used.keys():
            if before.get(old, names[old]) != names[old]:
                raise UsageError(
                    f"{old!r} was already renamed to {before[old]!r}: rename that instead"
                )
        if not used:
            return None
        after = {old: used.get(new, new) for old, new in before.items()} | used
        # A name that images are given is a label again, so a swap does not flip later labels.
        after = {old: new for old, new in after.items() if old not in used.values()}
        return edit.commit(undoable=True, **alias_change(catalogue, after))

    store.commit(plan)
    return counts


def claiming(edit: Edit, labels: Iterable[str]) -> Iterator[tuple[int, Record]]:
    """The stored images that have one of these labels, or a claim to it."""
    ordinals, wanted = (
        np.flatnonzero(edit.catalogue.current >= 0),
        pa.array(list(labels), pa.string()),
    )
    for chunk in np.split(ordinals, range(_ROWS_AT_ONCE, len(ordinals), _ROWS_AT_ONCE)):
        table = edit.catalogue.table(chunk)
        origins, rows = pc.list_flatten(table["origins"]), pc.list_parent_indices(table["origins"])
        found = np.array(pc.is_in(table["label"], wanted), bool)
        for field, _ in CLAIMS:
            found[rows.filter(pc.is_in(pc.struct_field(origins, field), wanted))] = True
        yield from zip(chunk[found].tolist(), edit.fetch(chunk[found]), strict=True)


def _comes_round(name: str, names: Mapping[str, str]) -> bool:
    at = name
    return any((at := names.get(at, "")) == name for _ in names)

"""Renamed labels. The old names are kept, so that sources which still use them need no editing."""

import json
from collections.abc import Mapping

import numpy as np

from leafindex.errors import UsageError
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import record_segments
from leafindex.store.sealed import read_sealed, write_sealed
from leafindex.store.state import Commit
from leafindex.store.store import Store


def read_aliases(catalogue: Catalogue) -> dict[str, str]:
    """Old labels to new. Apply it once: after a swap, a new name is an old one too."""
    key = catalogue.state.aliases
    return dict(json.loads(read_sealed(catalogue.blobs, key))) if key else {}


def rename_labels(store: Store, names: Mapping[str, str]) -> dict[str, int]:
    """Rename or merge labels in one commit. By old name, how many images had or claimed it."""
    for old, new in names.items():
        if new in names:
            raise UsageError(f"{old!r} becomes {new!r}, which is renamed too: give its final name")
    counts: dict[str, int] = {}

    def plan(catalogue: Catalogue) -> Commit | None:
        before = read_aliases(catalogue)
        counts.update(dict.fromkeys(names, 0))
        changed: dict[int, Record] = {}
        # A conflict has no label, but may claim an old one.
        ordinals = np.flatnonzero(catalogue.matching({"label": [*names, ""]}))
        for ordinal, record in zip(ordinals.tolist(), catalogue.iterate(ordinals), strict=True):
            for label in names.keys() & {record.label, *record.conflict}:
                counts[label] += 1
                changed[ordinal] = record.under_names(names)
        after = _composed(before, names, counts)
        if not changed and after == before:
            return None
        table = json.dumps(after, sort_keys=True).encode()
        return Commit(
            segments=tuple(record_segments(catalogue, changed)),
            aliases=write_sealed(store.blobs, "aliases", ".json", table),
        )

    store.commit(plan)
    return counts


def _composed(
    aliases: Mapping[str, str], names: Mapping[str, str], counts: Mapping[str, int]
) -> dict[str, str]:
    after = {**names, **{old: names.get(new, new) for old, new in aliases.items()}}
    for old, new in names.items():
        if after[old] != new and not counts[old]:
            raise UsageError(
                f"{old!r} was already renamed to {aliases[old]!r}: rename that instead"
            )
    return {old: new for old, new in after.items() if old != new}

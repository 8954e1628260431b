"""Remove images restorably, mark them for erasure, and bring them back."""

import datetime
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leafindex.errors import NotFoundError
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue
from leafindex.store.claims import without_upload
from leafindex.store.edits import Edit, Select
from leafindex.store.state import RESTORABLE_SECONDS, Commit, Reason
from leafindex.store.store import Store


@dataclass(frozen=True)
class Removal:
    record: Record
    reason: Reason
    """`replaced`: its file now holds another image. `placeholder`: many URLs gave this one picture."""
    time: datetime.datetime
    until: datetime.datetime
    """From then on, a compaction erases it."""


def removals(catalogue: Catalogue) -> list[Removal]:
    """Those that can be restored, the latest first."""
    found = []
    for record in catalogue.iterate(np.flatnonzero(catalogue.restorable())):
        tombstone = catalogue.state.tombstone(record.id)
        when = utc(tombstone.time), utc(tombstone.time + RESTORABLE_SECONDS)
        found.append(Removal(record, tombstone.reason, *when))
    return sorted(found, key=lambda one: one.time, reverse=True)


def utc(seconds: float) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(int(seconds), datetime.UTC)


def remove_images(
    store: Store, select: Select, by: str | None, *, curates: bool, purge: bool
) -> list[Record]:
    """Someone who is no curator takes back only their upload of an image that a file holds too."""
    records: list[Record] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        edit, ordinals = Edit(catalogue, "purge" if purge else "remove", by), select(catalogue)
        records[:], withdrawn = edit.fetch(ordinals), []
        for ordinal, record in zip(ordinals, records, strict=True):
            if not curates and any(origin.stamp for origin in record.origins):
                withdrawn.append(edit.put(ordinal, without_upload(record)).id)
            else:
                edit.remove(ordinal, "purged" if purge else "removed")
        more = {"withdrawn": tuple(withdrawn)} if withdrawn else {}
        return edit.commit(undoable=curates, **more)

    store.commit(plan)
    return records


def restore_images(
    store: Store, names: Sequence[str], by: str | None, check: Callable[[Catalogue, str], None]
) -> list[Record]:
    """By id or external id. Returns those that are back; an erased one can now be added again."""
    ids: list[str] = []

    def plan(catalogue: Catalogue) -> Commit | None:
        edit = Edit(catalogue, "restore", by)
        ids[:] = dict.fromkeys(_removed_id(catalogue, name) for name in names)
        for id in ids:
            check(catalogue, id)
            edit.restore(id)
        return edit.commit()

    catalogue = store.commit(plan)
    return catalogue.records([at for id in ids if (at := catalogue.find(id)) is not None])


def remover(record: Record) -> str | None:
    """The name of the key that last removed it."""
    latest = (one for one in reversed(record.history) if json.loads(one.after).get("removed"))
    return next((change.by for change in latest), None)


def _removed_id(catalogue: Catalogue, name: str) -> str:
    if name in catalogue.state.removed:
        return name
    try:
        return catalogue.id_of(catalogue.showing(~catalogue.alive).resolve(name))
    except NotFoundError:
        raise NotFoundError(f"no removed image has the id or external id {name!r}") from None

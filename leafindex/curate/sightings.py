"""Give the images of one leaf one `sighting`: the least of their ids, whichever came first."""

import logging
from collections.abc import Iterable

import numpy as np

from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.duplicates import copy_pairs
from leafindex.store.edits import Edit
from leafindex.store.store import Store

_IMAGES_PER_COMMIT = 16_384

_log = logging.getLogger(__name__)


def find_sightings(store: Store, snapshot: Snapshot, threads: int) -> None:
    """Look for copies of every image that the log does not mark as looked for."""
    state = snapshot.catalogue.state
    stored = snapshot.catalogue.described >= 0  # removed images too, since they may be restored
    for start in range(state.sighted, state.next_ordinal, _IMAGES_PER_COMMIT):
        stop = min(start + _IMAGES_PER_COMMIT, state.next_ordinal)
        found = copy_pairs(snapshot, stored, start, stop, threads)
        _commit(store, [pair for _, pairs in found for pair in pairs], stop)
        if stop < state.next_ordinal:
            _log.info("Looked for copies of %d of %d images.", stop, state.next_ordinal)


def _commit(store: Store, pairs: list[tuple[int, int]], sighted: int) -> None:
    store.commit(lambda now: join(Edit(now, None), pairs).commit(sighted=sighted))


def join(edit: Edit, pairs: Iterable[tuple[int, int]]) -> Edit:
    """Make one sighting of the two that each pair of ordinals is in."""
    catalogue = edit.catalogue
    pairs = [pair for pair in pairs if (catalogue.described[list(pair)] >= 0).all()]
    if not pairs:
        return edit
    stored = np.flatnonzero(catalogue.described >= 0)
    codes = catalogue.codes("sighting", stored)
    touched = np.setdiff1d(catalogue.codes("sighting", np.ravel(pairs)), [0])
    ordinals = np.union1d(np.ravel(pairs), stored[np.isin(codes, touched)]).tolist()
    records = dict(zip(ordinals, edit.fetch(ordinals), strict=True))
    names = {at: record.sighting or record.id for at, record in records.items()}
    lesser: dict[str, str] = {}

    def least(name: str) -> str:
        while name in lesser:
            name = lesser[name]
        return name

    for pair in pairs:
        low, high = sorted(least(names[at]) for at in pair)
        if low != high:
            lesser[high] = low
    for at, record in records.items():
        edit.put(at, record.model_copy(update={"sighting": least(names[at])}))
    return edit

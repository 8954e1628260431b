"""Decide whether a contributor's label may vote, or is held for a curator."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.answers import LabelCheck
from leafindex.coordinator.snapshot import Snapshot
from leafindex.records import UNCHECKED, Record
from leafindex.store.catalogue import Catalogue

_LEAST_HELD = 2
# Under a made-up label only confident readings are held, and on hard collections those are few.
_SHARE_OF_KEY, _SHARE_OF_LABEL = 0.5, 0.2


@dataclass(frozen=True)
class Sender:
    """One key's labelled uploads, as ordinals."""

    catalogue: Catalogue
    key: str | None
    sent: NDArray[np.int64]
    confirmed: NDArray[np.bool_]
    """By upload: a curator has set or confirmed its label."""
    held: NDArray[np.bool_]
    """By upload: it was checked, and is held."""

    @classmethod
    def of(cls, catalogue: Catalogue, key: str | None) -> Sender:
        theirs = catalogue.matching({"owner": key}) if key else np.zeros_like(catalogue.alive)
        sent = np.flatnonzero(theirs & (catalogue.codes("label") > 0))
        table = catalogue.table(sent)
        confirmed = np.asarray(table["relabelled"], np.bool_)
        held = np.array([one not in (None, UNCHECKED) for one in table["held"].to_pylist()], bool)
        return cls(catalogue, key, sent, confirmed, held)

    def holding(self, ordinal: int) -> Sender:
        return replace(self, held=self.held | (self.sent == ordinal))

    def others(self, snapshot: Snapshot) -> NDArray[np.bool_]:
        """The voters that do not rest on this key's word."""
        others = snapshot.voters().copy()
        others[self.sent[~self.confirmed]] = False
        return others

    def often_held(self, label: str | None = None) -> bool:
        """Of all its uploads, or of those under one label."""
        held, share = self.held, _SHARE_OF_KEY
        if label:
            held, share = (
                held[self.catalogue.matching({"label": label})[self.sent]],
                _SHARE_OF_LABEL,
            )
        return bool(held.sum() >= max(_LEAST_HELD, share * len(held)))


def reason_to_hold(check: LabelCheck, copies: Collection[Record], sender: Sender) -> str | None:
    """`check` and `copies` must both come from `sender.others`."""
    if labels := sorted({str(copy.label) for copy in copies}):
        if check.label in labels:  # it joins that sighting, and adds no vote
            return None
        return f"the index has this very leaf as {' and as '.join(labels)}"
    if check.verdict == "agrees":
        return None
    if check.doubtful:
        return f"it looks like {check.alternative}, not like {check.label}"
    if sender.often_held(check.label):
        return f"several images that this key sent as {check.label} are held"
    # A label that nobody else has used can only be checked by the uploads under it.
    if check.verdict == "unsure" and sender.often_held():
        return "the index is unsure of the label, and most of what this key has sent is held"
    return None

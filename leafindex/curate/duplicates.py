"""Find images of one and the same leaf: rescans, crops, turned and recompressed copies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from leafindex.coordinator.search import same_leaf
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors
from leafindex.errors import UnavailableError, UsageError
from leafindex.fit.cross_validation import CrossValidation
from leafindex.records import Record

_CANDIDATES = 8  # a copy outvotes any other leaf by far, so a short list holds it


@dataclass(frozen=True)
class Duplicate:
    earlier: Record
    later: Record


def find_duplicates(
    validation: CrossValidation, progress: Callable[[int], None] = lambda _: None
) -> Iterator[Duplicate]:
    """Each pair once. An image costs one probe of the hash table and a few verifications."""
    snapshot, profile = validation.snapshot, validation.profile
    if profile.local is None:
        raise UsageError(f"duplicates are found by the local channel, which {profile.name} lacks")
    catalogue = snapshot.catalogue
    seen: set[tuple[int, int]] = set()
    described = validation.descriptors(catalogue.live_ordinals(), profile.local.spaces())
    for done, (ordinal, descriptors) in enumerate(described, 1):
        # Both ways round: all of a crop is found in the whole leaf, but not the reverse.
        for copy in copies_of(snapshot, ordinal, descriptors):
            if (pair := (min(ordinal, copy), max(ordinal, copy))) not in seen:
                seen.add(pair)
                yield Duplicate(*catalogue.records(pair))
        progress(done)


def copies_of(snapshot: Snapshot, ordinal: int, descriptors: Descriptors) -> list[int]:
    """The other images that show the same leaf as this stored one."""
    spaces = snapshot.profile.local.spaces() if snapshot.profile.local else []
    local = {space.key: descriptors[space.key] for space in spaces if space.key in descriptors}
    if not local:
        return []
    evidence = snapshot.retriever.gather(local, snapshot.catalogue.alive, _CANDIDATES)
    if evidence.missing:
        raise UnavailableError(f"no answer from: {', '.join(evidence.missing)}")
    copies = evidence.ordinals[np.flatnonzero(same_leaf(local, evidence))]
    return [copy for copy in copies.tolist() if copy != ordinal]

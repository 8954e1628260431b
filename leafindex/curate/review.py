"""What a curator should look at: in one new image, or in the whole index."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from leafindex.coordinator.answers import LabelCheck
from leafindex.coordinator.query_image import QueryImage
from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.check import check_label, check_own
from leafindex.curate.duplicates import Duplicate, copies_of, find_duplicates
from leafindex.errors import LeafIndexError
from leafindex.fit.cross_validation import CrossValidation
from leafindex.match.stored import stored_descriptors
from leafindex.records import Record
from leafindex.store.aliases import read_aliases

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Contribution:
    record: Record
    is_new: bool
    duplicates: list[Record] | None = None
    """Other images of the same leaf. None if the index could not be asked just then."""
    check: LabelCheck | None = None
    """What all other images make of the label that was sent."""


def review_one(
    newest: Callable[[], Snapshot], record: Record, is_new: bool, name: str, sent: str | None
) -> Contribution:
    try:
        snapshot, check = newest(), None
        catalogue = snapshot.catalogue
        ordinal = catalogue.resolve(record.id)
        descriptors = stored_descriptors(catalogue, [ordinal], snapshot.profile.spaces)[ordinal]
        copies = catalogue.records(copies_of(snapshot, ordinal, descriptors))
        if sent:
            others = snapshot.voters().copy()
            others[ordinal] = False
            claimed = read_aliases(catalogue).get(sent, sent)
            check = check_label(snapshot, [QueryImage.stored(name, descriptors)], claimed, others)
            check = check.model_copy(update={"ids": [record.id]})
    except (LeafIndexError, OSError) as error:  # the image is in, and the reply must say so
        _log.warning("%s was added unchecked: %s", record.id, error)
        return Contribution(record, is_new)
    return Contribution(record, is_new, copies, check)


def review_all(
    validation: CrossValidation, progress: Callable[[float], None]
) -> Iterator[Duplicate | LabelCheck]:
    """Pairs of copies, then the labels that the evidence disagrees with."""
    snapshot = validation.snapshot
    done = snapshot.catalogue.count if snapshot.profile.local else 0
    steps = done + int(snapshot.voters().sum())
    if done:
        yield from find_duplicates(validation, lambda images: progress(images / steps))
    # By plant, or a mislabelled plant's pictures would vouch for each other.
    for check in check_own(validation, "plant", None):
        if check.verdict == "disagrees":
            yield check
        progress((done := done + len(check.ids)) / steps)

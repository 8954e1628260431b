"""What a curator should look at in the whole index."""

from collections.abc import Callable, Iterator

import numpy as np

from leafindex.coordinator.answers import LabelCheck
from leafindex.curate.check import check_own
from leafindex.curate.duplicates import Duplicate, find_duplicates
from leafindex.fit.cross_validation import CrossValidation
from leafindex.records import Record
from leafindex.store.catalogue import Catalogue


def held_records(catalogue: Catalogue) -> Iterator[Record]:
    return catalogue.iterate(np.flatnonzero(catalogue.codes("held")))


def review_all(
    validation: CrossValidation, progress: Callable[[float], None]
) -> Iterator[Record | Duplicate | LabelCheck]:
    """Held contributions, pairs of copies, then the labels that the evidence is against."""
    catalogue = validation.snapshot.catalogue
    done = catalogue.count
    steps = done + int(np.count_nonzero(catalogue.codes("label")))
    yield from held_records(catalogue)
    # On one thread: a server's review must leave the cores to its queries.
    for pair in find_duplicates(validation.snapshot, 1, lambda images: progress(images / steps)):
        if pair.earlier.id != pair.later.id:
            yield pair
    # By plant, or a mislabelled plant's pictures would vouch for each other.
    for check in check_own(validation, "plant", None):
        if check.doubtful:
            yield check
        progress((done := done + len(check.ids)) / steps)

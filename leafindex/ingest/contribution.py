"""Add or change one image, which may exist nowhere else, within what its sender may do."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from leafindex.describe.extractor import Extractor
from leafindex.errors import BadInputError, ForbiddenError, RemovedError, TakenError
from leafindex.images.inputs import NamedImage
from leafindex.ingest.extracting import describe_image, read_image, write_images
from leafindex.records import Record, parse_details
from leafindex.store.catalogue import Catalogue
from leafindex.store.edits import (
    StaleSegmentError,
    WrittenSegment,
    add_images,
    original_key,
    refuse_if_stale,
)
from leafindex.store.state import Commit, Generation, Segment
from leafindex.store.store import Store

UPLOAD = "upload"
"""The source of an image that came as bytes."""


@dataclass(frozen=True)
class Contributor:
    """Whoever makes a change. By default, the index's own curator."""

    name: str | None = None
    curates: bool = True

    def may_change(self, record: Record) -> bool:
        return self.curates or record.owner == self.name

    def check_may_change(self, record: Record) -> None:
        if not self.may_change(record):
            raise ForbiddenError("only a curator can change an image that someone else added")

    def check_external_id(self, catalogue: Catalogue, external_id: str | None) -> None:
        """A second image under someone else's external id would make theirs unreachable by it."""
        if external_id and not self.curates:
            named = catalogue.records(catalogue.once_named(external_id))
            if not all(map(self.may_change, named)):
                raise TakenError(f"someone else's image has the external id {external_id!r}")


CURATOR = Contributor()


def edited(record: Record, changes: Mapping[str, Any], by: Contributor) -> Record:
    """None clears a field; in `extra`, an empty text does."""
    by.check_may_change(record)
    sent = {name: value for name, value in changes.items() if name != "extra"}
    cleaned = parse_details(sent, record.id)
    if "label" in sent:
        record = (Record.with_label if by.curates else _with_claim)(record, cleaned.label)
    fields = {name: getattr(cleaned, name) for name in sent}
    extra = {name: text for name, text in (record.extra | changes.get("extra", {})).items() if text}
    return Record.model_validate(dict(record) | fields | {"extra": extra})


def _with_claim(record: Record, label: str | None) -> Record:
    """A contributor's new label is still a claim: open to review, and below a curator's ruling."""
    origins = tuple(
        origin.model_copy(update={"label": label}) if origin.source == UPLOAD else origin
        for origin in record.origins
    )
    changes = {"origins": origins, "relabelled": record.relabelled}
    claimed = record.with_label(label).model_copy(update=changes)
    if claimed.conflict or (record.relabelled and label != record.label):
        raise ForbiddenError("a curator or another source set this label: ask a curator")
    return claimed


def add_one(
    store: Store,
    extractor_of: Callable[[Generation], Extractor],
    record: Record,
    image: NamedImage,
    by: Contributor,
) -> tuple[Record, bool]:
    """The record as stored, and whether the image was new.

    A known image stays as it is unless it is the sender's to change: a second label would take a
    stranger's image out of the vote. A writer that loses a race starts over, as if it had simply come second.
    """
    while True:
        catalogue = store.refresh()
        if record.id in catalogue.state.removed:
            raise RemovedError(
                f"{image.name}: this image was removed; `leafindex restore {record.id}` lets it back in"
            )
        if (ordinal := catalogue.find(record.id)) is not None:
            (known,) = catalogue.records([ordinal])
            if not by.may_change(known):
                return known, False
            by.check_external_id(catalogue, record.external_id)
            store.blobs.create(original_key(record.id), image.data)
            ((outcome, stored),) = add_images(store, [], [record])
            if outcome != "removed":
                return stored, False
        else:
            by.check_external_id(catalogue, record.external_id)
            generation = catalogue.state.generation
            extractor = extractor_of(generation)
            try:
                described = describe_image(extractor, *read_image(record, image.data))
            except BadInputError as error:
                raise BadInputError(image.name, error.reason) from None
            written = write_images(store.blobs, extractor, generation.name, [described])
            store.blobs.create(original_key(record.id), image.data)
            with suppress(StaleSegmentError):
                if _commit_if_new(store, written, by):
                    return record, True


def _commit_if_new(store: Store, written: WrittenSegment, by: Contributor) -> bool:
    (record,), is_new = written.records, False

    def plan(now: Catalogue) -> Commit | None:
        nonlocal is_new
        is_new = now.find(record.id) is None and record.id not in now.state.removed
        if not is_new:
            return None
        if now.state.generation.name != written.generation:
            raise StaleSegmentError("the index was reindexed meanwhile")
        refuse_if_stale(written.written)
        by.check_external_id(now, record.external_id)
        return Commit(segments=(Segment.of(written.key, [now.state.next_ordinal], described=True),))

    store.commit(plan)
    return is_new

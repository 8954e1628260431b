"""Add or change one image, which may exist nowhere else, within what its sender may do."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from leafindex.blobs.files import absolute
from leafindex.describe.extractor import Extractor
from leafindex.errors import (
    BadInputError,
    ForbiddenError,
    NotFoundError,
    RemovedError,
    TakenError,
    UsageError,
)
from leafindex.images.inputs import NamedImage
from leafindex.images.picture import Picture
from leafindex.ingest.extracting import describe_image, read_image, write_images
from leafindex.records import DETAIL_FIELDS, Record, parse_details
from leafindex.sources.labels.renames import LabelRow
from leafindex.store.aliases import read_aliases
from leafindex.store.catalogue import Catalogue
from leafindex.store.claims import (
    merged,
    relabelled,
    under_aliases,
    values_of,
    with_origins,
    with_values,
)
from leafindex.store.edits import (
    Edit,
    StaleSegmentError,
    WrittenSegment,
    change_records,
    original_key,
)
from leafindex.store.removal import remover
from leafindex.store.state import Commit, Generation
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

    def check_may_restore(self, catalogue: Catalogue, id: str) -> None:
        """What a curator has removed stays out, though it be one's own."""
        ordinal = catalogue.state.removed[id]
        stored = catalogue.records([ordinal] if catalogue.described[ordinal] >= 0 else [])
        if not (self.curates or any(one.owner == remover(one) == self.name for one in stored)):
            raise ForbiddenError("only a curator can restore an image that someone else removed")


CURATOR = Contributor()


def edited(
    record: Record, changes: Mapping[str, Any], by: Contributor, aliases: Mapping[str, str]
) -> Record:
    """None clears a field; in `extra`, an empty text does."""
    sent = {name: value for name, value in changes.items() if name != "extra"}
    cleaned = parse_details(sent, record.id)
    if "label" in sent:
        label = aliases.get(cleaned.label or "", cleaned.label)
        record = relabelled(record, label) if by.curates else _with_claim(record, label)
    values = cleaned.extra | {name: getattr(cleaned, name) for name in sent.keys() & DETAIL_FIELDS}
    values |= {name: text or None for name, text in changes.get("extra", {}).items()}
    if reserved := changes.get("extra", {}).keys() & DETAIL_FIELDS:
        raise UsageError(f"{reserved.pop()} is a field of its own, and no part of extra")
    held = values_of(record) | {"label": values.get("label")}
    changed = {name: value for name, value in values.items() if value != held.get(name)}
    return Record.model_validate(
        dict(with_values(record, changed, "curator" if by.curates else "upload"))
    )


def _with_claim(record: Record, label: str | None) -> Record:
    """A contributor's new label is still a claim: open to review, and below a curator's ruling."""
    claim = {"label": label, "as_given": None}
    origins = (one if one.stamp else one.model_copy(update=claim) for one in record.origins)
    claimed = with_origins(record, origins)
    if (
        claimed.conflict
        or claimed.label != (label or claimed.label)
        or (record.relabelled and not label)
    ):
        raise ForbiddenError("a curator or another source set this label: ask a curator")
    return claimed if claimed.label == record.label else claimed.unchecked()


def add_one(
    store: Store,
    extractor_of: Callable[[Generation], Extractor],
    record: Record,
    image: NamedImage,
    by: Contributor,
) -> tuple[Record, bool]:
    """The record as stored, and whether the image was new.

    Sending a known image again is the sender's correction, if it is theirs to change. A writer that
    loses a race starts over, as if it had simply come second.
    """
    try:
        given_by = dict.fromkeys(values_of(record), "upload")
        record, pixels = read_image(record.model_copy(update={"given_by": given_by}), image.data)
        while True:
            catalogue = store.refresh()
            arriving = under_aliases(record, read_aliases(catalogue))
            if id := catalogue.recognise(
                record.id, record.pixels
            ) or catalogue.recognise_by_thumbnail("", Picture(pixels).thumbnail):
                return _send_again(store, arriving.model_copy(update={"id": id}), image, by), False
            by.check_external_id(catalogue, record.external_id)
            generation = catalogue.state.generation
            extractor = extractor_of(generation)
            arriving = arriving if by.curates else arriving.unchecked()
            described = describe_image(extractor, arriving, pixels)
            written = write_images(store.blobs, extractor, generation.name, [described])
            store.blobs.create(original_key(record.id), image.data)
            with suppress(StaleSegmentError):
                if _commit_if_new(store, written, by):
                    return arriving, True
    except BadInputError as error:
        raise BadInputError(image.name, error.reason) from None


def _send_again(store: Store, arriving: Record, image: NamedImage, by: Contributor) -> Record:
    def plan(catalogue: Catalogue) -> Commit | None:
        if (ordinal := catalogue.find(arriving.id)) is None:
            raise RemovedError(
                f"{image.name}: this image was removed; `leafindex restore {arriving.id}` lets it back in"
            )
        edit = Edit(catalogue, "add", by.name)
        (known,) = edit.fetch([ordinal])
        if not by.may_change(known):
            return None
        by.check_external_id(catalogue, arriving.external_id)
        record = merged(known, arriving, overwrite=True, gone=lambda _: False)
        if record.conflict and not (known.conflict or by.curates):
            raise ForbiddenError("another source gives this image its label: ask a curator")
        if by.curates and arriving.label:
            record = record.model_copy(update={"held": None})
        elif record.label != known.label:
            record = record.unchecked()
        store.blobs.create(original_key(arriving.id), image.data)
        edit.put(ordinal, record)
        return edit.commit()

    catalogue = store.commit(plan)
    return catalogue.records([catalogue.resolve(arriving.id)])[0]


def _commit_if_new(store: Store, written: WrittenSegment, by: Contributor) -> bool:
    (record,), is_new = written.records, False

    def plan(now: Catalogue) -> Commit | None:
        nonlocal is_new
        if not (is_new := now.recognise(record.id, record.pixels) is None):
            return None
        by.check_external_id(now, record.external_id)
        edit = Edit(now, "add", by.name)
        edit.include(written, [edit.add(record)])
        return edit.commit()

    store.commit(plan)
    return is_new


def relabel_rows(store: Store, rows: Sequence[LabelRow]) -> list[Record]:
    """A curator's labels, in one commit: all of them, or none if a row names no image."""
    labels: dict[str, str] = {}

    def select(catalogue: Catalogue) -> list[int]:
        aliases, ordinals = read_aliases(catalogue), {}
        labels.clear()
        for row in rows:
            label = str(
                parse_details({"label": aliases.get(row.label, row.label)}, row.place).label
            )
            id = catalogue.id_of(ordinal := _named_by(catalogue, row))
            if labels.setdefault(id, label) != label:
                raise BadInputError(row.place, f"an earlier line labels this image {labels[id]!r}")
            ordinals[id] = ordinal
        return list(ordinals.values())

    return change_records(store, select, lambda one: relabelled(one, labels[one.id]), "relabel")


def _named_by(catalogue: Catalogue, row: LabelRow) -> int:
    try:
        return catalogue.resolve(row.name)
    except UsageError as error:
        raise BadInputError(row.place, str(error)) from None
    except NotFoundError:
        for path in (row.name, row.path):
            source = path if "://" in path or "\0" in path else absolute(path)
            for ordinal in catalogue.seen_at(source):
                if catalogue.alive[ordinal]:
                    return ordinal
    raise BadInputError(
        row.place, f"no image has the id, external id or path {row.name!r}; nothing was changed"
    )

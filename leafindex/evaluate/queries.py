"""Where an evaluation's queries come from."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import leafindex.index
from leafindex.coordinator.snapshot import Snapshot
from leafindex.curate.external import ExternalImage
from leafindex.errors import BadInputError, NotFoundError, UsageError
from leafindex.index import Index
from leafindex.match.stored import stored_descriptors
from leafindex.sources.labels.sidecars import parse_sidecar
from leafindex.sources.part import Item
from leafindex.store.segments import THUMBNAIL
from leafindex.support.parallel import Rejected

_CHUNK = 256


def queries_from(
    index: Index, snapshot: Snapshot, source: str, truth: Path | None, rejected: Rejected
) -> Iterator[ExternalImage]:
    """A source of images, or another index, whose images then need no describing again."""
    try:
        other = leafindex.index.open(source)
    except NotFoundError:
        items = index.collection(source).items()
        if truth:
            items = (_with_truth(item, truth) if isinstance(item, Item) else item for item in items)
        return index.external_images(items, rejected)
    if truth:
        raise UsageError("--truth goes with a folder of queries; an index has its own labels")
    return _images_of(other, snapshot)


def _with_truth(item: Item, truth: Path) -> Item | BadInputError:
    sidecar = truth / f"{PurePath(item.source).stem}.xml"
    if not sidecar.is_file():
        return BadInputError(item.source, f"there is no {sidecar}")
    try:
        return replace(item, fields=parse_sidecar(sidecar.read_bytes(), str(sidecar)) or {})
    except BadInputError as error:
        return error


def _images_of(other: Index, snapshot: Snapshot) -> Iterator[ExternalImage]:
    stored = other.cross_validation().snapshot
    catalogue = stored.catalogue
    ours, theirs = (
        (one.profile.descriptor_spec, generation.fingerprints, generation.hash_model)
        for one in (snapshot, stored)
        for generation in [one.catalogue.state.generation]
    )
    if ours != theirs:
        raise UsageError(
            f"{catalogue.blobs.uri} describes its images in another way than the index"
        )
    ordinals = catalogue.live_ordinals()
    for start in range(0, len(ordinals), _CHUNK):
        chunk = ordinals[start : start + _CHUNK]
        described = stored_descriptors(catalogue, chunk, snapshot.profile.spaces).values()
        for record, found, cells in zip(
            catalogue.records(chunk), described, catalogue.cells(chunk, [THUMBNAIL]), strict=True
        ):
            yield ExternalImage(
                record, found, cells[THUMBNAIL] or b"", snapshot.catalogue.find(record.id)
            )

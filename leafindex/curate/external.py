"""Describe a source's images to ask about them, without adding them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors
from leafindex.describe.extractor import unpack
from leafindex.errors import BadInputError
from leafindex.ingest.extracting import describe_image, listed_record, read_image
from leafindex.ingest.generation import Extractors
from leafindex.match.stored import stored_descriptors
from leafindex.records import Record
from leafindex.sources.part import Item
from leafindex.support.parallel import Rejected, map_inputs


@dataclass(frozen=True)
class ExternalImage:
    record: Record
    descriptors: Descriptors
    thumbnail: bytes
    twin: int | None
    """Its ordinal, if the index holds these very bytes. It must not vouch for itself."""


def external_images(
    extractors: Extractors,
    snapshot: Snapshot,
    items: Iterable[Item | BadInputError],
    rejected: Rejected,
) -> Iterator[ExternalImage]:
    catalogue, spaces = snapshot.catalogue, snapshot.profile.spaces

    def external(item: Item) -> ExternalImage:
        if isinstance(listed := listed_record(item), BadInputError):
            raise listed
        record, pixels = read_image(listed, item.read())
        record = record.model_copy(
            update={"id": catalogue.recognise(record.id, record.pixels) or record.id}
        )
        if record.id in catalogue.state.removed:
            raise BadInputError(record.source, "this image was removed from the index")
        if (twin := catalogue.find(record.id)) is not None:
            stored = stored_descriptors(catalogue, [twin], spaces)[twin]
            return ExternalImage(record, stored, catalogue.thumbnail(twin), twin)
        extractor = extractors.of(catalogue.state.generation, serial=True)
        image = describe_image(extractor, record, pixels)
        found = image.descriptors
        descriptors = {one.key: unpack(one, found[one.key]) for one in spaces if one.key in found}
        return ExternalImage(record, descriptors, image.thumbnail, None)

    return map_inputs(external, items, extractors.runtime.threads, rejected)

"""Add one image, which may exist nowhere else."""

from collections.abc import Callable

from leafindex.describe.extractor import Extractor
from leafindex.errors import RemovedError
from leafindex.ingest.describing import describe_image, write_images
from leafindex.records import Record
from leafindex.store.edits import StaleSegmentError, add_images, original_key
from leafindex.store.state import Generation
from leafindex.store.store import Store


def add_one(
    store: Store, extractor_of: Callable[[Generation], Extractor], record: Record, data: bytes
) -> tuple[Record, bool]:
    """The record as stored, and whether the image was new."""
    while True:
        catalogue = store.refresh()
        generation, written = catalogue.state.generation, []
        if record.id in catalogue.state.removed:
            raise RemovedError(
                f"{record.source}: this image was removed; `leafindex restore {record.id}` lets it back in"
            )
        if catalogue.find(record.id) is None:
            extractor = extractor_of(generation)
            image = describe_image(extractor, record, data)
            written = [write_images(store.blobs, extractor, generation.name, [image])]
        store.blobs.create(original_key(record.id), data)
        try:
            ((outcome, stored),) = add_images(store, written, [] if written else [record])
        except StaleSegmentError:
            continue
        if outcome != "removed":
            return stored, outcome == "added"

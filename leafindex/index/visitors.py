"""Describe a source's images to ask about them, without adding them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from leafindex.coordinator.follower import Snapshot
from leafindex.describe.channel import Descriptors
from leafindex.describe.extractor import unpack
from leafindex.errors import BadInputError
from leafindex.index.engine import Engine
from leafindex.match.batch import stored_descriptors
from leafindex.records import Record
from leafindex.sources.part import Item
from leafindex.store.segments import THUMBNAIL, DescribedImage

Rejected = Callable[[BadInputError], None]


@dataclass(frozen=True)
class Visitor:
    record: Record
    descriptors: Descriptors
    thumbnail: bytes
    twin: int | None
    """Its ordinal, if the index holds these very bytes. It must not vouch for itself."""


def visitors(
    engine: Engine, snapshot: Snapshot, items: Iterable[Item | BadInputError], rejected: Rejected
) -> Iterator[Visitor]:
    catalogue, spaces = snapshot.catalogue, snapshot.profile.spaces
    for result in engine.describer(catalogue).results(items):
        if isinstance(result, BadInputError):
            rejected(result)
        elif isinstance(result, DescribedImage):
            found = result.descriptors
            descriptors = {
                one.key: unpack(one, found[one.key]) for one in spaces if one.key in found
            }
            yield Visitor(result.record, descriptors, result.thumbnail, None)
        elif (twin := catalogue.find(result.id)) is None:
            rejected(BadInputError(result.source, "this image was removed from the index"))
        else:
            thumbnail = catalogue.cells([twin], [THUMBNAIL])[0][THUMBNAIL] or b""
            yield Visitor(
                result, stored_descriptors(catalogue, [twin], spaces)[twin], thumbnail, twin
            )


def fail(error: BadInputError) -> None:
    raise error

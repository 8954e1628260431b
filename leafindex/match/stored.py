"""Many images' descriptors, space by space, and how they lie in a segment."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafindex.blobs.protocol import Blobs
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.extractor import unpack
from leafindex.describe.local.rmmh import FEATURE, Features
from leafindex.store.catalogue import Catalogue, Ordinals
from leafindex.store.segments import descriptor_column, read_columns, read_part
from leafindex.store.state import Segment


@dataclass(frozen=True)
class SpaceDescriptors:
    """One space's descriptors, for the images that have it."""

    ordinals: NDArray[np.int64]
    """Ascending."""
    descriptors: Sequence[NDArray[Any]]


DescriptorsBySpace = Mapping[str, SpaceDescriptors]


def by_space(images: Mapping[int, Descriptors], spaces: Iterable[Space]) -> DescriptorsBySpace:
    batch = {}
    for space in spaces:
        ordinals = sorted(ordinal for ordinal, image in images.items() if space.key in image)
        rows = [images[ordinal][space.key] for ordinal in ordinals]
        batch[space.key] = SpaceDescriptors(np.array(ordinals, np.int64), rows)
    return batch


def read_descriptors(
    blobs: Blobs,
    segment: Segment,
    spaces: Sequence[Space],
    wanted: Callable[[int], bool] = lambda _: True,
) -> DescriptorsBySpace:
    # Vectors are most of a large segment, so reading them is the time to check the whole file.
    whole = segment.rows > 1 and any(space.metric != "matches" for space in spaces)
    read = read_columns if whole else read_part
    table = read(blobs, segment.key, [descriptor_column(space.key) for space in spaces])
    rows = zip(segment.ordinals().tolist(), table.to_pylist(), strict=True)
    images = {at: _unpacked(cells, spaces) for at, cells in rows if at >= 0 and wanted(at)}
    return by_space(images, spaces)


def stored_descriptors(
    catalogue: Catalogue, ordinals: Ordinals, spaces: Sequence[Space]
) -> dict[int, Descriptors]:
    if not spaces:
        return {int(at): {} for at in ordinals}
    rows = catalogue.cells(ordinals, [descriptor_column(space.key) for space in spaces])
    return {int(at): _unpacked(cells, spaces) for at, cells in zip(ordinals, rows, strict=True)}


def _unpacked(cells: Mapping[str, bytes | None], spaces: Sequence[Space]) -> Descriptors:
    found = ((space, cells[descriptor_column(space.key)]) for space in spaces)
    return {space.key: unpack(space, data) for space, data in found if data is not None}


def joined_features(rows: SpaceDescriptors) -> Features:
    return np.frombuffer(b"".join(image.tobytes() for image in rows.descriptors), FEATURE)

"""Grow a large index out of a real one's descriptors, by perturbing them."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import leafindex
from leafindex.blobs import open_blobs
from leafindex.coordinator.snapshot import Snapshot, stored_profile
from leafindex.describe.channel import Descriptors
from leafindex.describe.networks.cores import available_cores
from leafindex.describe.profile import Profile
from leafindex.fit.refit import refit
from leafindex.ingest.generation import new_generation
from leafindex.ingest.merging import Merger
from leafindex.records import Details, Record
from leafindex.store.claims import first_seen
from leafindex.store.edits import WrittenSegment
from leafindex.store.log import Log
from leafindex.store.segments import DescribedImage, images_table, write_segment
from leafindex.store.state import Commit
from leafindex.store.store import Store

_SEGMENT = 4096
_COPIES_PER_LABEL = 20


def add_segment(store: Store, written: WrittenSegment) -> None:
    """As an ingest commits it."""
    Merger(store, overwrite=False).commit([written], [])


class Breeder:
    """An image is a blend of two real ones of a label, with noise, and an eighth of its code bits flipped."""

    def __init__(self, real: Path, profile: Profile, codes: int = 500) -> None:
        index = leafindex.open(real)
        catalogue = index._snapshots.catalogue()
        ordinals = catalogue.live_ordinals()
        self.profile, self._codes = profile, codes
        self.parents = [found for _, found in index.cross_validation().descriptors(ordinals)]
        self.labels = catalogue.codes("label", ordinals)
        self._random = np.random.default_rng(0)
        self._noise = self._random.normal(1, 0.1, 1 << 20).astype(np.float32)
        self._flips = np.bitwise_and.reduce(
            self._random.integers(0, 2**64, (3, 1 << 20, 4), np.uint64)
        )

    def trimmed(self, descriptors: Descriptors) -> Descriptors:
        """For the profile, whose vectors may be the leading part of the real ones."""
        spaces = (space for space in self.profile.spaces if space.key in descriptors)
        return {
            one.key: descriptors[one.key][: None if one.metric == "matches" else one.dimension]
            for one in spaces
        }

    def child(self, number: int) -> Descriptors:
        parent, random = number % len(self.parents), self._random
        mother, father = (
            self.trimmed(self.parents[parent]),
            self.trimmed(
                self.parents[random.choice(np.flatnonzero(self.labels == self.labels[parent]))]
            ),
        )
        share, at, child = np.float32(random.uniform(0, 0.5)), random.integers(1 << 19), {}
        for key, own in mother.items():
            if own.dtype.names:
                child[key] = features = own[:: -(-len(own) // self._codes)].copy()
                features["code"] ^= self._flips[at : at + len(features)]
            else:
                blend = own * (1 - share) + father.get(key, own) * share
                child[key] = (blend * self._noise[at : at + len(own)]).astype("<f2")
        return child

    def segment(self, store: Store, numbers: Sequence[int]) -> WrittenSegment:
        return self.write(store, [self.image(number) for number in numbers])

    def image(self, number: int) -> DescribedImage:
        family, parent = divmod(number, len(self.parents))
        details = Details(
            label=f"{self.labels[parent]}-{family // _COPIES_PER_LABEL}", plant=str(number // 8)
        )
        record = Record.new(f"{number:032x}", details, f"s3://bucket/photos/{number}.jpg", "stamp")
        return DescribedImage(
            first_seen(record).model_copy(update={"pixels": record.id}),
            b"",
            {key: one.tobytes() for key, one in self.child(number).items()},
        )

    def write(self, store: Store, images: Sequence[DescribedImage]) -> WrittenSegment:
        return written(store, self.profile, images)

    def grow(self, folder: Path, size: int) -> Store:
        store = new_store(folder, self.profile)
        for first in range(store.catalogue.count, size, _SEGMENT):
            add_segment(store, self.segment(store, range(first, min(size, first + _SEGMENT))))
        # Or the first compaction would look for copies of them all.
        store.commit(lambda now: Commit(sighted=size) if now.state.sighted < size else None)
        return store


@contextmanager
def rewritten(
    index: leafindex.Index,
    ordinals: np.ndarray,
    change: Callable[[Record], Record] = lambda one: one,
) -> Iterator[Snapshot]:
    """A new, fitted index of these images in this order, from their stored descriptors."""
    catalogue = index._snapshots.catalogue()
    profile = stored_profile(catalogue)
    with tempfile.TemporaryDirectory() as folder:
        store = new_store(Path(folder), profile)
        for part in np.array_split(ordinals, len(ordinals) // _SEGMENT + 1):
            rows = zip(
                catalogue.records(part), index.cross_validation().descriptors(part), strict=True
            )
            images = [
                DescribedImage(change(record), b"", {k: one.tobytes() for k, one in found.items()})
                for record, (_, found) in rows
            ]
            add_segment(store, written(store, profile, images))
        refit(store, available_cores())
        with leafindex.open(folder) as new:
            yield new._snapshots.snapshot()


def new_store(folder: Path, profile: Profile) -> Store:
    blobs = open_blobs(str(folder))
    Log(blobs).start(Commit(generation=new_generation(blobs, profile)))
    return Store(blobs)


def written(store: Store, profile: Profile, images: Sequence[DescribedImage]) -> WrittenSegment:
    key = write_segment(store.blobs, images_table(images, [space.key for space in profile.spaces]))
    # An index of format 1 has no digests of pixels, and an ingest tells images apart by them.
    records = [
        one.record.model_copy(update={"pixels": one.record.pixels or one.record.id})
        for one in images
    ]
    return WrittenSegment(key, records, store.catalogue.state.generation.name)

"""The capped, seeded sample of a collection that a fit is made on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Descriptors
from leafindex.describe.profile import Profile
from leafindex.match.stored import DescriptorsBySpace, by_space
from leafindex.store.catalogue import Catalogue

MOST_IMAGES = 3000
_MOST_LABELS = 300


@dataclass(frozen=True)
class Sample:
    """Its images are numbered by their position in it."""

    ordinals: NDArray[np.int64]
    descriptors: list[Descriptors]
    labels: NDArray[np.int32]
    """The catalogue's codes; 0 for none. Likewise `plants` and `kinds`."""
    plants: NDArray[np.int32]
    kinds: NDArray[np.int32]
    taxa: dict[str, NDArray[np.int32]]
    """By rank, then by label."""

    @classmethod
    def draw(
        cls,
        catalogue: Catalogue,
        allowed: NDArray[np.bool_],
        read: Callable[[NDArray[np.int64]], dict[int, Descriptors]],
    ) -> Self:
        ordinals = _balanced_choice(np.flatnonzero(allowed), catalogue.codes("label"))
        descriptors = list(read(ordinals).values())
        labels, kinds = (catalogue.codes(name, ordinals) for name in ("label", "kind"))
        plants = catalogue.groups(ordinals)
        taxa = {rank: catalogue.taxa(rank, ordinals) for rank in ("genus", "family")}
        return cls(ordinals, descriptors, labels, plants, kinds, taxa)

    def batch(self, profile: Profile) -> DescriptorsBySpace:
        return by_space(dict(enumerate(self.descriptors)), profile.spaces)


def _balanced_choice(ordinals: NDArray[np.int64], labels: NDArray[np.int32]) -> NDArray[np.int64]:
    """Labels take turns, and there are few enough of them that each brings several images."""
    if len(ordinals) <= MOST_IMAGES:
        return ordinals
    random = np.random.default_rng(0)
    shuffled = random.permutation(ordinals)
    shuffled = shuffled[labels[shuffled].argsort(kind="stable")]
    _, firsts, sizes = np.unique(labels[shuffled], return_index=True, return_counts=True)
    turn = np.arange(len(shuffled)) - np.repeat(firsts, sizes)
    chosen = np.zeros(len(sizes), bool)
    chosen[np.argsort(random.random(len(sizes)) + (sizes < 2))[:_MOST_LABELS]] = True
    late = ~np.repeat(chosen, sizes) | (labels[shuffled] == 0)
    return np.asarray(np.sort(shuffled[np.lexsort((turn, late))[:MOST_IMAGES]]))


def groups_of(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    """Group numbers from a field's codes; an image with no value is a group of its own."""
    return np.where(codes > 0, codes, codes.max(initial=0) + 1 + np.arange(len(codes)))


def deal_folds(
    groups: NDArray[np.int64], labels: NDArray[np.int32], folds: int
) -> NDArray[np.int64]:
    """Each image's fold. A group stays together, and a label's groups are spread over the folds."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(0).random(len(firsts)), labels[firsts]))
    return np.asarray(order.argsort()[group] % folds)

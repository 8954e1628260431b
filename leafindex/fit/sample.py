"""The part of a collection that a fit holds in memory, and the way to the rest.

Images are put in the order of their ids, and labels and plants numbered as they then appear. So
nothing here depends on the order in which the collection arrived.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.profile import Profile
from leafindex.match.stored import DescriptorsBySpace, by_space
from leafindex.store.catalogue import Catalogue

MOST_IMAGES = 3000
_MOST_LABELS = 300
_CHUNK = 1024

Chunks = Iterator[tuple[NDArray[np.int64], NDArray[np.int32], list[Descriptors]]]
"""Ordinals, labels and descriptors, a few images at a time."""


@dataclass(frozen=True)
class Sample:
    """Its images are numbered by their position in it."""

    ordinals: NDArray[np.int64]
    descriptors: list[Descriptors]
    labels: NDArray[np.int32]
    """0 for none. Likewise `plants` and `kinds`."""
    plants: NDArray[np.int32]
    kinds: NDArray[np.int32]
    taxa: dict[str, NDArray[np.int32]]
    """By rank, then by label."""
    rest: Callable[[Sequence[Space]], Chunks] = lambda _: iter(())
    """Reads the labelled images that the sample had no room for."""
    names: Mapping[int, str] = field(default_factory=dict)
    """Of all the collection's labels, by number."""

    @classmethod
    def draw(
        cls,
        catalogue: Catalogue,
        allowed: NDArray[np.bool_],
        profile: Profile,
        read: Callable[[NDArray[np.int64], Sequence[Space]], dict[int, Descriptors]],
    ) -> Self:
        """An image whose label does not count has no part in it."""
        codes = catalogue.codes("label")
        ordered = in_id_order(catalogue, allowed & (catalogue.voters() | (codes == 0)))
        labels = np.zeros_like(codes)
        labels[ordered] = renumbered(codes[ordered])
        chosen = ordered[_balanced_choice(labels[ordered])]
        others = np.setdiff1d(np.flatnonzero(labels), chosen)

        def rest(spaces: Sequence[Space]) -> Chunks:
            for start in range(0, len(others), _CHUNK):
                chunk = others[start : start + _CHUNK]
                yield chunk, labels[chunk], list(read(chunk, spaces).values())

        taxa = {}
        for rank in ("genus", "family"):
            taxa[rank] = np.zeros(labels.max(initial=0) + 1, np.int32)
            taxa[rank][labels[chosen]] = renumbered(catalogue.taxa(rank, chosen)[codes[chosen]])
        (numbers, firsts), values = np.unique(labels, return_index=True), catalogue.values("label")
        found = read(np.sort(chosen), profile.spaces)
        return cls(
            chosen,
            [found[ordinal] for ordinal in chosen.tolist()],
            labels[chosen],
            renumbered(catalogue.groups(chosen)),
            renumbered(catalogue.codes("kind", chosen)),
            taxa,
            rest,
            {
                n: str(values[code])
                for n, code in zip(numbers.tolist(), codes[firsts], strict=True)
                if n
            },
        )

    @property
    def label_count(self) -> int:
        """Of the whole collection."""
        return len(self.names) or int(np.count_nonzero(np.unique(self.labels)))

    @property
    def answerable(self) -> NDArray[np.bool_]:
        """By image: another plant has its label."""
        pairs = np.unique(np.stack([self.labels, groups_of(self.plants)]), axis=1)
        return np.asarray((self.labels > 0) & (np.bincount(pairs[0])[self.labels] > 1))

    def batch(self, profile: Profile) -> DescriptorsBySpace:
        return by_space(dict(enumerate(self.descriptors)), profile.spaces)


def in_id_order(catalogue: Catalogue, mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The ordinals in a mask. Ids are digests, so this is also a shuffle."""
    ordinals = np.flatnonzero(mask)
    chunks = np.array_split(ordinals, len(ordinals) // (64 * _CHUNK) + 1)
    ids = [np.array(catalogue.table(chunk)["id"].to_pylist(), np.bytes_) for chunk in chunks]
    return ordinals[np.concatenate(ids).argsort()]


def renumbered(codes: NDArray[Any]) -> NDArray[np.int32]:
    """From 1, in order of first appearance; 0 stays 0."""
    _, firsts, position = np.unique(np.append(0, codes), return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[position[1:]].astype(np.int32)


def _balanced_choice(labels: NDArray[np.int32]) -> NDArray[np.int64]:
    """Positions. Labels take turns, and there are few enough that each brings several images."""
    order = labels.argsort(kind="stable")
    _, firsts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    turn = np.arange(len(order)) - np.repeat(firsts, sizes)
    chosen = np.zeros(len(sizes), bool)
    draws = np.random.default_rng(0).random(len(sizes))
    chosen[np.argsort(draws + (sizes < 2))[:_MOST_LABELS]] = True
    late = ~np.repeat(chosen, sizes) | (labels[order] == 0)
    return np.asarray(np.sort(order[np.lexsort((turn, late))[:MOST_IMAGES]]))


def groups_of(codes: NDArray[np.int32]) -> NDArray[np.int64]:
    """Group numbers from a field's codes; an image with no value is a group of its own."""
    return np.where(codes > 0, codes, codes.max(initial=0) + 1 + np.arange(len(codes)))


def deal_folds(
    groups: NDArray[np.int64], labels: NDArray[np.int32], folds: int
) -> NDArray[np.int64]:
    """Each image's fold. A group stays together, and a label's groups are spread over the folds.

    Only the order of the images decides, not how groups and labels are numbered.
    """
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((firsts, renumbered(labels)[firsts]))
    return np.asarray(order.argsort()[group] % folds)

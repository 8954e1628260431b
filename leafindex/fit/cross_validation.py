"""The index as it would be had some of its images taught it nothing: for honest self-tests."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.snapshot import Snapshot
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.profile import Profile
from leafindex.fit.refit import make_fit
from leafindex.fit.sample import Sample, deal_folds, in_id_order
from leafindex.match.cache.runs import Run
from leafindex.match.loaders import ShardLoader
from leafindex.match.stored import by_space, stored_descriptors
from leafindex.match.vectors.shard import Shard, ShardsInProcess, merge_vector_runs, vector_run
from leafindex.store.catalogue import Ordinals

_FOLDS = 5
_CHUNK, _CHUNKS_PER_RUN = 2048, 32


@dataclass(frozen=True)
class CrossValidation:
    snapshot: Snapshot
    cache: Path
    threads: int
    profile: Profile
    """The index's own, or that with channels for `extra`."""
    extra: Mapping[int, Descriptors] = field(default_factory=dict)
    """By ordinal, descriptors that the store does not hold."""

    def descriptors(
        self, ordinals: Ordinals, spaces: Sequence[Space] | None = None
    ) -> Iterator[tuple[int, Descriptors]]:
        held = [
            space for space in self.snapshot.profile.spaces if spaces is None or space in spaces
        ]
        for start in range(0, len(ordinals), _CHUNK):
            chunk = stored_descriptors(
                self.snapshot.catalogue, ordinals[start : start + _CHUNK], held
            )
            yield from ((at, found | self.extra.get(at, {})) for at, found in chunk.items())

    def taught_by(self, training: NDArray[np.bool_], *, new_fusion: bool = True) -> Snapshot:
        """Every image stays in the gallery; only `training` shape the fit."""
        catalogue = self.snapshot.catalogue
        sample = self._sample(training)
        fit = make_fit(sample, self.profile, catalogue.count, self.threads, fusion=new_fusion)
        if not new_fusion:
            fit = replace(fit, models=self.snapshot.fit.models)
        return self._under(fit)

    def untaught(self) -> Snapshot:
        """As it would be if no image had a label."""
        catalogue = self.snapshot.catalogue
        sample = self._sample(catalogue.alive)
        blind = replace(sample, labels=np.zeros_like(sample.labels))
        return self._under(make_fit(blind, self.profile, catalogue.count, self.threads))

    def _sample(self, training: NDArray[np.bool_]) -> Sample:
        def read(ordinals: Ordinals, spaces: Sequence[Space]) -> dict[int, Descriptors]:
            return dict(self.descriptors(ordinals, spaces))

        return Sample.draw(self.snapshot.catalogue, training, self.profile, read)

    def _under(self, fit: Fit) -> Snapshot:
        catalogue, spaces = self.snapshot.catalogue, self.profile.vector_spaces
        ordinals = catalogue.live_ordinals()
        chunks = np.split(ordinals, np.arange(_CHUNK, len(ordinals), _CHUNK))

        def run_of(chunk: NDArray[np.int64]) -> Run:
            batch = by_space(dict(self.descriptors(chunk, spaces)), spaces)
            return vector_run(batch, spaces, fit.metric)

        with ThreadPoolExecutor(self.threads) as pool:
            vectors = [
                merge_vector_runs(list(pool.map(run_of, chunks[at : at + _CHUNKS_PER_RUN])))
                for at in range(0, len(chunks), _CHUNKS_PER_RUN)
            ]
        codes = ShardLoader(catalogue.blobs, self.cache).codes(catalogue.state, self.profile)
        shards = ShardsInProcess([Shard(vectors, codes)])
        return Snapshot(
            catalogue,
            replace(
                self.snapshot.retriever, profile=self.profile, metric=fit.metric, shards=shards
            ),
            fit,
            self.snapshot.signatures,
        )

    def folds(
        self, askers: NDArray[np.bool_], groups: NDArray[np.int64], *, new_fusion: bool
    ) -> Iterator[tuple[Snapshot, NDArray[np.int64]]]:
        """The askers' ordinals, part by part, each with a snapshot that their groups taught nothing."""
        catalogue = self.snapshot.catalogue
        if not self.profile.learn and not self.extra:
            yield self.snapshot, np.flatnonzero(askers)
            return
        fold_of = np.full(len(askers), -1)
        related = in_id_order(catalogue, catalogue.alive & np.isin(groups, groups[askers]))
        fold_of[related] = deal_folds(groups[related], catalogue.codes("label")[related], _FOLDS)
        for fold in np.unique(fold_of[askers]):
            snapshot = self.taught_by(catalogue.alive & (fold_of != fold), new_fusion=new_fusion)
            yield snapshot, np.flatnonzero(askers & (fold_of == fold))


class Groups:
    def __init__(self, numbers: NDArray[np.int64]) -> None:
        """`numbers` is each ordinal's group."""
        self.numbers, self._order = numbers, numbers.argsort()
        self._sorted = numbers[self._order]

    def kin(self, ordinals: Ordinals) -> NDArray[np.int64]:
        """Every image that shares a group with one of these."""
        groups = np.unique(self.numbers[ordinals])
        spans = zip(*self._sorted.searchsorted([groups, groups + 1]), strict=True)
        return np.concatenate([self._order[first:last] for first, last in spans])


class Remainder:
    """A gallery less whatever is left out at the moment. Not for two threads at once."""

    def __init__(self, gallery: NDArray[np.bool_], labels: NDArray[np.int32]) -> None:
        self.allowed, self._labels = gallery.copy(), labels
        self._sizes = np.bincount(labels[gallery], minlength=labels.max(initial=0) + 1)

    def images_of(self, label: int) -> int:
        return int(self._sizes[label]) if label < len(self._sizes) else 0

    @contextmanager
    def without(self, ordinals: Ordinals) -> Iterator[None]:
        gone = np.unique(np.asarray(ordinals, np.int64))
        gone = gone[self.allowed[gone]]
        self.allowed[gone] = False
        np.subtract.at(self._sizes, self._labels[gone], 1)
        try:
            yield
        finally:
            self.allowed[gone] = True
            np.add.at(self._sizes, self._labels[gone], 1)

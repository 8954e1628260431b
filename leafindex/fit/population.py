"""The index as it would be had some of its images taught it nothing: for honest self-tests."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.gallery import Gallery
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.profile import Profile
from leafindex.fit.refit import make_fit
from leafindex.fit.sample import Sample, deal_folds
from leafindex.match.batch import batch_of, stored_descriptors
from leafindex.match.loaders import ShardLoader
from leafindex.match.runs import Run
from leafindex.match.shard import Shard, ShardsInProcess, merge_vector_runs, vector_run
from leafindex.store.catalogue import Ordinals

_FOLDS = 5
_CHUNK, _CHUNKS_PER_RUN = 2048, 32


@dataclass(frozen=True)
class Population:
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

    def taught_by(self, teachers: NDArray[np.bool_], *, new_judges: bool = True) -> Snapshot:
        """Every image stays in the gallery; only `teachers` shape the fit."""
        catalogue = self.snapshot.catalogue
        sample = Sample.draw(catalogue, teachers, lambda chosen: dict(self.descriptors(chosen)))
        fit = make_fit(sample, self.profile, catalogue.count, self.threads, judges=new_judges)
        if not new_judges:
            fit = Fit(fit.metric, self.snapshot.fit.judges)
        return self._under(fit)

    def untaught(self) -> Snapshot:
        """As it would be if no image had a label."""
        catalogue = self.snapshot.catalogue
        sample = Sample.draw(
            catalogue, catalogue.alive, lambda chosen: dict(self.descriptors(chosen))
        )
        blind = replace(sample, labels=np.zeros_like(sample.labels))
        return self._under(make_fit(blind, self.profile, catalogue.count, self.threads))

    def _under(self, fit: Fit) -> Snapshot:
        catalogue, spaces = self.snapshot.catalogue, self.profile.vector_spaces
        ordinals = catalogue.live_ordinals()
        chunks = np.split(ordinals, np.arange(_CHUNK, len(ordinals), _CHUNK))

        def run_of(chunk: NDArray[np.int64]) -> Run:
            batch = batch_of(dict(self.descriptors(chunk, spaces)), spaces)
            return vector_run(batch, spaces, fit.metric)

        with ThreadPoolExecutor(self.threads) as pool:
            vectors = [
                merge_vector_runs(list(pool.map(run_of, chunks[at : at + _CHUNKS_PER_RUN])))
                for at in range(0, len(chunks), _CHUNKS_PER_RUN)
            ]
        codes = ShardLoader(catalogue.blobs, self.cache).codes(catalogue.state, self.profile)
        shards = ShardsInProcess([Shard(vectors, codes)])
        return Snapshot(
            catalogue, Gallery(self.profile, fit.metric, shards, self.snapshot.gallery.local), fit
        )

    def folds(
        self, askers: NDArray[np.bool_], groups: NDArray[np.int64], *, new_judges: bool
    ) -> Iterator[tuple[Snapshot, NDArray[np.int64]]]:
        """The askers' ordinals, part by part, each with a snapshot that their groups taught nothing."""
        catalogue = self.snapshot.catalogue
        if not self.profile.learn and not self.extra:
            yield self.snapshot, np.flatnonzero(askers)
            return
        fold_of = np.full(len(askers), -1)
        related = catalogue.alive & np.isin(groups, groups[askers])
        fold_of[related] = deal_folds(groups[related], catalogue.codes("label")[related], _FOLDS)
        for fold in np.unique(fold_of[askers]):
            snapshot = self.taught_by(catalogue.alive & (fold_of != fold), new_judges=new_judges)
            yield snapshot, np.flatnonzero(askers & (fold_of == fold))

"""Make a fit, and know when a new one is due."""

import numpy as np
from threadpoolctl import threadpool_limits

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.gallery import EXACT_UP_TO
from leafindex.describe.profile import Profile, parse_profile
from leafindex.fit.discriminant import LEAST_IMAGES, Teacher
from leafindex.fit.sample import MOST_IMAGES, Sample
from leafindex.match.batch import stored_descriptors
from leafindex.store.catalogue import Catalogue
from leafindex.store.compaction import sweep
from leafindex.store.sealed import write_sealed
from leafindex.store.state import Commit
from leafindex.store.store import Store

_GROWTH, _INGEST_GROWTH = 0.1, 0.02


def is_due(catalogue: Catalogue, *, after_ingest: bool = False) -> bool:
    state = catalogue.state
    if state.fit is None or catalogue.count < LEAST_IMAGES:
        return catalogue.count >= LEAST_IMAGES
    if after_ingest and catalogue.count <= MOST_IMAGES:
        return state.changes_since_fit > 0
    # Every shard reloads for a new fit, which a few more images among very many are not worth.
    return state.changes_since_fit > max(
        4, (_INGEST_GROWTH if after_ingest else _GROWTH) * catalogue.count
    )


def make_fit(
    sample: Sample, profile: Profile, images: int, threads: int, *, judges: bool = True
) -> Fit:
    """For a collection of this many images, from the sample and nothing else."""
    # Only fitting needs SciPy's optimisers, and importing them takes as long as several queries.
    from leafindex.fit.held_out import held_out_trials
    from leafindex.fit.judges import Bench

    # On a busy machine BLAS threads wait on one another and run ten times slower; folds run side by side instead.
    with threadpool_limits(1):
        teacher = Teacher(sample, profile.vector_spaces)
        metric = teacher.metric(np.ones(len(sample.labels), bool), learn=profile.learn)
        if images > EXACT_UP_TO / 2:  # in time for the growth before the next fit
            metric = teacher.with_sketches(metric, images)
        trials = (
            held_out_trials(sample, profile, teacher, threads) if profile.learn and judges else []
        )
        return Fit(metric, Bench(sample, profile, trials).judges())


def write_fit(catalogue: Catalogue, threads: int) -> str:
    """Fit the whole catalogue; returns the key for a commit to name."""
    profile = parse_profile(catalogue.state.generation.profile, catalogue.blobs.uri)
    sample = Sample.draw(
        catalogue,
        catalogue.alive,
        lambda chosen: stored_descriptors(catalogue, chosen, profile.spaces),
    )
    fit = make_fit(sample, profile, catalogue.count, threads)
    return write_sealed(catalogue.blobs, "fits", ".safetensors", fit.to_bytes())


def refit(store: Store, threads: int) -> None:
    before = store.refresh()
    key = write_fit(before, threads)
    store.commit(
        lambda now: Commit(fit=key) if now.state.generation == before.state.generation else None
    )
    sweep(store)  # or old fits would pile up in an index that is never compacted

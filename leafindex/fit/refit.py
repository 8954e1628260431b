"""Make a fit, and know when a new one is due."""

import numpy as np

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.gallery import EXACT_UP_TO
from leafindex.describe.profile import Profile, parse_profile
from leafindex.fit.discriminant import LEAST_IMAGES, Teacher
from leafindex.fit.sample import Sample
from leafindex.match.batch import stored_descriptors
from leafindex.store.catalogue import Catalogue
from leafindex.store.compaction import sweep
from leafindex.store.sealed import write_sealed
from leafindex.store.state import Commit
from leafindex.store.store import Store

_GROWTH = 0.1


def is_due(catalogue: Catalogue, *, after_ingest: bool = False) -> bool:
    state = catalogue.state
    if state.fit is None:
        return catalogue.count >= LEAST_IMAGES
    return state.changes_since_fit > (0 if after_ingest else max(4, _GROWTH * catalogue.count))


def make_fit(
    sample: Sample, profile: Profile, images: int, threads: int, *, judges: bool = True
) -> Fit:
    """For a collection of this many images, from the sample and nothing else."""
    # Only fitting needs SciPy's optimisers, and importing them takes as long as several queries.
    from leafindex.fit.held_out import held_out_trials
    from leafindex.fit.judges import Bench

    teacher = Teacher(sample, profile.vector_spaces)
    metric = teacher.metric(np.ones(len(sample.labels), bool), learn=profile.learn)
    if images > EXACT_UP_TO / 2:  # in time for the growth before the next fit
        metric = teacher.with_sketches(metric)
    trials = held_out_trials(sample, profile, teacher, threads) if profile.learn and judges else []
    return Fit(metric, Bench(sample, profile, trials).judges())


def refit(store: Store, threads: int) -> None:
    catalogue = store.refresh()
    generation = catalogue.state.generation
    profile = parse_profile(generation.profile, store.blobs.uri)
    sample = Sample.draw(
        catalogue,
        catalogue.alive,
        lambda chosen: stored_descriptors(catalogue, chosen, profile.spaces),
    )
    fit = make_fit(sample, profile, catalogue.count, threads)
    key = write_sealed(store.blobs, "fits", ".safetensors", fit.to_bytes())
    store.commit(lambda now: Commit(fit=key) if now.state.generation == generation else None)
    sweep(store)  # or old fits would pile up in an index that is never compacted

"""Make a fit, and know when a new one is due."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from threadpoolctl import threadpool_limits

from leafindex.coordinator.fitted import Fit
from leafindex.coordinator.retriever import EXACT_UP_TO
from leafindex.coordinator.snapshot import stored_profile
from leafindex.describe.profile import Profile
from leafindex.fit.discriminant import LEAST_IMAGES, MetricTrainer
from leafindex.fit.sample import MOST_IMAGES, Sample
from leafindex.match.stored import stored_descriptors
from leafindex.store.catalogue import Catalogue
from leafindex.store.compaction import sweep
from leafindex.store.sealed import write_sealed
from leafindex.store.state import Commit
from leafindex.store.store import Store
from leafindex.support.background import RetryingTask, lower_thread_priority, start_thread
from leafindex.support.memory import release_freed_memory

_GROWTH, _INGEST_GROWTH = 0.1, 0.02

_log = logging.getLogger(__name__)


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
    sample: Sample, profile: Profile, images: int, threads: int, *, fusion: bool = True
) -> Fit:
    """For a collection of this many images."""
    # Only fitting needs SciPy's optimisers, and importing them takes as long as several queries.
    from leafindex.fit.fusion import FusionTrainer
    from leafindex.fit.trials import held_out_trials

    # On a busy machine BLAS threads wait on one another and run ten times slower; folds run side by side instead.
    with threadpool_limits(1):
        trainer = MetricTrainer(sample, profile.vector_spaces, learn=profile.learn)
        metric, doubted = trainer.metric()
        if images > EXACT_UP_TO / 2:  # in time for the growth before the next fit
            metric = trainer.with_sketches(metric, images)
        trials = (
            held_out_trials(sample, profile, trainer, threads) if profile.learn and fusion else []
        )
        return Fit(metric, FusionTrainer(sample, profile, trials).models(), doubted)


def write_fit(catalogue: Catalogue, threads: int) -> str:
    """Fit the whole catalogue; returns the key for a commit to name."""
    profile = stored_profile(catalogue)
    sample = Sample.draw(
        catalogue, catalogue.alive, profile, partial(stored_descriptors, catalogue)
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


class Refitter:
    """Keeps the fit up with this process's writes. `fitted` is called after each new one."""

    def __init__(self, store: Store, threads: int, fitted: Callable[[], None]) -> None:
        self._store, self._threads, self._fitted = store, threads, fitted
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def now(self) -> None:
        self.wait()
        refit(self._store, self._threads)

    def after_ingest(self) -> None:
        self.wait()
        if is_due(self._store.catalogue, after_ingest=True):
            _log.info("Learning from the collection.")
            self.now()

    def start_if_due(self) -> None:
        with self._lock:
            if is_due(self._store.catalogue) and not (self._thread and self._thread.is_alive()):
                self._thread = start_thread("fit", self._in_background)

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _in_background(self) -> None:
        def attempt() -> None:
            refit(self._store, threads=1)
            self._fitted()

        lower_thread_priority()
        # Nobody waits on this thread, and the next write tries again.
        RetryingTask(attempt, "The old fit stays, because a new one could not be made")()
        release_freed_memory()

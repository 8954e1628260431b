"""Describe parts on a pool of Ray actors, each pinned to a GPU, a share of one, or a core."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from leafindex.distributed.extractor_actor import ExtractorActor
from leafindex.distributed.pool_shape import PoolShape
from leafindex.errors import BadInputError, UnavailableError
from leafindex.ingest.describing import Harvest
from leafindex.sources.part import ItemList, Part
from leafindex.store.state import Generation

_STEP_SECONDS = 1800  # to find a node, load the networks or finish a step; longer is a hang
_OUTAGE_ATTEMPTS, _OUTAGE_PAUSE = 4, 2.0
_CRASHES_PER_PART = 20
_LOOSE_IMAGES_PER_THREAD = 32

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExtractorPool:
    uri: str
    device: str
    workers: int | None
    gpu_share: float

    def harvests(
        self, parts: Iterable[Part], tick: Callable[[int], None], successor: Generation | None
    ) -> Generator[Harvest]:
        """One thread drives each actor. A failure ends the run, after what was finished is yielded."""
        results: queue.SimpleQueue[Harvest | BaseException | None] = queue.SimpleQueue()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        shape = PoolShape.fitting(nodes, self.workers, self.gpu_share)
        _log.info(
            "Extractors: %d, with %g GPU each and the device %s.",
            shape.actors,
            shape.gpus_each,
            self.device,
        )
        todo, taking, stopping = _portions(parts, shape), threading.Lock(), threading.Event()
        workers = [_Worker(self, shape, stopping) for _ in range(shape.actors)]

        def drive(worker: _Worker) -> None:
            try:
                while not stopping.is_set():
                    with taking:
                        part = next(todo, None)
                    if part is None:
                        break
                    worker.work_through(part, successor, results.put)
            except BaseException as error:
                results.put(error)
            results.put(None)

        for worker in workers:
            threading.Thread(target=drive, args=[worker], daemon=True).start()
        try:
            for _ in workers:
                while (result := results.get()) is not None:
                    if isinstance(result, BaseException):
                        raise result
                    yield result
                    tick(result.inputs)
        finally:
            stopping.set()
            for worker in workers:
                worker.retire()


def _portions(parts: Iterable[Part], shape: PoolShape) -> Iterator[Part]:
    """Loose files in small portions, so that no actor idles while the last one finishes."""
    size = _LOOSE_IMAGES_PER_THREAD * shape.threads_each
    for part in parts:
        if isinstance(part, ItemList):
            yield from (
                ItemList(part.ready[at : at + size]) for at in range(0, len(part.ready), size)
            )
        else:
            yield part


class _Worker:
    """One actor, replaced whenever it dies. Ray's own restarts would forget the place in the part."""

    def __init__(self, pool: ExtractorPool, shape: PoolShape, stopping: threading.Event) -> None:
        self._pool, self._shape, self._stopping = pool, shape, stopping
        self._actor: Any = None

    def work_through(
        self, part: Part, successor: Generation | None, deliver: Callable[[Harvest], None]
    ) -> None:
        """After two crashes it goes image by image, and rejects one that alone kills two more actors."""
        done = crashes = outages = unexplained = 0
        suspect = None
        while True:
            try:
                current, careful = None, unexplained >= 2
                self._call("begin", part, successor, done, careful)
                while True:
                    current = self._call("next_source") if careful else None
                    if (harvest := self._call("step")) is None:
                        return
                    deliver(harvest)
                    done, outages = done + harvest.inputs, 0 if harvest.inputs else outages
            except RayTaskError as error:
                outages += 1
                if not isinstance(error.cause, OSError) or outages == _OUTAGE_ATTEMPTS:
                    raise error.cause from None
                time.sleep(_OUTAGE_PAUSE * outages)
            except RayError as error:  # it died or hung, or its node was lost with the reply
                self.retire()
                crashes += 1
                if self._stopping.is_set() or crashes == _CRASHES_PER_PART:
                    raise UnavailableError(
                        f"extractors keep dying on {part.name}: {error}"
                    ) from error
                unexplained += 1
                if current and current == suspect:
                    deliver(
                        Harvest(
                            rejections=[BadInputError(current, "it crashes or hangs the extractor")]
                        )
                    )
                    done, unexplained = done + 1, 0
                suspect = current

    def retire(self) -> None:
        if actor := self._actor:
            self._actor = None
            ray.kill(actor)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._actor is None:
            if self._stopping.is_set():
                raise UnavailableError("the ingest was stopped")
            shape = self._shape
            actor = ray.remote(ExtractorActor).options(
                num_cpus=shape.threads_each, num_gpus=shape.gpus_each
            )
            self._actor = actor.remote(self._pool.uri, self._pool.device, shape.threads_each)
        return ray.get(getattr(self._actor, method).remote(*arguments), timeout=_STEP_SECONDS)

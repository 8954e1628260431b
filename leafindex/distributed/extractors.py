"""Describe parts on a pool of Ray actors, each pinned to a GPU, a share of one, or a core."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import ray
from ray.exceptions import RayError, RayTaskError

from leafindex.blobs import open_blobs
from leafindex.describe.networks.runtime import Runtime
from leafindex.describe.profile import parse_profile
from leafindex.distributed.connection import channels_named
from leafindex.distributed.pool_shape import PoolShape
from leafindex.errors import BadInputError, UnavailableError
from leafindex.ingest.driver import ITEMS_PER_THREAD, Driver, ExtractedBatch, Selection, Tick
from leafindex.ingest.extracting import BatchExtractor
from leafindex.ingest.generation import Extractors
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

    def extract(
        self, parts: Iterable[Part], selection: Selection, tick: Tick
    ) -> Generator[ExtractedBatch]:
        """One thread drives each actor. A failure ends the run, after what was finished is yielded."""
        results: queue.SimpleQueue[ExtractedBatch | BaseException | None] = queue.SimpleQueue()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        shape = PoolShape.fitting(nodes, self.workers, self.gpu_share)
        pool = shape.actors, shape.gpus_each, self.device
        _log.info("Extractors: %d, with %g GPU each and the device %s.", *pool)
        threads = shape.threads_each
        named = channels_named(parse_profile(selection.generation.profile, self.uri))
        actor = ray.remote(_ExtractorActor).options(
            num_cpus=threads,
            num_gpus=shape.gpus_each,
            runtime_env={"env_vars": named} if named else None,
        )
        start = partial(
            actor.remote, self.uri, self.device, threads, selection.generation, selection.folder
        )
        todo, taking, stopping = _portions(parts, shape), threading.Lock(), threading.Event()
        workers = [_Worker(start, stopping) for _ in range(shape.actors)]

        def drive(worker: _Worker) -> None:
            try:
                while not stopping.is_set():
                    with taking:
                        part = next(todo, None)
                    if part is None:
                        break
                    for batch in worker.work_through(part, selection, ITEMS_PER_THREAD * threads):
                        results.put(batch)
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
                    tick(result.items)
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
    """One actor, replaced whenever it fails. Ray's own restarts would forget the place in the part."""

    def __init__(self, start: Callable[[], Any], stopping: threading.Event) -> None:
        self._start, self._stopping = start, stopping
        self._remote: _RemoteExtractor | None = None

    def work_through(
        self, part: Part, selection: Selection, at_once: int
    ) -> Iterator[ExtractedBatch]:
        """After two crashes it goes image by image, and rejects one that alone kills two more actors."""
        done = crashes = outages = unexplained = 0
        suspect = None
        while True:
            if self._stopping.is_set():
                raise UnavailableError("the ingest was stopped")
            self._remote = self._remote or _RemoteExtractor(self._start())
            extractor, careful = cast(BatchExtractor, self._remote), unexplained >= 2
            driver = Driver(extractor, selection, 1 if careful else at_once)
            try:
                if (
                    careful
                ):  # if loading the networks is what kills it, no image must take the blame
                    extractor.load_networks()
                for batch in driver.batches([part], done):
                    done, outages = done + batch.items, 0 if batch.items else outages
                    yield batch
                return
            except RayTaskError as error:
                self.retire()
                outages += 1
                if not isinstance(error.cause, OSError) or outages == _OUTAGE_ATTEMPTS:
                    error.cause.add_note(str(error))  # for the log, if it is unexpected
                    raise error.cause from None
                time.sleep(_OUTAGE_PAUSE * outages)
            except RayError as error:  # it died or hung, or its node was lost with the reply
                self.retire()
                crashes, unexplained = crashes + 1, unexplained + 1
                if crashes == _CRASHES_PER_PART:
                    raise UnavailableError(
                        f"extractors keep dying on {part.name}: {error}"
                    ) from error
                if driver.current and driver.current == suspect:
                    rejection = BadInputError(suspect, "it crashes or hangs the extractor")
                    yield ExtractedBatch(rejections=[rejection], items=1)
                    done, unexplained = done + 1, 0
                suspect = driver.current if careful else None

    def retire(self) -> None:
        if remote := self._remote:
            self._remote = None
            ray.kill(remote.actor)


class _RemoteExtractor:
    """An actor, called like the `BatchExtractor` that it is."""

    def __init__(self, actor: Any) -> None:
        self.actor = actor
        self._lost: RayError | None = None

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._lost:  # after a lost reply, the driver no longer knows what the actor holds
            raise self._lost
        try:
            return ray.get(getattr(self.actor, method).remote(*arguments), timeout=_STEP_SECONDS)
        except RayError as error:
            self._lost = None if isinstance(error, RayTaskError) else error
            raise


class _ExtractorActor(BatchExtractor):
    """Ray sets CUDA_VISIBLE_DEVICES to this actor's GPU before any of it runs."""

    def __init__(
        self, uri: str, device: str, threads: int, generation: Generation, folder: str
    ) -> None:
        runtime = Runtime(device, threads, holds_gpu=bool(ray.get_gpu_ids()))
        super().__init__(Extractors(open_blobs(uri), runtime), generation, folder)

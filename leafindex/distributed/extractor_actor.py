"""What runs inside an extractor actor. It writes segments straight to the store, and never commits."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import islice

import ray

from leafindex.blobs import open_blobs
from leafindex.describe.networks.runtime import Runtime
from leafindex.ingest.bulk import inputs_of
from leafindex.ingest.describing import Describer, Harvest, Input
from leafindex.ingest.generation import load_extractor
from leafindex.sources.part import Item, Part
from leafindex.store.state import Generation
from leafindex.store.store import Store


class ExtractorActor:
    """Ray sets CUDA_VISIBLE_DEVICES to this actor's GPU before any of it runs."""

    def __init__(self, uri: str, device: str, threads: int) -> None:
        self._uri, self._threads = uri, threads
        self._runtime = Runtime(device, threads=1, holds_gpu=bool(ray.get_gpu_ids()))
        self._inputs: Iterator[Input] = iter(())
        self._harvests: Iterator[Harvest] = iter(())

    @cached_property
    def _store(self) -> Store:
        return Store(open_blobs(self._uri))

    def begin(self, part: Part, successor: Generation | None, done: int, careful: bool) -> None:
        """Start on a part, past its first `done` inputs."""
        catalogue = self._store.refresh()
        generation = successor or catalogue.state.generation
        extractor = cache(partial(load_extractor, catalogue.blobs, generation, self._runtime))
        self._describer = Describer(catalogue, extractor, self._threads, successor)
        self._inputs = islice(inputs_of(part), done, None)
        self._harvests = self._describer.harvests(self._inputs)
        if careful:  # if loading the networks is what kills it, no image must take the blame
            self._describer.extractor().load_networks()

    def next_source(self) -> str | None:
        """Make the next `step` a single input, and name it if it is an image."""
        upcoming = list(islice(self._inputs, 1))
        self._harvests = self._describer.harvests(upcoming) if upcoming else iter(())
        return upcoming[0].source if upcoming and isinstance(upcoming[0], Item) else None

    def step(self) -> Harvest | None:
        """The next harvest, or None at the end of the part."""
        return next(self._harvests, None)

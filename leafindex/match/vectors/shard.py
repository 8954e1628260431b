"""A vector shard: one slice of the images, which it shortlists and scores next to the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.local.rmmh import FEATURE, Features
from leafindex.match.cache.runs import Run, concatenate
from leafindex.match.local.verify import PlacedCodes, count_inliers, inlier_distance
from leafindex.match.stored import DescriptorsBySpace, SpaceDescriptors, joined_features
from leafindex.match.vectors.distances import (
    l1_distances,
    l2_distances,
    quantise,
    smallest_with_ties,
)
from leafindex.match.vectors.metric import UNTAUGHT, Metric
from leafindex.match.vectors.sketches import Cells, cells_by_nearness, nearest_sketches
from leafindex.support.kernels import kernel


@dataclass(frozen=True)
class QueryVector:
    """A query in one space, under the metric that the shards hold."""

    vector: NDArray[np.float32]
    cosine: bool
    sketch: NDArray[np.int8]
    cells: NDArray[np.int32]
    """Nearest first. Empty, like the sketch, in a collection too small to need them."""


Query = Mapping[str, QueryVector | PlacedCodes | None]
"""By space key. None only asks which images have a vector there: their distance is 0."""
OrdinalsBySpace = Mapping[str, NDArray[np.int64]]


@dataclass(frozen=True)
class Hits:
    ordinals: NDArray[np.int64]
    rough: NDArray[np.float32]
    """What they were picked by: the sketch's distance, or the exact one."""
    exact: NDArray[np.float32]

    @classmethod
    def best(cls, parts: Sequence[Hits], count: int) -> Self:
        """The same hits however the images were divided among `parts`."""
        ordinals = np.concatenate([np.empty(0, np.int64), *(part.ordinals for part in parts)])
        rough = np.concatenate([np.empty(0, np.float32), *(part.rough for part in parts)])
        exact = np.concatenate([np.empty(0, np.float32), *(part.exact for part in parts)])
        return cls(ordinals, rough, exact).only(smallest_with_ties(rough, ordinals, count))

    def only(self, positions: NDArray[np.int64] | slice) -> Self:
        return type(self)(self.ordinals[positions], self.rough[positions], self.exact[positions])


class Scores(NamedTuple):
    """One shard's answer, by space key."""

    distances: dict[str, NDArray[np.float32]]
    """NaN for an image that lacks the space or is in another shard."""
    vectors: dict[str, NDArray[np.int8]]
    """(images, outputs), each at its own scale; zeros for an image in another shard."""


class Shards(Protocol):
    """Every shard at one commit. Each method gives one answer a shard, None for one that failed."""

    def shortlist(
        self,
        query: Mapping[str, QueryVector],
        allowed: NDArray[np.bool_],
        count: int,
        probes: int,
    ) -> Sequence[dict[str, Hits] | None]: ...

    def score(
        self, query: Query, ordinals: OrdinalsBySpace, vectors_of: OrdinalsBySpace
    ) -> Sequence[Scores | None]: ...

    def features(self, ordinals: NDArray[np.int64]) -> Sequence[dict[int, Features] | None]: ...


def prepare_query(descriptors: Descriptors, spaces: Sequence[Space], metric: Metric) -> Query:
    query: dict[str, QueryVector | PlacedCodes] = {}
    for space in spaces:
        if (descriptor := descriptors.get(space.key)) is None:
            continue
        if space.metric == "matches":
            query[space.key] = PlacedCodes.of(descriptor)
            continue
        projection = metric.get(space.key, UNTAUGHT)
        applied = projection.apply(space, descriptor[None])
        sketch, cells = np.empty(0, np.int8), np.empty(0, np.int32)
        if projection.centres is not None:
            sketch = projection.sketches(space, applied)[0]
            cells = cells_by_nearness(sketch, projection.centres)
        query[space.key] = QueryVector(applied[0], projection.is_cosine(space), sketch, cells)
    return query


def vector_run(batch: DescriptorsBySpace, spaces: Sequence[Space], metric: Metric) -> Run:
    run: Run = {}
    for space in spaces:
        rows, projection = batch[space.key], metric.get(space.key, UNTAUGHT)
        applied = projection.apply(space, np.array(rows.descriptors).reshape(-1, space.dimension))
        vectors, scales = quantise(applied, cosine=projection.is_cosine(space))
        run[f"{space.key}:ordinals"] = rows.ordinals
        run[f"{space.key}:vectors"] = vectors
        run[f"{space.key}:scales"] = scales
        if projection.centres is not None:
            sketches = projection.sketches(space, applied)
            run |= _named(space.key, Cells.of(rows.ordinals, sketches, projection.centres))
    return run


def merge_vector_runs(runs: Sequence[Run]) -> Run:
    filed: Run = {}
    for key in [name.removesuffix(":sizes") for name in runs[0] if name.endswith(":sizes")]:
        filed |= _named(key, Cells.merged([_cells(run, key) for run in runs]))
    return filed | concatenate([{name: run[name] for name in run.keys() - filed} for run in runs])


def code_run(rows: SpaceDescriptors) -> Run:
    features = joined_features(rows)
    return {
        "ordinals": rows.ordinals,
        "counts": np.array([len(image) for image in rows.descriptors], np.int64),
        "codes": np.ascontiguousarray(features["code"]),
        "points": np.ascontiguousarray(features["point"]),
    }


@dataclass(frozen=True)
class Shard:
    vectors: Sequence[Run]
    codes: Sequence[Run]

    def shortlist(
        self,
        query: Mapping[str, QueryVector],
        allowed: NDArray[np.bool_],
        count: int,
        probes: int,
    ) -> dict[str, Hits]:
        """The `count` nearest allowed images in each space.

        They are picked by sketch from the query's first `probes` cells or, for 0, by exact distance.
        """
        return {key: self._nearest(key, query[key], allowed, count, probes) for key in query}

    def score(self, query: Query, ordinals: OrdinalsBySpace, vectors_of: OrdinalsBySpace) -> Scores:
        """Distances to `ordinals` and, in cosine spaces, the vectors of `vectors_of`."""
        vectors = {}
        for key, wanted in vectors_of.items():
            asking = query[key]
            assert isinstance(asking, QueryVector)
            vectors[key] = np.zeros((len(wanted), len(asking.vector)), np.int8)
            for run in self.vectors:
                held, rows = _locate(run[f"{key}:ordinals"], wanted)
                vectors[key][held] = run[f"{key}:vectors"][rows]
        return Scores({k: self._distances(k, query[k], ordinals[k]) for k in ordinals}, vectors)

    def _distances(
        self, key: str, query: QueryVector | PlacedCodes | None, ordinals: NDArray[np.int64]
    ) -> NDArray[np.float32]:
        distances = np.full(len(ordinals), np.nan, np.float32)
        if not isinstance(query, PlacedCodes):
            for run in self.vectors:
                held, rows = _locate(run[f"{key}:ordinals"], ordinals)
                if len(rows):
                    distances[held] = _exact(run, key, query, rows) if query else 0
            return distances
        for run, bounds in zip(self.codes, self._code_bounds, strict=True):
            held, rows = _locate(run["ordinals"], ordinals)
            if len(rows):
                spans = np.stack([bounds[rows], bounds[rows + 1]], axis=1)
                inliers = count_inliers(*query, run["codes"], run["points"], spans)
                distances[held] = inlier_distance(inliers)
        return distances

    def features(self, ordinals: NDArray[np.int64]) -> dict[int, Features]:
        """The local features, less their margins, of those of these images that it holds."""
        found = {}
        for run, bounds in zip(self.codes, self._code_bounds, strict=True):
            for at, row in zip(*_locate(run["ordinals"], ordinals), strict=True):
                start, stop = bounds[row : row + 2]
                found[int(ordinals[at])] = one = np.zeros(stop - start, FEATURE)
                one["code"], one["point"] = run["codes"][start:stop], run["points"][start:stop]
        return found

    @cached_property
    def _code_bounds(self) -> list[NDArray[np.int64]]:
        return [np.concatenate([[0], run["counts"].cumsum()]) for run in self.codes]

    def _nearest(
        self, key: str, query: QueryVector, allowed: NDArray[np.bool_], count: int, probes: int
    ) -> Hits:
        if probes:
            parts = [_cells(run, key) for run in self.vectors]
            found, rough = nearest_sketches(
                query.sketch, query.cells[:probes], parts, allowed, count
            )
            return Hits(found, rough, self._distances(key, query, found))
        every = []
        for run in self.vectors:
            ordinals = run[f"{key}:ordinals"]
            rows = np.flatnonzero(allowed[ordinals])
            distances = _exact(run, key, query, rows)
            every.append(Hits(ordinals[rows], distances, distances))
        return Hits.best(every, count)


@dataclass(frozen=True)
class ShardsInProcess:
    shards: Sequence[Shard]

    def shortlist(
        self,
        query: Mapping[str, QueryVector],
        allowed: NDArray[np.bool_],
        count: int,
        probes: int,
    ) -> Sequence[dict[str, Hits] | None]:
        return [shard.shortlist(query, allowed, count, probes) for shard in self.shards]

    def score(
        self, query: Query, ordinals: OrdinalsBySpace, vectors_of: OrdinalsBySpace
    ) -> Sequence[Scores | None]:
        return [shard.score(query, ordinals, vectors_of) for shard in self.shards]

    def features(self, ordinals: NDArray[np.int64]) -> Sequence[dict[int, Features] | None]:
        return [shard.features(ordinals) for shard in self.shards]


def _cells(run: Run, key: str) -> Cells:
    return Cells._make(run[f"{key}:{name}"] for name in Cells._fields)


def _named(key: str, cells: Cells) -> Run:
    return {f"{key}:{name}": array for name, array in cells._asdict().items()}


def _exact(run: Run, key: str, query: QueryVector, rows: NDArray[np.int64]) -> NDArray[np.float32]:
    measure = l2_distances if query.cosine else l1_distances
    return measure(query.vector, run[f"{key}:vectors"], run[f"{key}:scales"], rows)


@kernel
def _locate(
    held: NDArray[np.int64], wanted: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Positions in `wanted` of the ordinals that are `held`, and their rows there."""
    low, high = (held[0], held[-1]) if len(held) else (0, -1)
    inside = np.flatnonzero((wanted >= low) & (wanted <= high))
    rows = np.searchsorted(held, wanted[inside])
    found = held[rows] == wanted[inside]
    return inside[found], rows[found]

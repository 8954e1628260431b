"""Gather evidence: one global shortlist a space, then every candidate scored in every space."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.coordinator.ridge import RIDGE_NEIGHBOURS, RidgeScores, ridge_scores
from leafindex.coordinator.vote import LabelsOf
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.local.rmmh import Features
from leafindex.describe.profile import Profile
from leafindex.errors import UnavailableError
from leafindex.match.local.hash_table import LocalSearch
from leafindex.match.local.verify import PlacedCodes, inlier_distance
from leafindex.match.vectors.distances import smallest_with_ties
from leafindex.match.vectors.metric import Metric
from leafindex.match.vectors.shard import Hits, Query, QueryVector, Scores, Shards, prepare_query

SHORTLIST = 40
EXACT_UP_TO = 8192
"""With more allowed images than this, sketches pick which ones are scored exactly."""
SKETCHES_READ = 65_536
"""About this many allowed images' sketches are read in a space, however large the collection."""
_RESCORED_PER_HIT = 10


@dataclass(frozen=True)
class Retriever:
    profile: Profile
    metric: Metric
    shards: Shards
    local: LocalSearch | None
    id_of: Callable[[int], str | int] = int
    """By ordinal. Ids order the candidates that nothing else tells apart."""

    def gather(
        self,
        descriptors: Descriptors,
        allowed: NDArray[np.bool_],
        depth: int = SHORTLIST,
        asked: Sequence[Space] = (),
    ) -> Evidence:
        """For a query of one stage."""
        return Retrieval(self, allowed, depth).gather(descriptors, asked)


class Retrieval:
    """One query's calls to the shards and the hash table. A later stage keeps what earlier ones found."""

    def __init__(
        self,
        retriever: Retriever,
        allowed: NDArray[np.bool_],
        depth: int = SHORTLIST,
        labels_of: LabelsOf | None = None,
    ) -> None:
        """With `labels_of`, the evidence has ridge scores too, unless the profile has no use for them."""
        self._retriever, self._allowed, self._depth = retriever, allowed, depth
        self._labels_of = labels_of if retriever.profile.uses_ridge else None
        self._start()

    def _start(self) -> None:
        self._query: dict[str, QueryVector | PlacedCodes | None] = {}
        self._shortlists = [np.empty(0, np.int64)]
        self._scored: dict[str, tuple[NDArray[np.int64], NDArray[np.float32]]] = {}
        """By space: the images whose distance is known, and those distances."""
        self._neighbours: dict[str, Hits] = {}
        """By space whose ridge scores are still to be made: the nearest images, in order."""
        self._ridge: dict[str, RidgeScores] = {}
        self._missing: set[str] = set()
        self._verified = False

    def gather(self, descriptors: Descriptors, asked: Sequence[Space] = ()) -> Evidence:
        """`asked` are the spaces that were tried on the query, including those that sat out."""
        if self._missing:  # whoever was late gets another chance
            self._start()
        profile, query = self._retriever.profile, self._query
        new = {key: one for key, one in descriptors.items() if key not in query}
        query |= prepare_query(new, profile.spaces, self._retriever.metric)
        vectors = {key: one for key in new if isinstance(one := query.get(key), QueryVector)}
        local = self._retriever.local if LOCAL in new else None
        with ThreadPoolExecutor(1) as beside:  # starts a thread only if it is given work
            features = local and beside.submit(self._list_features, local, new[LOCAL])
            self._list_vectors(vectors)
            if features:
                features.result()
        spaces = tuple(space for space in profile.spaces if space.key in query)
        lacking = [one.key for one in asked if one.key not in query and one.metric != "matches"]
        ordinals, table = self._score(
            {one.key: query[one.key] for one in spaces} | dict.fromkeys(lacking)
        )
        order = self._order(ordinals, table[: len(spaces)])
        ordinals, table = ordinals[order], table[:, order]
        distances, gaps = table[: len(spaces)], np.isnan(table)
        alike = np.asarray(~gaps[: len(spaces)].any(axis=0) & gaps[len(spaces) :].all(axis=0))
        missing = tuple(sorted(self._missing))
        evidence = Evidence(spaces, ordinals, distances, alike, missing, self._ridge).within(query)
        if missing and not len(evidence.ordinals):
            raise UnavailableError(f"no answer from: {', '.join(missing)}")
        return evidence

    def _list_vectors(self, query: Mapping[str, QueryVector]) -> None:
        if not query:
            return
        images = int(np.count_nonzero(self._allowed))
        cells = max(len(one.cells) for one in query.values())
        deepest = max(self._depth, RIDGE_NEIGHBOURS if self._labels_of else 0)
        if images <= EXACT_UP_TO or not all(len(one.cells) for one in query.values()):
            found = self._hits(query, deepest, 0)
        else:
            count = self._depth * _RESCORED_PER_HIT
            probes = math.ceil(cells * SKETCHES_READ / images)
            found = self._hits(query, count, probes)
            # A filter may have emptied the cells around the query.
            if short := {
                k: query[k] for k in query if probes < cells and len(found[k].rough) < count
            }:
                found |= self._hits(short, count, cells)
            for key, hits in found.items():
                if len(hits.rough) >= count:  # of sketches that tie with the last, some were cut
                    clear = int(hits.rough.searchsorted(hits.rough[count - 1]))
                    found[key] = hits.only(slice(clear if clear >= self._depth else count))
        for key, hits in found.items():
            best = hits.only(smallest_with_ties(hits.exact, hits.ordinals, self._depth))
            self._shortlists.append(best.ordinals)
            self._scored[key] = best.ordinals, best.exact
            if self._labels_of and query[key].cosine:
                order = self._order(hits.ordinals, hits.exact[None])
                self._neighbours[key] = hits.only(order[:RIDGE_NEIGHBOURS])

    def _list_features(self, search: LocalSearch, features: Features) -> None:
        try:
            found, inliers = search.shortlist(features, self._allowed, self._depth)
        except OSError:
            self._missing.add("hash table")
            return
        self._shortlists.append(found)
        if inliers is not None:
            self._scored[LOCAL], self._verified = (found, inlier_distance(inliers)), True

    def _score(self, query: Query) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Every listed image, and its distances (spaces of the query, images)."""
        ordinals = np.unique(np.concatenate(self._shortlists))
        table = np.full((len(query), len(ordinals)), np.nan, np.float32)
        rows, unscored = dict(zip(query, table, strict=True)), {}
        for key, row in rows.items():
            unscored[key] = np.ones(len(ordinals), bool)
            if key == LOCAL and self._verified:  # that search has matched every image
                row[:], unscored[key][:] = inlier_distance(np.array(0)), False
            if key in self._scored:
                at = ordinals.searchsorted(self._scored[key][0])
                row[at], unscored[key][at] = self._scored[key][1], False
            self._scored[key] = ordinals, row
        wanted = {key: ordinals[mask] for key, mask in unscored.items() if mask.any()}
        vectors_of = {key: hits.ordinals for key, hits in self._neighbours.items()}
        if wanted or vectors_of:
            asked = {key: query[key] for key in (*wanted, *vectors_of)}
            replies = self._answered(self._retriever.shards.score(asked, wanted, vectors_of))
            for reply in replies:
                for key, distances in reply.distances.items():
                    rows[key][unscored[key]] = np.fmin(rows[key][unscored[key]], distances)
            self._fit_ridges(replies)
        return ordinals, table

    def _fit_ridges(self, replies: Sequence[Scores]) -> None:
        while self._neighbours and self._labels_of and replies:
            key, hits = self._neighbours.popitem()
            vectors = np.sum([reply.vectors[key] for reply in replies], axis=0, dtype=np.int8)
            if (held := vectors.any(axis=1)).any():  # a shard may have failed since it listed them
                labels = self._labels_of(hits.ordinals[held])
                self._ridge[key] = ridge_scores(hits.exact[held], vectors[held], labels)

    def _order(self, ordinals: NDArray[np.int64], table: NDArray[np.float32]) -> NDArray[np.int64]:
        """Positions by distances (spaces, images), then by id: never by when an image arrived."""
        if not table.size:
            return np.arange(len(ordinals))
        filled = np.where(np.isnan(table), np.inf, table)
        order = np.lexsort(filled)
        ties = np.flatnonzero((filled[:, order[1:]] == filled[:, order[:-1]]).all(axis=0))
        if not len(ties):
            return order
        tied, places = order[np.union1d(ties, ties + 1)], np.zeros(len(order), np.float32)
        ids = [self._retriever.id_of(ordinal) for ordinal in ordinals[tied].tolist()]
        places[tied] = np.argsort(ids).argsort()
        return np.lexsort([places, *filled])

    def _hits(self, query: Mapping[str, QueryVector], count: int, probes: int) -> dict[str, Hits]:
        replies = self._answered(
            self._retriever.shards.shortlist(query, self._allowed, count, probes)
        )
        return {key: Hits.best([reply[key] for reply in replies], count) for key in query}

    def _answered[Reply](self, replies: Sequence[Reply | None]) -> list[Reply]:
        self._missing.update(f"shard {at}" for at, reply in enumerate(replies) if reply is None)
        return [reply for reply in replies if reply is not None]

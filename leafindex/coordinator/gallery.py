"""Gather evidence: one global shortlist a space, then every candidate scored in every space."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from leafindex.coordinator.evidence import Evidence
from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.local.rmmh import Features
from leafindex.describe.profile import Profile
from leafindex.errors import UnavailableError
from leafindex.match.hash_table import LocalSearch
from leafindex.match.metric import Metric
from leafindex.match.shard import Hits, Query, QueryVector, Shards, prepare_query
from leafindex.match.vectors import smallest
from leafindex.match.verify import inlier_distance

SHORTLIST = 40
EXACT_UP_TO = 8192
"""With more allowed images than this, sketches pick which ones are scored exactly."""
SKETCHES_READ = 65_536
"""About this many allowed images' sketches are read in a space, however large the collection."""
_RESCORED_PER_HIT = 10


@dataclass(frozen=True)
class Gallery:
    profile: Profile
    metric: Metric
    shards: Shards
    local: LocalSearch | None

    def gather(
        self,
        descriptors: Descriptors,
        allowed: NDArray[np.bool_],
        depth: int = SHORTLIST,
        asked: Sequence[Space] = (),
        earlier: Evidence | None = None,
    ) -> Evidence:
        """`asked` are the spaces that were tried on the query, including those that sat out.

        `earlier` is this query's evidence from fewer spaces, whose shortlists are not made again.
        """
        query = prepare_query(descriptors, self.profile.spaces, self.metric)
        inquiry, unlisted = _Inquiry(self.shards, allowed, depth), dict(query)
        if earlier and not earlier.missing:
            inquiry.shortlists.append(earlier.ordinals)
            for space in earlier.spaces:
                del unlisted[space.key]
        inquiry.list_vectors(
            {k: one for k, one in unlisted.items() if isinstance(one, QueryVector)}
        )
        if self.local and LOCAL in unlisted:
            inquiry.list_features(self.local, descriptors[LOCAL])
        spaces = tuple(space for space in self.profile.spaces if space.key in query)
        lacking = [one.key for one in asked if one.key not in query and one.metric != "matches"]
        ordinals, table = inquiry.score({**query, **dict.fromkeys(lacking)})
        distances, gaps = table[: len(spaces)], np.isnan(table)
        alike = np.asarray(~gaps[: len(spaces)].any(axis=0) & gaps[len(spaces) :].all(axis=0))
        missing = tuple(sorted(inquiry.missing))
        evidence = Evidence(spaces, ordinals, distances, alike, missing).within(query)
        if missing and not len(evidence.ordinals):
            raise UnavailableError(f"no answer from: {', '.join(missing)}")
        return evidence


@dataclass
class _Inquiry:
    """One round of questions to the shards and the hash table, and who failed to answer."""

    shards: Shards
    allowed: NDArray[np.bool_]
    depth: int
    shortlists: list[NDArray[np.int64]] = field(default_factory=list)
    missing: set[str] = field(default_factory=set)
    _verified: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None

    def list_vectors(self, query: Mapping[str, QueryVector]) -> None:
        if not query:
            return
        images = int(np.count_nonzero(self.allowed))
        cells = max(len(one.cells) for one in query.values())
        if images <= EXACT_UP_TO or not all(len(one.cells) for one in query.values()):
            found = self._hits(query, self.depth, 0)
        else:
            count = self.depth * _RESCORED_PER_HIT
            probes = math.ceil(cells * SKETCHES_READ / images)
            found = self._hits(query, count, probes)
            # A filter may have emptied the cells around the query.
            if short := {
                k: query[k] for k in query if probes < cells and len(found[k].rough) < count
            }:
                found |= self._hits(short, count, cells)
        for hits in found.values():
            self.shortlists.append(hits.ordinals[smallest(hits.exact, hits.ordinals, self.depth)])

    def list_features(self, search: LocalSearch, features: Features) -> None:
        try:
            found, inliers = search.shortlist(features, self.allowed, self.depth)
        except OSError:
            self.missing.add("hash table")
            return
        self.shortlists.append(found)
        self._verified = None if inliers is None else (found, inliers)

    def score(self, query: Query) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Every listed image, and its distances (spaces of the query, images)."""
        ordinals = np.unique(np.concatenate([np.empty(0, np.int64), *self.shortlists]))
        table = np.full((len(query), len(ordinals)), np.nan, np.float32)
        rows, unscored = dict(zip(query, table, strict=True)), dict(query)
        if self._verified:
            del unscored[LOCAL]
            inliers = np.zeros(len(ordinals), np.int64)
            inliers[ordinals.searchsorted(self._verified[0])] = self._verified[1]
            rows[LOCAL][:] = inlier_distance(inliers)
        for scores in self._answered(self.shards.score(unscored, ordinals)):
            for key, distances in scores.items():
                np.fmin(rows[key], distances, out=rows[key])
        return ordinals, table

    def _hits(self, query: Mapping[str, QueryVector], count: int, probes: int) -> dict[str, Hits]:
        replies = self._answered(self.shards.shortlist(query, self.allowed, count, probes))
        return {key: Hits.best([reply[key] for reply in replies], count) for key in query}

    def _answered[Reply](self, replies: Sequence[Reply | None]) -> list[Reply]:
        self.missing |= {f"shard {at}" for at, reply in enumerate(replies) if reply is None}
        return [reply for reply in replies if reply is not None]

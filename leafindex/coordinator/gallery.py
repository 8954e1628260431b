"""Gather evidence: one global shortlist a space, then every candidate scored in every space."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.channel import Descriptors, Space
from leafindex.describe.local.channel import LOCAL
from leafindex.describe.profile import Profile
from leafindex.errors import UnavailableError
from leafindex.match.hash_table import HashTable, LocalSearch
from leafindex.match.metric import Metric
from leafindex.match.shard import Hits, QueryVector, Shards, prepare_query
from leafindex.match.vectors import smallest
from leafindex.match.verify import inlier_distance

SHORTLIST = 40
EXACT_UP_TO = 8192
"""With more allowed images than this, sketches pick which ones are scored exactly."""
_RESCORED_PER_HIT = 10


@dataclass(frozen=True)
class Evidence:
    spaces: tuple[Space, ...]
    """Those that the query and at least one candidate have."""
    ordinals: NDArray[np.int64]
    distances: NDArray[np.float32]
    """(spaces, candidates); NaN where a candidate lacks a space."""
    alike: NDArray[np.bool_]
    """By candidate: it has just the spaces that the query has, as two scans or two photographs do."""
    missing: tuple[str, ...] = ()
    """Parts of the index that did not answer."""

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(space.channel for space in self.spaces))

    def within(self, keys: Container[str]) -> Self:
        """Only these spaces, less any space or candidate that is left with no distance."""
        held = (
            ~np.isnan(self.distances)
            & np.array([space.key in keys for space in self.spaces], bool)[:, None]
        )
        rows, columns = held.any(axis=1), held.any(axis=0)
        spaces = tuple(compress(self.spaces, rows))
        return type(self)(
            spaces,
            self.ordinals[columns],
            self.distances[rows][:, columns],
            self.alike[columns],
            self.missing,
        )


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
        query = dict(prepare_query(descriptors, self.profile.spaces, self.metric))
        spaces = tuple(space for space in self.profile.spaces if space.key in query)
        missing: dict[str, None] = {}
        done = {space.key for space in earlier.spaces} if earlier and not earlier.missing else set()
        vectors = {
            key: one
            for key, one in query.items()
            if isinstance(one, QueryVector) and key not in done
        }
        shortlists = self._shortlists(vectors, allowed, depth, missing) if vectors else []
        shortlists += [earlier.ordinals] if earlier and done else []
        inliers = None
        if (
            self.local
            and LOCAL in query
            and not (LOCAL in done and isinstance(self.local, HashTable))
        ):
            try:
                found, inliers = self.local.shortlist(descriptors[LOCAL], allowed, depth)
                shortlists.append(found)
            except OSError:
                missing["hash table"] = None
        ordinals = np.unique(np.concatenate([np.empty(0, np.int64), *shortlists]))
        distances = {space.key: np.full(len(ordinals), np.nan, np.float32) for space in spaces}
        if inliers is not None:
            del query[LOCAL]
            counts = np.zeros(len(ordinals), np.int64)
            counts[ordinals.searchsorted(found)] = inliers
            distances[LOCAL] = inlier_distance(counts)
        lacking = [
            one.key for one in asked if one.key not in descriptors and one.metric != "matches"
        ]
        distances |= {key: np.full(len(ordinals), np.nan, np.float32) for key in lacking}
        for position, scores in enumerate(
            self.shards.score(query | dict.fromkeys(lacking), ordinals)
        ):
            if scores is None:
                missing[f"shard {position}"] = None
            for key, row in (scores or {}).items():
                np.fmin(distances[key], row, out=distances[key])
        table = np.array(list(distances.values()), np.float32).reshape(
            len(distances), len(ordinals)
        )
        gaps = np.isnan(table)
        alike = np.asarray(~gaps[: len(spaces)].any(axis=0) & gaps[len(spaces) :].all(axis=0))
        evidence = Evidence(spaces, ordinals, table[: len(spaces)], alike, tuple(missing)).within(
            distances
        )
        if missing and not len(evidence.ordinals):
            raise UnavailableError(f"no answer from: {', '.join(missing)}")
        return evidence

    def _shortlists(
        self,
        query: dict[str, QueryVector],
        allowed: NDArray[np.bool_],
        depth: int,
        missing: dict[str, None],
    ) -> list[NDArray[np.int64]]:
        sketched = all(len(one.sketch) for one in query.values())
        sketched = sketched and int(np.count_nonzero(allowed)) > EXACT_UP_TO
        count = depth * _RESCORED_PER_HIT if sketched else depth
        replies = self.shards.shortlist(query, allowed, count, sketched)
        missing |= {
            f"shard {position}": None for position, one in enumerate(replies) if one is None
        }
        merged = (Hits.best([reply[key] for reply in replies if reply], count) for key in query)
        return [hits.ordinals[smallest(hits.exact, hits.ordinals, depth)] for hits in merged]

"""Match two images' local features and count the matches that one rigid motion explains."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from leafindex.describe.local.rmmh import Features
from leafindex.support.kernels import kernel, popcount

_ROUNDS = 128
_MOST_SCALE = 12.0  # between two pictures' frames: a leaf may fill one and be small in the other
_MOST_BITS = 64
_TOLERANCE = 0.12  # of the query points' spread


class PlacedCodes(NamedTuple):
    """A query's features, laid out for the kernels."""

    codes: NDArray[np.uint64]
    """(4, n)"""
    points: NDArray[np.uint16]
    tolerance: float

    @classmethod
    def of(cls, features: Features) -> Self:
        points = np.ascontiguousarray(features["point"])
        spread = float(np.sqrt(points.var(axis=0).sum()))
        return cls(np.ascontiguousarray(features["code"].T), points, _TOLERANCE * spread)


def inlier_distance(inliers: NDArray[np.int64]) -> NDArray[np.float32]:
    """Inlier counts as a distance, so that they fuse like every other space."""
    return np.asarray(1 / np.sqrt(inliers + 4), np.float32)


@kernel
def nearest_codes(query: NDArray[np.uint64], stored: NDArray[np.uint64]) -> NDArray[np.int64]:
    """For each query code (4, n), `distance << 16 | index` of the nearest stored code (m, 4).

    The query lies word by word so that one stored code meets many query codes per instruction.
    """
    best = np.full(query.shape[1], 1 << 30, np.int64)
    a, b, c, d = query[0], query[1], query[2], query[3]
    for first in range(0, len(stored), 4):  # four at a time, for each load of the query
        p, q, r, s = (
            _row(stored, first),
            _row(stored, first + 1),
            _row(stored, first + 2),
            _row(stored, first + 3),
        )
        for i in range(len(best)):
            mine = a[i], b[i], c[i], d[i]
            best[i] = min(
                best[i], _ranked(mine, p), _ranked(mine, q), _ranked(mine, r), _ranked(mine, s)
            )
    return best


@kernel
def _row(stored: NDArray[np.uint64], index: int) -> tuple[Any, ...]:
    """A code's words and its index. Past the end, the last code again."""
    index = min(index, len(stored) - 1)
    return stored[index, 0], stored[index, 1], stored[index, 2], stored[index, 3], index


@kernel
def _ranked(mine: tuple[Any, ...], row: tuple[Any, ...]) -> int:
    front = popcount(mine[0] ^ row[0]) + popcount(mine[1] ^ row[1])
    distance = front + popcount(mine[2] ^ row[2]) + popcount(mine[3] ^ row[3])
    ranked: int = distance << 16 | row[4]
    return ranked


@kernel
def ransac(pairs: NDArray[np.float32], tolerance: float) -> NDArray[np.bool_]:
    """Which matches (4, n: x and y in the query, x and y in the other) follow the best motion.

    A motion is a shift, turn and scale drawn from two matches. `tolerance` is in query units.
    The draws are a fixed sequence, so the same matches always give the same answer.
    """
    count = pairs.shape[1]
    if count < 3:
        return np.zeros(count, np.bool_)
    x, y, u, v = pairs[0], pairs[1], pairs[2], pairs[3]
    limit = np.float32(tolerance * tolerance)
    most, best = 0, (np.float32(0), np.float32(0), np.float32(0), np.float32(0))
    state = 1
    for attempt in range(min(_ROUNDS, count * count // 2)):
        # Callers put the closest matches first, and early draws favour them.
        pool = min(count, 4 + attempt)
        state = state * 48271 % 2147483647
        i, j = state % pool, (state >> 12) % pool
        dx, dy, du, dv = x[j] - x[i], y[j] - y[i], u[j] - u[i], v[j] - v[i]
        here, there = dx * dx + dy * dy, du * du + dv * dv
        if here < 4 * limit or not here / _MOST_SCALE**2 < there < here * _MOST_SCALE**2:
            continue
        cos, sin = (dx * du + dy * dv) / there, (dy * du - dx * dv) / there
        tx, ty = x[i] - cos * u[i] + sin * v[i], y[i] - sin * u[i] - cos * v[i]
        agreeing = 0
        for k in range(count):
            ex, ey = cos * u[k] - sin * v[k] + tx - x[k], sin * u[k] + cos * v[k] + ty - y[k]
            agreeing += ex * ex + ey * ey < limit
        if agreeing > most:
            most, best = agreeing, (cos, sin, tx, ty)
    if most == 0:
        return np.zeros(count, np.bool_)
    cos, sin, tx, ty = best
    return np.asarray((cos * u - sin * v + tx - x) ** 2 + (sin * u + cos * v + ty - y) ** 2 < limit)


@kernel
def consistent_matches(
    matches: NDArray[np.int64],
    query_points: NDArray[np.uint16],
    points: NDArray[np.uint16],
    tolerance: float,
) -> NDArray[np.int64]:
    """Of index pairs (n, 2), closest first, those that use no point twice and pass RANSAC."""
    lowest = matches[:, 1].min() if len(matches) else 0
    mine_used = np.zeros(len(query_points), np.bool_)
    theirs_used = np.zeros(matches[:, 1].max() - lowest + 1 if len(matches) else 0, np.bool_)
    kept = np.zeros(len(matches), np.bool_)
    for k in range(len(matches)):
        mine, theirs = matches[k, 0], matches[k, 1] - lowest
        if not (mine_used[mine] or theirs_used[theirs]):
            kept[k] = mine_used[mine] = theirs_used[theirs] = True
    unique = np.flatnonzero(kept)
    pairs = np.empty((4, len(unique)), np.float32)
    for k, match in enumerate(unique):
        for axis in range(2):
            pairs[axis, k] = query_points[matches[match, 0], axis]
            pairs[2 + axis, k] = points[matches[match, 1], axis]
    return matches[unique[ransac(pairs, tolerance)]]


@kernel
def verified_matches(
    query_codes: NDArray[np.uint64],
    query_points: NDArray[np.uint16],
    tolerance: float,
    codes: NDArray[np.uint64],
    points: NDArray[np.uint16],
) -> NDArray[np.int64]:
    """(inliers, 2) indices into the query's features and the other image's."""
    nearest = nearest_codes(query_codes, codes)
    places = np.zeros(_MOST_BITS + 2, np.int64)
    for found in nearest:
        if found >> 16 <= _MOST_BITS:
            places[(found >> 16) + 1] += 1
    places = places.cumsum()
    matches = np.empty((places[-1], 2), np.int64)
    for mine, found in enumerate(nearest):  # a counting sort by distance
        distance = found >> 16
        if distance <= _MOST_BITS:
            matches[places[distance], 0], matches[places[distance], 1] = mine, found & 0xFFFF
            places[distance] += 1
    return consistent_matches(matches, query_points, points, tolerance)


@kernel
def count_inliers(
    query_codes: NDArray[np.uint64],
    query_points: NDArray[np.uint16],
    tolerance: float,
    codes: NDArray[np.uint64],
    points: NDArray[np.uint16],
    spans: NDArray[np.int64],
) -> NDArray[np.int64]:
    """Inliers with each image whose features are the rows `spans[i, 0]:spans[i, 1]`."""
    inliers = np.empty(len(spans), np.int64)
    for i in range(len(spans)):
        rows = slice(spans[i, 0], spans[i, 1])
        inliers[i] = len(
            verified_matches(query_codes, query_points, tolerance, codes[rows], points[rows])
        )
    return inliers

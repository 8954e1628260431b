"""Put every space's distances on one scale, so that a weighted sum of them means something."""

import numpy as np
from numpy.typing import NDArray

NEIGHBOURS = 10
_PEERS = 12


def relative_distances(distances: NDArray[np.float32]) -> NDArray[np.float64]:
    """Divide each space (row) by the query's mean distance to its 10 nearest there; fill the gaps.

    A candidate that lacks a space gets the mean of the candidates that have it and that rank next
    to it in the other spaces. So lacking a space neither helps nor hurts.
    """
    nearest = np.sort(distances, axis=1)[:, :NEIGHBOURS].astype(np.float64)
    relative = (distances + 1e-6) / (np.nanmean(nearest, axis=1, keepdims=True) + 1e-6)
    gaps = np.isnan(relative)
    if not gaps.any():
        return np.asarray(relative)
    complete = ~gaps.any(axis=1)
    overall = relative[complete].mean(axis=0) if complete.any() else np.nanmean(relative, axis=0)
    order = overall.argsort(kind="stable")
    for row, gap in zip(relative, gaps, strict=True):
        if gap.any():
            having = order[~gap[order]]
            peers = min(_PEERS, len(having))
            first = (overall[having].searchsorted(overall[gap]) - peers // 2).clip(
                0, len(having) - peers
            )
            sums = np.concatenate([[0], row[having].cumsum()])
            row[gap] = (sums[first + peers] - sums[first]) / peers
    return np.asarray(relative)

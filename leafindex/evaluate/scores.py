"""The measures themselves."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from leafindex.records import Record

RECALLS = np.linspace(0.1, 1, 10)
_CALIBRATION_BINS = 10


def imageclef_score(records: Sequence[Record], right: Sequence[bool]) -> float:
    """Goëau et al. 2011, equation 1: the mean over contributors, then their plants, then images."""
    contributors: defaultdict[str | None, defaultdict[str, list[bool]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for record, hit in zip(records, right, strict=True):
        contributors[record.contributor][record.plant or record.id].append(hit)
    return fmean(fmean(map(fmean, plants.values())) for plants in contributors.values())


def reliability(scores: Sequence[float], right: Sequence[bool]) -> NDArray[np.float64]:
    """For each tenth of the scores that holds any: how many, their mean score, and the share right."""
    bins = np.minimum((np.array(scores) * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    sums = np.stack([np.bincount(bins, values) for values in (scores, right)])
    return np.vstack([counts[counts > 0], sums[:, counts > 0] / counts[counts > 0]]).T


def calibration_error(scores: Sequence[float], right: Sequence[bool]) -> float:
    """Expected calibration error: the mean gap between the score given and the share right."""
    counts, claimed, actual = reliability(scores, right).T
    return float(np.average(np.abs(claimed - actual), weights=counts))


def bulls_eye(hits: NDArray[np.bool_], relevant: int) -> float:
    """Of a class of n, the share in the top 2n. `hits` ranks the others; the query counts as first."""
    return float((1 + hits[: 2 * relevant + 1].sum()) / (1 + relevant))


def precisions(hits: NDArray[np.bool_], relevant: int) -> NDArray[np.float64]:
    """(relevant,): the precision on finding each relevant image; 0 for one that was never ranked."""
    ranks = np.flatnonzero(hits) + 1
    return np.pad(np.arange(1, len(ranks) + 1) / ranks, (0, relevant - len(ranks)))


def precision_at_recalls(hits: NDArray[np.bool_], relevant: int) -> NDArray[np.float64]:
    """The precision when each of `RECALLS` is first reached."""
    found: NDArray[np.int64] = np.ceil(RECALLS * relevant - 1e-9).astype(np.int64)
    return precisions(hits, relevant)[found - 1]

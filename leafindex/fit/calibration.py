"""Fit the odds that an answer is right, and the thresholds for confidence and for stopping early."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from leafindex.coordinator.calibration import (
    CONFIDENT_SHARE,
    LabelScores,
    Odds,
    Signals,
    logit,
    prior_log_odds,
)

LEAST_TRIALS = 12
_ERRORS_A_STOP_MAY_ADD = 0.002
_KNOWN_IF_CONFIDENT, _MOST_FOR_THE_PRIOR = 0.95, 1.2
_KNOWN_DOUBTED, _KNOWN_TO_DOUBT_ANY = 0.1, 50


class Pull(NamedTuple):
    """Toward which terms a fit is drawn, and how hard: the bias, the share, then the signals."""

    toward: tuple[float, ...]
    strengths: tuple[float, ...]


SLIGHT = Pull((0, 0, 0, 0, 0), (0.01, 0.5, 0.002, 0.01, 0.01))
AS_USUAL = Pull((0, 0.15, -1, 2.5, -4.5), (0.01, 100, 1, 3, 3))
"""What large collections agree on for ridge's signals. A few labels that are all unlike each other
cannot show what a look-alike does to them, and left alone they learn to trust the vote."""


def fit_odds(
    signals: Sequence[Signals],
    shares: Sequence[float],
    outcomes: NDArray[np.bool_],
    known: NDArray[np.bool_],
    pull: Pull = SLIGHT,
) -> Odds | None:
    """Logistic regression in which known and absent plants weigh alike.

    A query that fits its label worse may only lower the odds, and a clearer vote only raise them.
    """
    if min(known.sum(), (~known).sum()) < LEAST_TRIALS:
        return None
    rows = np.column_stack([list(map(logit, shares)), signals])
    centre = rows.mean(axis=0)
    rows = np.column_stack([np.ones(len(rows)), rows - centre])
    importance = 0.5 * len(known) / np.where(known, known.sum(), (~known).sum())

    def loss(terms: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        log_odds, offsets = rows @ terms, terms - pull.toward
        value = importance @ (np.logaddexp(0, log_odds) - outcomes * log_odds)
        slopes = (importance * (expit(log_odds) - outcomes)) @ rows
        return float(value + offsets**2 @ pull.strengths), slopes + 2 * offsets * pull.strengths

    raises, lowers = (0, None), (None, 0)
    bounds = [(None, None), raises, lowers, raises, lowers]
    bias, *terms = minimize(loss, pull.toward, jac=True, bounds=bounds).x
    named = dict(zip(("share", *Signals._fields), terms, strict=True))
    return Odds(bias=bias - centre @ terms, **named)


def familiar_threshold(
    scored: Sequence[LabelScores], known: NDArray[np.bool_], share: float, labels: int
) -> float:
    """The log odds that leave at most this share of the trials' absent plants confident.

    It is at least even odds. An index of few labels may hold no two that look alike, so its trials
    miss the plants that would fool it: there it is higher, and above the worst-fitting known plants.
    """
    odds = np.array([one.known for one in scored], float)
    clear = np.array([one.vote.shares[0] >= CONFIDENT_SHARE for one in scored])
    too_many = np.sort(odds[clear & ~known])[::-1][int(share * (~known).sum()) :]
    least = min(logit(_KNOWN_IF_CONFIDENT) - prior_log_odds(labels), _MOST_FOR_THE_PRIOR)
    if least > 0 and known.sum() >= _KNOWN_TO_DOUBT_ANY:
        least = max(least, float(np.quantile(odds[known], _KNOWN_DOUBTED)))
    return float(max(0, least, *too_many[:1]))


def stop_threshold(
    sureness: NDArray[np.float64], added_errors: NDArray[np.float64], least: float
) -> float | None:
    """Walk down from the surest trial until stopping there would have added too many errors."""
    order = np.argsort(-sureness, kind="stable")
    fine = added_errors[order].cumsum() <= _ERRORS_A_STOP_MAY_ADD * len(order)
    reach = int(np.logical_and.accumulate(fine & (sureness[order] >= least)).sum())
    return float(sureness[order[reach - 1]]) if reach >= LEAST_TRIALS else None

"""From label shares to probabilities, when the plant may be one that the index lacks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from leafindex.coordinator.vote import VoteShares

CONFIDENT_SHARE = 0.8
_LABELS_FOR_EVEN_ODDS, _MOST_PRIOR_ODDS = 3, 19
_MOST_KNOWN = 0.992  # some plants look, in every signal, just like one that the index has


class Signals(NamedTuple):
    """How well the winning label fits a query."""

    strangeness: float
    """Distance to its best image, over what is usual for a plant that the index has."""
    support: float
    """Its ridge score. This and `remoteness` are means over the spaces, and 0 without ridge."""
    remoteness: float


class Odds(BaseModel):
    """A logistic model over the signals, and how clearly one name won."""

    model_config = ConfigDict(frozen=True)

    bias: float
    strangeness: float
    share: float
    support: float = 0
    remoteness: float = 0

    def log_odds(self, signals: Signals, share: float) -> float:
        terms = (getattr(self, name) * value for name, value in signals._asdict().items())
        return float(self.bias + sum(terms) + self.share * logit(share))


@dataclass(frozen=True)
class LabelScores:
    vote: VoteShares
    signals: Signals
    ranking: NDArray[np.int64]
    """Ordinals of the candidates, closest first."""
    known: float | None = None
    """Log odds, from even, that the index has this plant; None without a calibration."""
    familiar_from: float = 0
    """The least `known` of a confident answer."""
    prior: float = 0
    """Log odds that the index has a plant, before seeing it."""

    @property
    def familiar(self) -> bool:
        return self.known is not None and self.known > self.familiar_from

    @property
    def confident(self) -> bool:
        return self.familiar and bool(self.vote.shares[0] >= CONFIDENT_SHARE)

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """By `vote.labels`. What they lack of 1 is the chance that the plant is none of them."""
        if self.known is None:
            return self.vote.shares
        return self.vote.shares * _MOST_KNOWN * sigmoid(self.known + self.prior)


def prior_log_odds(labels: int) -> float:
    """The fewer labels an index has, the more of the plants that it is shown are none of them."""
    return float(np.log(min(max(labels, 1) / _LABELS_FOR_EVEN_ODDS, _MOST_PRIOR_ODDS)))


def logit(probability: float) -> float:
    clipped = min(max(probability, 1e-3), 1 - 1e-3)
    return float(np.log(clipped / (1 - clipped)))


def sigmoid(log_odds: float) -> float:
    return float(0.5 + 0.5 * np.tanh(log_odds / 2))

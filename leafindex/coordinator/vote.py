"""From scored images to scored labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leafindex.support.kernels import kernel

_DOUBT = 1e-3  # so that one poor picture cannot veto a label


@dataclass(frozen=True)
class CandidateLabels:
    """By candidate: the codes of its label and its plant, and how many images its label has."""

    labels: NDArray[np.int32]
    plants: NDArray[np.int32]
    label_sizes: NDArray[np.int64]


LabelsOf = Callable[[NDArray[np.int64]], CandidateLabels]
"""By ordinals."""


@dataclass(frozen=True)
class VoteShares:
    labels: NDArray[np.int32]
    """Best first."""
    shares: NDArray[np.float64]
    """Of the vote, summing to 1."""

    def grouped(self, taxa: NDArray[np.int32]) -> tuple[int, float]:
        """The winning taxon and its share, given each label's taxon. 0 is none, and cannot win."""
        totals = np.bincount(taxa, self.shares * (taxa > 0))
        return int(totals.argmax()), float(totals.max())


@kernel
def vote_strengths(
    order: NDArray[np.int64], labels: NDArray[np.int32], plants: NDArray[np.int32], voters: int
) -> NDArray[np.float64]:
    """How much each candidate's vote counts, given their `order`, best first. Plant 0 is unknown.

    A plant votes once, through its best image, and a label's nth voter counts 1/n: a hundred
    pictures of one tree, or of one common species, cannot bury a closer match.
    """
    strengths = np.zeros(len(order))
    voted = np.empty(voters, np.int64)
    count = 0
    for candidate in order:
        rank, repeat = 1, False
        for earlier in voted[:count]:
            if labels[earlier] == labels[candidate]:
                rank += 1
                repeat |= plants[candidate] != 0 and plants[earlier] == plants[candidate]
        if not repeat:
            strengths[candidate], voted[count] = 1 / rank, candidate
            count += 1
            if count == voters:
                break
    return strengths


def weighted_vote(
    scores: NDArray[np.float64], candidates: CandidateLabels, voters: int
) -> VoteShares:
    """Each of the top voters gives its label exp(score), times its strength."""
    order = np.argsort(-scores, kind="stable")
    votes = np.exp(scores - scores.max()) * vote_strengths(
        order, candidates.labels, candidates.plants, voters
    )
    return _shares(candidates.labels[order], votes[order])


def count_vote(scores: NDArray[np.float64], labels: NDArray[np.int32], voters: int) -> VoteShares:
    """The papers' rule: a label's score is how often it occurs in the top images."""
    top = np.argsort(-scores, kind="stable")[:voters]
    return _shares(labels[top], np.ones(len(top)))


def combine(votes: Sequence[VoteShares]) -> VoteShares:
    """Several images of one plant. They are far from independent, so n of them count as root n."""
    labels, firsts = np.unique(np.concatenate([vote.labels for vote in votes]), return_index=True)
    shares = np.full((len(votes), len(labels)), _DOUBT)
    for row, vote in zip(shares, votes, strict=True):
        row[labels.searchsorted(vote.labels)] += vote.shares
    evidence = np.log(shares).sum(axis=0) / np.sqrt(len(votes))
    return softmax_shares(labels[firsts.argsort()], evidence[firsts.argsort()])


def softmax_shares(labels: NDArray[np.int32], log_votes: NDArray[np.float64]) -> VoteShares:
    return _shares(labels, np.exp(log_votes - log_votes.max()))


def _shares(labels: NDArray[np.int32], votes: NDArray[np.float64]) -> VoteShares:
    """Ties go to the label whose best image comes first."""
    distinct, first, position = np.unique(labels, return_index=True, return_inverse=True)
    totals = np.bincount(position, votes)
    order = np.lexsort((first, -totals))[: np.count_nonzero(totals)]
    return VoteShares(distinct[order], totals[order] / totals[order].sum())

"""The two evaluations, from an open index to a report."""

from collections.abc import Callable
from pathlib import Path

from leafindex.errors import UsageError
from leafindex.evaluate.identification import (
    IdentifyReport,
    answer_all,
    own_questions,
    visitor_questions,
)
from leafindex.evaluate.own_vectors import OwnVectors
from leafindex.evaluate.queries import queries_from
from leafindex.evaluate.retrieval import RetrievalReport, rank_all
from leafindex.fit.population import Population
from leafindex.index import Index
from leafindex.index.visitors import Rejected, fail
from leafindex.store.catalogue import Where


def evaluate_identify(
    index: Index,
    queries: str | Path | None = None,
    *,
    truth: Path | None = None,
    where: Where | None = None,
    vectors: Path | None = None,
    rejected: Rejected = fail,
    advance: Callable[[int], None] = lambda _: None,
) -> IdentifyReport:
    """`where` filters the gallery and, with no `queries`, the queries too."""
    if truth and not queries:
        raise UsageError("--truth needs a folder of queries")
    population, own = _population(index, where, vectors)
    if not queries:
        return answer_all(own_questions(population, where), advance)
    visitors = queries_from(index, population.snapshot, str(queries), truth, rejected)
    return answer_all(visitor_questions(population, visitors, where, own), advance)


def evaluate_retrieval(
    index: Index,
    *,
    joint: str | None = None,
    untaught: bool = False,
    where: Where | None = None,
    vectors: Path | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> RetrievalReport:
    """With `untaught`, labels only mark the answers, as unsupervised retrieval requires."""
    return rank_all(_population(index, where, vectors)[0], where, joint, untaught, advance)


def _population(
    index: Index, where: Where | None, vectors: Path | None
) -> tuple[Population, OwnVectors | None]:
    population = index.engine.population()
    if vectors is None:
        return population, None
    own = OwnVectors.load(vectors)
    return own.joined_to(population, population.snapshot.voters(where)), own

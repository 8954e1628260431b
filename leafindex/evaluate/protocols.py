"""The two evaluations, from an open index to a report."""

from collections.abc import Callable
from pathlib import Path

from leafindex.errors import UsageError
from leafindex.evaluate.identification import (
    IdentifyReport,
    answer_all,
    external_questions,
    own_questions,
)
from leafindex.evaluate.own_vectors import OwnVectors
from leafindex.evaluate.queries import queries_from
from leafindex.evaluate.retrieval import RetrievalReport, rank_all
from leafindex.fit.cross_validation import CrossValidation
from leafindex.index import Index
from leafindex.store.catalogue import Where
from leafindex.support.parallel import Rejected, fail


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
    validation, own = _validation(index, where, vectors)
    if not queries:
        return answer_all(own_questions(validation, where), advance)
    external_images = queries_from(index, validation.snapshot, str(queries), truth, rejected)
    return answer_all(external_questions(validation, external_images, where, own), advance)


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
    return rank_all(_validation(index, where, vectors)[0], where, joint, untaught, advance)


def _validation(
    index: Index, where: Where | None, vectors: Path | None
) -> tuple[CrossValidation, OwnVectors | None]:
    validation = index.cross_validation()
    if vectors is None:
        return validation, None
    own = OwnVectors.load(vectors)
    return own.joined_to(validation, validation.snapshot.voters(where)), own

"""A curator's lists of duplicates and likely mislabels."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from leafindex.index.review import Findings
from leafindex.records import Record
from leafindex.server.bodies import Image, Pair, Review, Suspect
from leafindex.server.caller import Caller, Calling
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_PAGE
from leafindex.store.catalogue import Catalogue

router = APIRouter(tags=["Curate"])


@router.post("/review", status_code=202)
def start_review(caller: Calling, service: Serving) -> Review:
    """Go through the whole index in the background, unless that is already under way."""
    caller.require("curate")
    service.reviewer.start()
    return get_review(caller, service)


@router.get("/review")
def get_review(
    caller: Calling, service: Serving, limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100
) -> Review:
    """What the latest pass has found so far, less what has been dealt with since."""
    caller.require("curate")
    findings, catalogue = service.reviewer.findings, service.engine.catalogue()
    state = findings.state  # read first, so that "done" never comes with unfinished lists
    pairs = list(islice(_pairs(findings, catalogue, caller), limit + 1))
    suspects = list(islice(_suspects(findings, catalogue, caller), limit + 1))
    return Review(
        state=state,
        progress=1 if state == "done" else min(1, findings.done / max(1, findings.steps)),
        duplicates=pairs[:limit],
        mislabels=suspects[:limit],
        more=max(len(pairs), len(suspects)) > limit,
    )


def _pairs(findings: Findings, catalogue: Catalogue, caller: Caller) -> Iterator[Pair]:
    for pair in findings.duplicates:
        earlier, later = _current(catalogue, pair.earlier.id), _current(catalogue, pair.later.id)
        if earlier and later:
            yield Pair(earlier=caller.view(earlier, Image), later=caller.view(later, Image))


def _suspects(findings: Findings, catalogue: Catalogue, caller: Caller) -> Iterator[Suspect]:
    """Least likely first. A label that a curator has set or confirmed is settled."""
    for check in sorted(findings.suspects, key=lambda check: check.score):
        records = filter(None, (_current(catalogue, id) for id in check.ids))
        unsettled = [one for one in records if one.label == check.label and not one.relabelled]
        if unsettled:
            yield Suspect(
                images=[caller.view(record, Image) for record in unsettled],
                score=check.score,
                alternative=check.alternative,
                alternative_score=check.alternative_score,
            )


def _current(catalogue: Catalogue, id: str) -> Record | None:
    ordinal = catalogue.find(id)
    return None if ordinal is None else catalogue.records([ordinal])[0]

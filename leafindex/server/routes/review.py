"""A curator's lists of held contributions, duplicates and likely mislabels."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query

from leafindex.index import Index
from leafindex.server.bodies import Image, Pair, Review, Suspect
from leafindex.server.caller import Caller, Calling
from leafindex.server.reviewer import Findings
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_PAGE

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
    findings, index = service.reviewer.findings, service.index
    state = findings.state  # read first, so that "done" never comes with unfinished lists
    held = list(islice(index.held(), limit + 1))
    pairs = list(islice(_pairs(findings, index, caller), limit + 1))
    suspects = list(islice(_suspects(findings, index, caller), limit + 1))
    return Review(
        state=state,
        progress=findings.progress,
        held=[caller.view(record, Image) for record in held[:limit]],
        duplicates=pairs[:limit],
        mislabels=suspects[:limit],
        more=max(len(held), len(pairs), len(suspects)) > limit,
    )


def _pairs(findings: Findings, index: Index, caller: Caller) -> Iterator[Pair]:
    for pair in findings.duplicates:
        if len(both := index.get_each([pair.earlier.id, pair.later.id])) == 2:
            earlier, later = (caller.view(record, Image) for record in both.values())
            yield Pair(earlier=earlier, later=later, score=pair.score)


def _suspects(findings: Findings, index: Index, caller: Caller) -> Iterator[Suspect]:
    """Least likely first. A label that a curator has set or confirmed is settled."""
    for check in sorted(findings.suspects, key=lambda check: check.score):
        records = index.get_each(check.ids).values()
        unsettled = [
            one for one in records if one.label == check.label and not (one.relabelled or one.held)
        ]
        if unsettled:
            yield Suspect(
                images=[caller.view(record, Image) for record in unsettled],
                score=check.score,
                alternative=check.alternative,
                alternative_score=check.alternative_score,
                calibrated=check.calibrated,
            )

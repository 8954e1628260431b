"""Ask about an uploaded image."""

import base64
from typing import Annotated

from fastapi import APIRouter, File, Query, UploadFile
from pydantic import Field

from leafindex.coordinator.answers import Identification
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.identify import identify as identify_subjects
from leafindex.coordinator.search import search as search_subject
from leafindex.coordinator.subject import Subject
from leafindex.index import explain as explaining
from leafindex.records import Kind, Name
from leafindex.server.bodies import Explanation, Figure, Match, Matches
from leafindex.server.caller import Calling
from leafindex.server.parameters import Filtered, Strict
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_IMAGES, MAX_TOP
from leafindex.server.uploads import Upload

router = APIRouter(tags=["Ask"])

Top = Annotated[int, Field(ge=1, le=MAX_TOP)]


class OnePlant(Strict):
    image: Annotated[list[UploadFile], Field(min_length=1, max_length=MAX_IMAGES)]
    """Images of one plant."""


class OneImage(Strict):
    image: Annotated[list[UploadFile], Field(min_length=1, max_length=1)]


class IdentifyOptions(Filtered):
    top: Top = 5
    kind: Kind | None = None
    """How the images were taken. By default it is judged from each one."""
    channels: Name | None = None
    """Use only these, separated by commas."""

    @property
    def chosen(self) -> list[str] | None:
        return [name.strip() for name in self.channels.split(",")] if self.channels else None


class SearchOptions(IdentifyOptions):
    top: Top = 10


class ExplainOptions(Strict):
    example: Name
    """The id of the stored image to compare with."""
    kind: Kind | None = None


@router.post("/identify")
async def identify(
    form: Annotated[OnePlant, File()],
    options: Annotated[IdentifyOptions, Query()],
    caller: Calling,
    service: Serving,
) -> Identification:
    """Which plant is this?"""
    where = caller.filter(options.where)
    return await service.ask(
        form.image,
        options.kind,
        lambda snapshot, subjects: identify_subjects(
            snapshot, subjects, snapshot.voters(where), top=options.top, channels=options.chosen
        ),
    )


@router.post("/search", response_model_exclude_unset=True)
async def search(
    form: Annotated[OneImage, File()],
    options: Annotated[SearchOptions, Query()],
    caller: Calling,
    service: Serving,
) -> Matches:
    """Which images are like this one?"""
    where = caller.filter(options.where)

    def question(snapshot: Snapshot, subjects: list[Subject]) -> Matches:
        catalogue = snapshot.catalogue
        allowed = catalogue.matching(where)
        found = search_subject(
            snapshot, subjects[0], allowed, top=options.top, channels=options.chosen
        )
        records = catalogue.records([catalogue.resolve(match.id) for match in found.matches])
        matches = [
            caller.view(record, Match, score=match.score, duplicate=match.duplicate)
            for match, record in zip(found.matches, records, strict=True)
        ]
        return Matches(
            query=found.query, matches=matches, channels=found.channels, missing=found.missing
        )

    return await service.ask(form.image, options.kind, question)


@router.post("/explain")
async def explain(
    form: Annotated[OneImage, File()],
    options: Annotated[ExplainOptions, Query()],
    _: Calling,
    service: Serving,
) -> Explanation:
    """The outlines of this leaf and a stored one, and the local matches between them."""

    def compare() -> Explanation:
        upload = Upload.read(form.image[0])
        query, example = explaining.explain(
            service.engine, upload.data, upload.name, options.kind, options.example
        )
        return Explanation(query=_figure(query), example=_figure(example))

    return await service.explanations.run(compare)


def _figure(figure: explaining.Figure) -> Figure:
    return Figure(
        picture=f"data:image/jpeg;base64,{base64.b64encode(figure.jpeg).decode()}",
        size=figure.size,
        outline=figure.outline.round(4).tolist(),
        points=figure.points.round(4).tolist(),
    )

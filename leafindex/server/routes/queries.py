"""Ask about an uploaded image."""

import base64
from typing import Annotated, Any

from fastapi import APIRouter, File, Query, UploadFile
from pydantic import Field

from leafindex import index
from leafindex.index import Identification, NamedImage
from leafindex.records import Kind, Name
from leafindex.server.bodies import Explanation, Figure, Filtered, Match, Matches, Strict
from leafindex.server.caller import Caller, Calling
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_IMAGES, MAX_TOP
from leafindex.server.uploads import read_upload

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
    """How the images were taken. By default it is told from each one."""
    channels: Name | None = None
    """Use only these, separated by commas."""

    def of(self, caller: Caller) -> dict[str, Any]:
        """As `Index` takes them."""
        channels = [name.strip() for name in self.channels.split(",")] if self.channels else None
        return dict(self) | {"channels": channels, "where": caller.filter(self.where)}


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
    given = options.of(caller)
    return await service.ask(form.image, lambda images: service.index.identify(images, **given))


@router.post("/search", response_model_exclude_unset=True)
async def search(
    form: Annotated[OneImage, File()],
    options: Annotated[SearchOptions, Query()],
    caller: Calling,
    service: Serving,
) -> Matches:
    """Which images are like this one?"""
    given = options.of(caller)

    def question(images: list[NamedImage]) -> Matches:
        found = service.index.search(images[0], **given)
        records = service.index.get_each(match.id for match in found.matches)
        matches = [
            caller.view(records[match.id], Match, score=match.score, duplicate=match.duplicate)
            for match in found.matches
            if match.id in records
        ]
        return Matches(
            query=found.query, matches=matches, channels=found.channels, missing=found.missing
        )

    return await service.ask(form.image, question)


@router.post("/explain")
async def explain(
    form: Annotated[OneImage, File()],
    options: Annotated[ExplainOptions, Query()],
    _: Calling,
    service: Serving,
) -> Explanation:
    """The outlines of this leaf and a stored one, and the local matches between them."""

    def compare() -> Explanation:
        upload = read_upload(form.image[0])
        query, example = service.index.explain(upload, options.example, kind=options.kind)
        return Explanation(query=_figure(query), example=_figure(example))

    return await service.explanations.run(compare)


def _figure(figure: index.Figure) -> Figure:
    return Figure(
        picture=f"data:image/jpeg;base64,{base64.b64encode(figure.jpeg).decode()}",
        size=figure.size,
        outline=figure.outline.round(4).tolist(),
        points=figure.points.round(4).tolist(),
    )

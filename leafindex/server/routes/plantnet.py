"""Pl@ntNet's identification request and reply, so that its clients only change their base URL."""

import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, File, Form, HTTPException, Query, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from leafindex.coordinator.answers import Identification, Prediction
from leafindex.coordinator.follower import Snapshot
from leafindex.coordinator.identify import identify
from leafindex.coordinator.subject import Subject
from leafindex.server.bodies import Image
from leafindex.server.caller import Calling
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_IMAGES, MAX_TOP

_DEFAULT_RESULTS = 10


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Failure(_Camel):
    status_code: int
    error: str
    message: str


class Asked(_Camel):
    project: str
    images: list[str]
    organs: list[str]
    include_related_images: bool
    no_reject: bool


class ScientificName(_Camel):
    scientific_name_without_author: str
    scientific_name_authorship: str = ""
    scientific_name: str


class Species(ScientificName):
    genus: ScientificName
    family: ScientificName
    common_names: list[str]


class Date(_Camel):
    timestamp: int | None
    string: str


class Related(_Camel):
    organ: Literal["leaf"] = "leaf"
    author: str
    license: str
    citation: str
    date: Date
    url: dict[Literal["o", "m", "s"], str]


class Result(_Camel):
    score: float
    species: Species
    images: list[Related] = Field([], exclude_if=lambda images: not images)


class Reply(_Camel):
    query: Asked
    language: str
    prefered_referential: str
    best_match: str
    results: list[Result]
    version: str
    remaining_identification_requests: int


router = APIRouter(
    tags=["Pl@ntNet"], responses={"4XX": {"model": Failure}, 503: {"model": Failure}}
)


@router.post("/identify/{project}")
async def identify_as_plantnet(
    project: str,
    request: Request,
    caller: Calling,
    service: Serving,
    images: Annotated[list[UploadFile], File(min_length=1, max_length=MAX_IMAGES)],
    organs: Annotated[list[str], Form(default_factory=list)],
    related: Annotated[bool, Query(alias="include-related-images")] = False,
    no_reject: Annotated[bool, Query(alias="no-reject")] = False,
    count: Annotated[int, Query(alias="nb-results", ge=1)] = _DEFAULT_RESULTS,
    lang: Annotated[str, Query(max_length=20)] = "en",
) -> Reply:
    """Every `project` means this index. The key may also travel as `api-key` in the query."""
    if organs and len(organs) != len(images):
        raise HTTPException(400, f"{len(organs)} organs for {len(images)} images: give one each")

    def question(snapshot: Snapshot, subjects: list[Subject]) -> Reply:
        catalogue = snapshot.catalogue
        found = identify(snapshot, subjects, snapshot.voters(), top=MAX_TOP)
        if not found.predictions or (_seems_unknown(found) and not no_reject):
            raise HTTPException(404, "Species not found")
        results = []
        for prediction in found.predictions[:count]:
            records = catalogue.records([catalogue.resolve(id) for id in prediction.examples])
            examples = [caller.view(record, Image) for record in records]
            base = str(request.base_url).rstrip("/")
            shown = [_related(example, base) for example in examples] if related else []
            species = _species(prediction, examples)
            results.append(Result(score=prediction.score, species=species, images=shown))
        return Reply(
            query=Asked(
                project=project,
                images=[subject.name for subject in subjects],
                organs=organs or ["auto"] * len(images),
                include_related_images=related,
                no_reject=no_reject,
            ),
            language=lang,
            prefered_referential=project,
            best_match=found.predictions[0].label,
            results=results,
            version=f"leafindex {request.app.version} (commit {catalogue.state.commit})",
            remaining_identification_requests=caller.requests_left,
        )

    return await service.ask(images, None, question)


def _seems_unknown(found: Identification) -> bool:
    """A close call is still an answer; "none of these" being likeliest of all is not."""
    scores = [prediction.score for prediction in found.predictions]
    return not found.confident and 1 - sum(scores) > scores[0]


def _species(prediction: Prediction, examples: list[Image]) -> Species:
    genus = next((one.genus for one in examples if one.genus), "")
    family = next((one.family for one in examples if one.family), "")
    common = (name for one in examples if (name := one.extra.get("common_name")))
    return Species(
        **dict(_name(prediction.label)),
        genus=_name(genus),
        family=_name(family),
        common_names=list(dict.fromkeys(common)),
    )


def _name(text: str) -> ScientificName:
    return ScientificName(scientific_name_without_author=text, scientific_name=text)


def _related(image: Image, base: str) -> Related:
    author, license, link = image.contributor or "", image.license or "", base + image.thumbnail
    date = Date(timestamp=None, string="")
    if day := image.date:
        milliseconds = (day - datetime.date(1970, 1, 1)).days * 86_400_000
        date = Date(timestamp=milliseconds, string=f"{day:%B} {day.day}, {day.year}")
    return Related(
        author=author,
        license=license,
        citation=", ".join(filter(None, (author, license))),
        date=date,
        url={"o": link, "m": link, "s": link},
    )

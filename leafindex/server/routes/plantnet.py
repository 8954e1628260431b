"""Pl@ntNet's identification request and reply, so that its clients only change their base URL."""

import datetime
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, File, Form, HTTPException, Query, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from leafindex.index import Identification, LabelTaxonomy, NamedImage
from leafindex.server.bodies import Image
from leafindex.server.caller import Calling
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_IMAGES, MAX_TOP

_DEFAULT_RESULTS = 10


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Failure(Camel):
    status_code: int
    error: str
    message: str


class Asked(Camel):
    project: str
    images: list[str]
    organs: list[str]
    include_related_images: bool
    no_reject: bool


class ScientificName(Camel):
    scientific_name_without_author: str
    scientific_name_authorship: str = ""
    scientific_name: str


class Species(ScientificName):
    genus: ScientificName
    family: ScientificName
    common_names: list[str]


class Date(Camel):
    timestamp: int | None
    string: str


class Related(Camel):
    organ: Literal["leaf"] = "leaf"
    author: str
    license: str
    citation: str
    date: Date
    url: dict[Literal["o", "m", "s"], str]


class Reference(Camel):
    id: str | None
    """Null when no record gives one. The key stays, because clients index into it."""


class Result(Camel):
    score: float
    species: Species
    images: list[Related] = Field([], exclude_if=lambda images: not images)
    gbif: Reference
    powo: Reference


class Reply(Camel):
    query: Asked
    language: str
    prefered_referential: str
    best_match: str
    results: list[Result]
    version: str
    remaining_identification_requests: int


@dataclass
class Options:
    project: str
    request: Request
    caller: Calling
    related: Annotated[bool, Query(alias="include-related-images")] = False
    no_reject: Annotated[bool, Query(alias="no-reject")] = False
    count: Annotated[int, Query(alias="nb-results", ge=1)] = _DEFAULT_RESULTS
    lang: Annotated[str, Query(max_length=20)] = "en"


FAILURES: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure}, 503: {"model": Failure}}

router = APIRouter(tags=["Pl@ntNet"], responses=FAILURES)


@router.post("/identify/{project}")
async def identify_as_plantnet(
    options: Annotated[Options, Depends()],
    service: Serving,
    images: Annotated[list[UploadFile], File(min_length=1, max_length=MAX_IMAGES)],
    organs: Annotated[list[str], Form(default_factory=list)],
) -> Reply:
    """Every `project` means this index. The key may also travel as `api-key` in the query."""
    return await _identify(service, images, _one_each(organs, len(images)), options)


@router.get("/identify/{project}")
async def identify_urls_as_plantnet(
    options: Annotated[Options, Depends()],
    service: Serving,
    images: Annotated[list[str], Query(min_length=1, max_length=MAX_IMAGES)],
    organs: Annotated[list[str], Query(default_factory=list)],
) -> Reply:
    """`images` are URLs. Refused unless the server was started with `--allow-urls`."""
    organs = _one_each(organs, len(images))
    async with service.image_urls.downloaded(images) as files:
        return await _identify(service, files, organs, options)


def _one_each(organs: list[str], images: int) -> list[str]:
    if organs and len(organs) != images:
        raise HTTPException(400, f"{len(organs)} organs for {images} images: give one each")
    return organs or ["auto"] * images


async def _identify(
    service: Serving, images: list[UploadFile], organs: list[str], options: Options
) -> Reply:
    request, caller = options.request, options.caller

    def question(uploads: list[NamedImage]) -> Reply:
        found = service.index.identify(uploads, top=MAX_TOP)
        if not found.predictions or (_seems_unknown(found) and not options.no_reject):
            raise HTTPException(404, "Species not found")
        predictions, results = found.predictions[: options.count], []
        taxa = {one.label: one for one in service.index.taxa([one.label for one in predictions])}
        base = str(request.base_url).rstrip("/")
        for prediction in predictions:
            ids = prediction.examples if options.related else []
            records = service.index.get_each(ids).values()
            shown = [_related(caller.view(record, Image), base) for record in records]
            # The label's last image may have been removed since the vote.
            taxon = taxa.get(prediction.label) or LabelTaxonomy(prediction.label)
            results.append(
                Result(
                    score=prediction.score,
                    species=_species(taxon),
                    images=shown,
                    gbif=Reference(id=taxon.gbif_taxon_key),
                    powo=Reference(id=taxon.powo_id),
                )
            )
        return Reply(
            query=Asked(
                project=options.project,
                images=[upload.name for upload in uploads],
                organs=organs,
                include_related_images=options.related,
                no_reject=options.no_reject,
            ),
            language=options.lang,
            prefered_referential=options.project,
            best_match=found.predictions[0].label,
            results=results,
            version=f"leafindex {request.app.version} (commit {service.index.info().commit})",
            remaining_identification_requests=caller.requests_left,
        )

    return await service.ask(images, question)


def _seems_unknown(found: Identification) -> bool:
    """A close call is still an answer; "none of these" being likeliest of all is not."""
    scores = [prediction.score for prediction in found.predictions]
    return not found.confident and 1 - sum(scores) > scores[0]


def _species(taxon: LabelTaxonomy) -> Species:
    return Species(
        **dict(_name(taxon.label)),
        genus=_name(taxon.genus or ""),
        family=_name(taxon.family or ""),
        common_names=list(taxon.common_names),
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

"""Pl@ntNet's lists of projects, species and languages. The index is one project."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from leafindex.records import MAX_NAME_LENGTH
from leafindex.server.caller import Calling
from leafindex.server.routes.plantnet import FAILURES, Camel
from leafindex.server.service import Serving

_GBIF_KEY_DIGITS = 15  # a JavaScript client would round a longer number


class Project(Camel):
    id: str
    title: str
    description: str
    species_count: int


class ListedSpecies(Camel):
    id: str
    scientific_name_without_author: str
    scientific_name_authorship: str = ""
    genus: str
    family: str
    common_names: list[str]
    gbif_id: int | None
    """A number here, though it is text in an identification."""
    powo_id: str | None
    iucn_category: None = None


router = APIRouter(tags=["Pl@ntNet"], responses=FAILURES)


@router.get("/languages")
async def list_languages(_: Calling) -> list[str]:
    """Names are never translated, so there is only the default."""
    return ["en"]


@router.get("/projects")
def list_projects(_: Calling, service: Serving) -> list[Project]:
    count, description = service.index.info().labels, "Every label of this index"
    return [Project(id="all", title="leafindex", description=description, species_count=count)]


@router.get("/species")
def list_species(
    _: Calling,
    service: Serving,
    prefix: Annotated[str, Query(max_length=MAX_NAME_LENGTH)] = "",
    page: Annotated[int | None, Query(ge=1)] = None,
    size: Annotated[int | None, Query(alias="pageSize", ge=1)] = None,
) -> list[ListedSpecies]:
    """Every label in alphabetical order, unless both `page` and `pageSize` are given."""
    wanted = prefix.casefold()
    labels = [label for label in service.index.labels() if label.casefold().startswith(wanted)]
    if page and size:
        labels = labels[(page - 1) * size : page * size]
    return [
        ListedSpecies(
            id=taxon.label,
            scientific_name_without_author=taxon.label,
            genus=taxon.genus or "",
            family=taxon.family or "",
            common_names=list(taxon.common_names),
            gbif_id=_number(taxon.gbif_taxon_key or ""),
            powo_id=taxon.powo_id,
        )
        for taxon in service.index.taxa(labels)
    ]


@router.get("/projects/{project}/species")
def list_project_species(
    project: str, species: Annotated[list[ListedSpecies], Depends(list_species)]
) -> list[ListedSpecies]:
    """Every `project` means this index."""
    return species


def _number(key: str) -> int | None:
    return int(key) if key.isdecimal() and len(key) <= _GBIF_KEY_DIGITS else None

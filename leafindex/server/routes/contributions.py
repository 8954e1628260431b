"""Add, change and remove images. Each is durable, and seen by the next query, once answered."""

import logging
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, File, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from leafindex.errors import BadInputError, LeafIndexError, RemovedError
from leafindex.index.review import vet
from leafindex.ingest.single import add_one
from leafindex.records import Details, Record, image_id, parse_details
from leafindex.server.bodies import Contribution, Image
from leafindex.server.caller import Caller, Calling
from leafindex.server.parameters import Strict
from leafindex.server.service import Service, Serving
from leafindex.server.uploads import Upload
from leafindex.store.aliases import read_aliases
from leafindex.store.catalogue import Catalogue

router = APIRouter(tags=["Contribute"])

_SOURCE = "upload"

_log = logging.getLogger(__name__)


class Submission(BaseModel):
    """An image and its record. Any other field is kept as a further column."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str]

    image: Annotated[list[UploadFile], Field(min_length=1, max_length=1)]
    label: str = ""
    contributor: str = ""
    license: str = ""
    external_id: str = ""
    plant: str = ""
    genus: str = ""
    family: str = ""
    kind: Annotated[str, Field(description="scan, scan-like or photograph")] = ""
    date: Annotated[str, Field(description="YYYY-MM-DD")] = ""
    latitude: str = ""
    longitude: str = ""


@router.post(
    "/images",
    status_code=201,
    response_model_exclude_unset=True,
    responses={200: {"model": Contribution, "description": "The index already had these bytes"}},
)
async def add_image(
    form: Annotated[Submission, File()],
    _: Annotated[Strict, Query()],
    response: Response,
    caller: Calling,
    service: Serving,
) -> Contribution:
    """The reply names near-duplicates, and says whether the index agrees with the label."""
    caller.require("contribute")

    def contribute() -> Contribution:
        upload = Upload.read(form.image[0])
        details = parse_details(form.model_dump(exclude={"image"}), upload.name)
        with service.metrics.stages.labels("insert").time():
            record, is_new = _insert(service, caller, upload, details)
        response.status_code = 201 if is_new else 200
        response.headers["Location"] = f"/v1/images/{record.id}"
        try:
            with service.metrics.stages.labels("vet").time():
                claimed = service.index.aliases().get(details.label or "", details.label)
                copies, check = vet(service.engine.snapshot(), record.id, upload.name, claimed)
        except (LeafIndexError, OSError) as error:  # the image is in, and the reply must say so
            _log.warning("%s was added unchecked: %s", record.id, error)
            return caller.view(record, Contribution, duplicates=None, check=None)
        duplicates = [caller.view(copy, Image) for copy in copies]
        return caller.view(record, Contribution, duplicates=duplicates, check=check)

    return await service.inserts.run(contribute)


@router.patch("/images/{id:path}", response_model_exclude_unset=True)
async def change_image(id: str, changes: Details, caller: Calling, service: Serving) -> Image:
    """Only the fields that are sent change. Null clears one; in `extra`, an empty text does."""
    caller.require("contribute")
    return await service.edits.run(lambda: _change(service, caller, id, changes))


@router.delete("/images/{id:path}", status_code=204)
async def remove_image(id: str, caller: Calling, service: Serving) -> None:
    """It stays out until `leafindex restore` lets it back in."""
    caller.require("contribute")
    await service.edits.run(lambda: service.index.remove(_changeable(service, caller, id).id))


def _change(service: Service, caller: Caller, id: str, changes: Details) -> Image:
    target = _changeable(service, caller, id)
    sent = changes.model_dump(exclude_unset=True, exclude={"extra"})
    cleaned = parse_details(sent, id)
    _check_external_id(service.engine.catalogue(), caller, cleaned.external_id)

    def change(record: Record) -> Record:
        if "label" in sent:
            relabel = Record.with_label if caller.curates else _with_claim
            record = relabel(record, cleaned.label)
        fields: dict[str, Any] = {name: getattr(cleaned, name) for name in sent}
        extra = {name: text for name, text in (record.extra | changes.extra).items() if text}
        return Record.model_validate(dict(record) | fields | {"extra": extra})

    return caller.view(service.index.edit(target.id, change), Image)


def _insert(
    service: Service, caller: Caller, upload: Upload, details: Details
) -> tuple[Record, bool]:
    id, engine = image_id(upload.data), service.engine
    record = Record.new(id, details, _SOURCE, owner=caller.name)
    try:
        result = add_one(
            engine.store,
            partial(engine.extractor, serial=True),
            record.under_names(read_aliases(engine.store.refresh())),
            upload.data,
            # A second label would be a conflict, and so take a stranger's image out of the vote.
            may_merge=caller.may_change,
            check=lambda now: _check_external_id(now, caller, details.external_id),
        )
    except BadInputError as error:
        raise BadInputError(upload.name, error.reason) from None
    except RemovedError:
        cause = f"this image was removed, and stays out until `leafindex restore {id}`"
        raise RemovedError(f"{upload.name}: {cause}") from None
    engine.wrote()  # even if nothing was written: another process may only just have added it
    return result


def _changeable(service: Service, caller: Caller, id: str) -> Record:
    record = service.index.get(id)
    if not caller.may_change(record):
        raise HTTPException(403, "only a curator can change an image that someone else added")
    return record


def _check_external_id(catalogue: Catalogue, caller: Caller, external_id: str | None) -> None:
    """A second image under someone else's external id would make theirs unreachable by it."""
    if external_id and not caller.curates:
        named = catalogue.versions.named("external_id", external_id)
        live = [at for at in named if at < len(catalogue.alive) and catalogue.alive[at]]
        if not all(map(caller.may_change, catalogue.records(live))):
            raise HTTPException(409, f"someone else's image has the external id {external_id!r}")


def _with_claim(record: Record, label: str | None) -> Record:
    """A contributor's new label is still a claim: open to review, and below a curator's ruling."""
    origins = tuple(
        origin.model_copy(update={"label": label}) if origin.source == _SOURCE else origin
        for origin in record.origins
    )
    changes = {"origins": origins, "relabelled": record.relabelled}
    claimed = record.with_label(label).model_copy(update=changes)
    if claimed.conflict or (record.relabelled and label != record.label):
        raise HTTPException(403, "a curator or another source set this label: ask a curator")
    return claimed

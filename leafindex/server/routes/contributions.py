"""Add, change and remove images. Each is durable, and seen by the next query, once answered."""

from typing import Annotated

from fastapi import APIRouter, File, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from leafindex.records import Details
from leafindex.server.bodies import Contribution, Image, Strict
from leafindex.server.caller import Calling
from leafindex.server.service import Serving
from leafindex.server.uploads import read_upload

router = APIRouter(tags=["Contribute"])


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
    """The reply names copies, says whether the index agrees with the label and, if it is `held`, why."""
    by, fields = caller.contributor(), form.model_dump(exclude={"image"})
    done = await service.inserts.run(
        lambda: service.index.contribute(read_upload(form.image[0]), fields, by=by)
    )
    response.status_code = 201 if done.is_new else 200
    response.headers["Location"] = f"/v1/images/{done.record.id}"
    copies = (
        None if done.duplicates is None else [caller.view(one, Image) for one in done.duplicates]
    )
    return caller.view(done.record, Contribution, duplicates=copies, check=done.check)


@router.post("/images/{id:path}/restore", response_model_exclude_unset=True)
async def restore_image(id: str, caller: Calling, service: Serving) -> Image:
    """Undo a removal: one's own or, for a curator, any."""
    by = caller.contributor()
    if not (back := await service.edits.run(lambda: service.index.restore(id, by=by))):
        raise HTTPException(410, "this image was erased; it can now be added again")
    return caller.view(back[0], Image)


@router.patch("/images/{id:path}", response_model_exclude_unset=True)
async def change_image(id: str, changes: Details, caller: Calling, service: Serving) -> Image:
    """Only the fields that are sent change. Null clears one; in `extra`, an empty text does."""
    by, sent = caller.contributor(), changes.model_dump(exclude_unset=True)
    return caller.view(await service.edits.run(lambda: service.index.edit(id, sent, by=by)), Image)


@router.delete("/images/{id:path}", status_code=204)
async def remove_image(id: str, caller: Calling, service: Serving) -> None:
    """It can be restored for 30 days. Of an image that the collection holds too, only the upload goes."""
    by = caller.contributor()
    await service.edits.run(lambda: service.index.remove(id, by=by))

"""Read records, thumbnails and labels."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from leafindex.index import UPLOAD
from leafindex.records import MAX_NAME_LENGTH, Name
from leafindex.server.bodies import Filtered, Image, Images, LabelCount, Labels, Status, Strict
from leafindex.server.caller import Calling
from leafindex.server.service import Serving
from leafindex.server.settings import MAX_PAGE, MAX_TOP

router = APIRouter(tags=["Browse"])

Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Position = Annotated[int, Field(ge=0, lt=1 << 32)]
Words = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]


class ImageOptions(Filtered):
    label: Words | None = None
    """Short for `where=label=…`. Empty for images that have none."""
    id: list[Name] = Field([], max_length=MAX_TOP)
    """Only these, such as a prediction's examples."""
    mine: bool = False
    """Only what this key contributed."""
    limit: Limit = 100
    before: Position | None = None
    """The `next` of the page before."""


class LabelOptions(Strict):
    contains: Words = ""
    """Only labels with this text in them, whatever its case."""
    limit: Limit = MAX_PAGE
    offset: Position = 0


@router.get("/images", response_model_exclude_unset=True)
def list_images(
    options: Annotated[ImageOptions, Query()], caller: Calling, service: Serving
) -> Images:
    """Newest first."""
    by_label = [] if options.label is None else [f"label={options.label}"]
    where = caller.filter([*options.where, *by_label])
    if options.mine:
        field, own = ("owner", caller.name) if caller.name else ("source", UPLOAD)
        where[field] = [own] if own in where.get(field, [own]) else []
    page = service.index.page(where, ids=options.id, limit=options.limit, before=options.before)
    images = [caller.view(record, Image) for record in page.records]
    return Images(images=images, total=page.total, next=page.next)


# `path`, because an external id may hold slashes. This route must therefore come first.
@router.get(
    "/images/{id:path}/thumbnail",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def thumbnail(id: str, _: Calling, service: Serving) -> Response:
    """At most 320 pixels a side, made from the pixels alone."""
    jpeg = await service.thumbnails.run(lambda: service.index.thumbnail(id))
    headers = {"Cache-Control": "private, max-age=300"}
    return Response(jpeg, media_type="image/jpeg", headers=headers)


@router.get("/images/{id:path}", response_model_exclude_unset=True)
def get_image(id: str, caller: Calling, service: Serving) -> Image:
    """By id or external id, as wherever an id is asked for."""
    return caller.view(service.index.get(id), Image)


@router.get("/labels")
def list_labels(
    options: Annotated[LabelOptions, Query()], caller: Calling, service: Serving
) -> Labels:
    """In alphabetical order, each with its first image."""
    wanted = options.contains.casefold()
    found = [one for one in service.index.label_summaries() if wanted in one.label.casefold()]
    page = [
        LabelCount(label=one.label, images=one.images, thumbnail=caller.link(one.example))
        for one in found[options.offset :][: options.limit]
    ]
    return Labels(labels=page, total=len(found))


@router.get("/status")
def status(caller: Calling, service: Serving) -> Status:
    """The caller's role, and the size of the index."""
    info = service.index.info()
    return Status(
        name=caller.name,
        role=caller.role,
        images=info.images,
        labels=info.labels,
        channels=info.channels,
    )

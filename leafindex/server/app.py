"""Put the routes, the gate and the page together."""

import mimetypes
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from leafindex.records import MAX_TEXT_LENGTH
from leafindex.server.bodies import Problem
from leafindex.server.gate import Gate
from leafindex.server.keys import Keyring
from leafindex.server.refusals import answer_errors
from leafindex.server.routes import (
    browsing,
    contributions,
    health,
    plantnet,
    plantnet_taxonomy,
    queries,
    review,
)
from leafindex.server.service import Service
from leafindex.server.settings import MAX_BODY_BYTES, MAX_FORM_FIELDS, MAX_IMAGES, Settings

_PAGE = Path(__file__).parent / "page"
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, 503: {"model": Problem}}

mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and modules insist


def create_app(service: Service, settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="leafindex",
        version=version("leafindex"),
        summary="Identify, search and contribute leaf images.",
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        form_limits={
            "max_files": MAX_IMAGES,
            "max_fields": MAX_FORM_FIELDS,
            "max_part_size": 4 * MAX_TEXT_LENGTH,  # in UTF-8, at worst
        },
        # Traces would hold each URL, and with it the key of a Pl@ntNet client.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    answer_errors(app)
    for routes in (queries, browsing, contributions, review):
        app.include_router(routes.router, prefix="/v1", responses=_PROBLEMS)
    for routes in (plantnet, plantnet_taxonomy):
        app.include_router(routes.router, prefix="/v2")
    app.include_router(health.router, responses=_PROBLEMS)
    app.mount("/page", StaticFiles(directory=_PAGE), name="page")

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html")

    # The last one added sees a request first.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    keyring = Keyring(settings.keys) if settings.keys else None
    app.add_middleware(Gate, service=service, settings=settings, keyring=keyring)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST", "PATCH", "DELETE"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After", "Location"],
        )
    return app

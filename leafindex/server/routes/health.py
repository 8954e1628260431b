"""What an orchestrator and a monitor ask."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from leafindex.server.caller import Calling
from leafindex.server.service import Serving

router = APIRouter(tags=["Operate"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process answers."""
    return {"status": "alive"}


@router.get("/readyz")
def ready(service: Serving) -> dict[str, str]:
    """503 until the index is loaded and the models are warm, and once another index has taken its place."""
    service.require_ready()
    len(service.index)
    return {"status": "ready"}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(_: Calling, service: Serving) -> Response:
    """For Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

"""Turn every error into a status and a sentence."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from leafindex.errors import (
    BadInputError,
    ForbiddenError,
    LeafIndexError,
    NotFoundError,
    RemovedError,
    TakenError,
    UsageError,
)
from leafindex.records import printable
from leafindex.server.settings import MAX_BODY_BYTES

_STATUSES = {
    BadInputError: 422,
    UsageError: 400,
    NotFoundError: 404,
    RemovedError: 409,
    ForbiddenError: 403,
    TakenError: 409,
}

_log = logging.getLogger(__name__)


def try_later(status: int, cause: str, seconds: int = 1) -> HTTPException:
    return HTTPException(status, cause, {"Retry-After": str(seconds)})


def too_large(what: str, limit: int) -> HTTPException:
    return HTTPException(413, f"{what} is larger than the limit of {limit >> 20} MiB")


def answer_errors(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, ValidationError, LeafIndexError, OSError):
        app.add_exception_handler(kind, refuse)


async def refuse(request: Request, error: Exception) -> JSONResponse:
    refusal = _as_http(error)
    status, cause = refusal.status_code, printable(refusal.detail)
    if not request.scope["path"].startswith("/v2/"):
        return JSONResponse({"detail": cause}, status, refusal.headers)
    status = 400 if status == 422 else status
    body = {"statusCode": status, "error": HTTPStatus(status).phrase, "message": cause}
    return JSONResponse(body, status, refusal.headers)


def _as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        # Starlette counts a body of no declared length as it arrives, and names no limit.
        unnamed = error.detail == "Content Too Large"
        return too_large("the request", MAX_BODY_BYTES) if unnamed else error
    if isinstance(error, RequestValidationError | ValidationError):
        causes = (
            f"{'.'.join(str(part)[:60] for part in problem['loc'])}: {problem['msg']}"
            for problem in error.errors()[:5]
        )
        return HTTPException(422, "; ".join(causes))
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return HTTPException(status, str(error))
    # These name paths and hosts, which are for the operator alone.
    _log.warning("Could not answer: %s", error)
    return try_later(503, "the index cannot be reached just now; the server's log says why", 5)

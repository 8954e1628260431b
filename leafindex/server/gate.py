"""Admit or refuse a request by its headers alone, and account for it afterwards."""

import logging
import math
import re
import time
from urllib.parse import quote

import limits
from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leafindex.server.caller import Caller
from leafindex.server.keys import Key, Keyring
from leafindex.server.refusals import refuse, too_large, try_later
from leafindex.server.service import Service
from leafindex.server.settings import MAX_BODY_BYTES, MAX_JSON_BYTES, PUBLIC_FIELDS, Settings

_API = ("/v1/", "/v2/")
_THUMBNAIL = re.compile(r"/v1/images/([0-9a-f]+)/thumbnail")
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"

_log = logging.getLogger(__name__)


class Gate:
    def __init__(
        self, app: ASGIApp, service: Service, settings: Settings, keyring: Keyring | None
    ) -> None:
        self._app, self._service, self._keyring = app, service, keyring
        self._public_fields = PUBLIC_FIELDS + settings.shared_fields
        self._rate = limits.RateLimitItemPerMinute(settings.rate)
        self._limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, started, status = Request(scope), time.perf_counter(), 500

        async def send_guarded(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                self._protect(scope["path"], MutableHeaders(scope=message))
            await send(message)

        answer = self._app
        try:
            self._admit(request)
        except AnyHTTPException as refusal:
            answer = await refuse(request, refusal)
        try:
            return await answer(scope, receive, send_guarded)
        finally:
            self._account(request, status, time.perf_counter() - started)

    def _admit(self, request: Request) -> None:
        path = request.scope["path"]
        if self._keyring is None:
            _refuse_strangers(request)
        if path.startswith((*_API, "/metrics")):
            request.state.caller = self._caller(request)
        if path.startswith(_API):
            _check_length(request)
            self._service.require_ready()

    def _caller(self, request: Request) -> Caller:
        key, allowance = self._key(request, self._keyring) if self._keyring else (None, "calls")
        account = (key.name if key else "", allowance)
        within_rate = self._limiter.hit(self._rate, *account)
        window = self._limiter.get_window_stats(self._rate, *account)
        if not within_rate:
            wait = max(1, math.ceil(window.reset_time - time.time()))
            raise try_later(429, f"more than {self._rate.amount} requests a minute", wait)
        return Caller(key, self._public_fields, window.remaining)

    def _key(self, request: Request, keyring: Keyring) -> tuple[Key, str]:
        """Links have an allowance of their own, so that whoever is shown one cannot spend the key's."""
        path, query = request.scope["path"], request.query_params
        linked = _THUMBNAIL.fullmatch(path) if request.method == "GET" else None
        if linked and (key := keyring.signer(linked[1], query.get("signature", ""))):
            return key, "links"
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            secret = query.get("api-key", "") if path.startswith("/v2/") else ""
        if key := keyring.holder(secret.strip()):
            return key, "calls"
        cause = "the key is not valid" if secret else "send a key as `Authorization: Bearer KEY`"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    def _protect(self, path: str, headers: MutableHeaders) -> None:
        headers["Content-Security-Policy"] = _DOCS_POLICY if path == "/docs" else _POLICY
        headers["X-Content-Type-Options"] = "nosniff"
        headers["Referrer-Policy"] = "same-origin"
        headers.setdefault("Cache-Control", "no-store" if path.startswith(_API) else "no-cache")
        if self._keyring is None:
            headers["Cross-Origin-Resource-Policy"] = "same-origin"

    def _account(self, request: Request, status: int, seconds: float) -> None:
        path, route = request.scope["path"], request.scope.get("route")
        # Callers choose paths, so only the name of a route may become a metric's label.
        self._service.metrics.requests.labels(route.name if route else "", status).observe(seconds)
        if path.startswith(_API) and not (status == 200 and path.endswith("/thumbnail")):
            caller = getattr(request.state, "caller", None)
            who = caller.name if caller and caller.name else "-"
            # Never the query string: Pl@ntNet's clients put their key there.
            shown = quote(re.split(r"[?&;]", path)[0][:200])
            _log.info("%s %s %s %d %.0f ms", who, request.method, shown, status, seconds * 1000)


def _refuse_strangers(request: Request) -> None:
    """With no keys, being on this machine is the credential, and a browser lends it to any site."""
    headers = request.headers
    host = headers.get("host", "")
    if not _LOOPBACK_HOST.fullmatch(host) or any(name in headers for name in _PROXY_HEADERS):
        raise HTTPException(403, "a server with no keys answers only as localhost, with no proxy")
    own_origin = f"http://{host}"
    opens_page = request.scope["path"] in ("/", "/docs") and request.method == "GET"
    from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if headers.get("origin", own_origin) != own_origin or (from_elsewhere and not opens_page):
        raise HTTPException(403, "a server with no keys does not answer other sites' pages")


def _check_length(request: Request) -> None:
    uploads = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    limit = MAX_BODY_BYTES if uploads else MAX_JSON_BYTES
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large("the request" if uploads else "a body that is not multipart", limit)
    if not uploads and "transfer-encoding" in request.headers:
        raise HTTPException(411, "a body that is not multipart needs a Content-Length")

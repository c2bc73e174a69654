"""What happens around every request. Plain ASGI, so that audio passes through unbuffered."""

import asyncio
import logging
import re
import secrets
import time
from contextlib import suppress
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso_common.telemetry import Span, Telemetry, measures
from sayso_common.tidying import Tidier
from sayso_gateway.backends import Origin
from sayso_gateway.concurrency import ConcurrencyLimit
from sayso_gateway.errors import ApiError
from sayso_gateway.replies import error_reply
from sayso_gateway.settings import GatewaySettings

log = logging.getLogger("sayso.gateway")

# A body that stops arriving for this long gives its place in the queue back.
STALLED_BODY_SECONDS = 60
# A browser drops what its page has not yet read when a transfer breaks, and with it the error event.
BROWSER_GRACE_SECONDS = 5
# These can be read without a key. Open WebUI sends none for the two lists.
PUBLIC_PATHS = frozenset(
    [
        "/",
        "/health",
        "/health/ready",
        "/docs",
        "/openapi.json",
        "/v1",
        "/v1/",
        "/v1/audio/models",
        "/v1/audio/voices",
    ]
)
# So can the files of the page at `/`, which is where a person types the key.
PAGE_FILES = "/page/"
# A browser cannot give a socket headers, so it offers its key as a subprotocol.
KEY_PROTOCOL = "openai-insecure-api-key."
_REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_METHODS = ("GET", "HEAD", "POST", "DELETE")
_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")


class _Stalled(ClientDisconnect):
    """The client is still connected, but has stopped reading."""


class Exchange:
    """Names a request, logs it, reports its failure, and stops its work when the client leaves."""

    def __init__(self, app: ASGIApp, telemetry: Telemetry, stall_seconds: float) -> None:
        self._app = app
        self._telemetry = telemetry
        self._stall_seconds = stall_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await _Exchange(scope, receive, send, self._telemetry, self._stall_seconds).run(self._app)
        else:
            await self._app(scope, receive, send)


class _Exchange:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, telemetry: Telemetry, stall_seconds: float
    ) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._telemetry, self._stall_seconds = telemetry, stall_seconds
        headers = Headers(scope=scope)
        offered = headers.get("x-request-id", "")
        self._id = offered if _REQUEST_ID.fullmatch(offered) else f"req_{secrets.token_hex(12)}"
        self._is_socket = scope["type"] == "websocket"
        self._method = scope.get("method", "GET")
        self._is_probe = scope["path"].startswith(("/health", "/metrics", "/v1/status", PAGE_FILES))
        self._span = Span() if self._is_probe else telemetry.span("HTTP", headers)
        scope["state"]["origin"] = Origin(self._id, self._span)
        self._is_from_page = "origin" in headers and not self._is_socket
        self._status = 0
        self._complete = False
        self._until_client_leaves = asyncio.timeout(None)
        self._watcher: asyncio.Task[None] | None = None

    async def run(self, app: ASGIApp) -> None:
        started = time.perf_counter()
        note = fault = ""
        try:
            await self._serve(app)
        except _Stalled:
            note = f" (the client read nothing for {self._stall_seconds:g} s)"
        except ClientDisconnect:
            note = "" if self._is_socket else " (the client left)"
        except ApiError as error:
            note = f" ({error.code}: {str(error)[:300]!r})" if error.status >= 500 else f" ({error.code})"
            fault = error.code if error.status >= 500 else ""
            await self._fail(error)
        except Exception:
            log.exception("%s failed", self._id)
            fault = "internal_error"
            await self._fail(ApiError(500, "The gateway failed; its log says why.", code=fault))
        method, path = self._method, self._scope["path"][:200]
        level = logging.DEBUG if self._is_probe else logging.INFO
        seconds = time.perf_counter() - started
        log.log(level, "%s %s %r %s in %.3f s%s", self._id, method, path, self._status or "-", seconds, note)
        if not self._is_probe:
            self._account(fault)
        if fault and self._is_from_page and not self._complete:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._receive(), BROWSER_GRACE_SECONDS)  # for the page to leave

    def _account(self, fault: str) -> None:
        """By route, never by path: a path is the caller's text, and has no bound."""
        route = getattr(self._scope.get("route"), "path", "")
        method = self._method if self._method in _METHODS else "_OTHER"
        operation = f"{method} {route}".strip()
        status = str(self._status) if self._complete else "broken" if fault else "abandoned"
        self._telemetry.record(measures.REQUESTS, 1, operation, status)
        self._span.rename(operation)
        self._span.describe(
            {
                "http.request.method": method,
                "http.route": route,
                "http.response.status_code": self._status,
                "sayso.request_id": self._id,
            }
        )
        self._span.end(fault)

    async def _serve(self, app: ASGIApp) -> None:
        try:
            async with self._until_client_leaves:
                await app(self._scope, self._receive if self._is_socket else self.receive, self.send)
        except TimeoutError:
            if self._until_client_leaves.expired():
                raise ClientDisconnect from None
            raise
        finally:
            if self._watcher:
                self._watcher.cancel()

    async def _fail(self, error: ApiError) -> None:
        # Once the status is out, an unfinished reply makes the server break the transfer.
        if not self._status:
            await error_reply(error)(self._scope, self._receive, self.send)

    async def _watch(self) -> None:
        await self._receive()  # After the body, the only message is the disconnect.
        if not self._complete:
            self._until_client_leaves.reschedule(0)

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(STALLED_BODY_SECONDS):
                message = await self._receive()
        except TimeoutError:
            problem = f"No more of the body came for {STALLED_BODY_SECONDS} s."
            raise ApiError(408, problem, code="request_timeout", retry=True) from None
        if message["type"] == "http.request" and not message.get("more_body"):
            self._watcher = asyncio.create_task(self._watch())
        return message

    async def send(self, message: Message) -> None:
        if message["type"] in _STARTS:
            self._status = message.get("status", 101)
            message["headers"] = [*message["headers"], (b"x-request-id", self._id.encode())]
        elif not message.get("more_body"):
            self._complete = True
        try:
            async with asyncio.timeout(self._stall_seconds):
                await self._send(message)
        except TimeoutError:
            raise _Stalled from None


class Admission:
    """Checks the key and the queue's depth, before any of the body is read."""

    def __init__(self, app: ASGIApp, settings: GatewaySettings, requests: ConcurrencyLimit) -> None:
        self._app = app
        self._keys = [key.get_secret_value().encode() for key in settings.api_key]
        self._origins = [origin.rstrip("/") for origin in settings.cors_origin]
        self._requests = requests
        self._sockets = ConcurrencyLimit(settings.max_sockets, "sockets (--max-sockets)")
        self._tidier = Tidier(lambda: bool(requests.taken))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        reads, is_socket = scope.get("method") in ("GET", "HEAD"), scope["type"] == "websocket"
        if is_socket:
            self._check_origin(Headers(scope=scope))
        refusal = self._refusal(_authorization(scope)) if self._keys else None
        is_public = scope["path"] in PUBLIC_PATHS or scope["path"].startswith(PAGE_FILES)
        if refusal and not (reads and is_public):
            raise refusal
        scope["state"]["authorized"] = refusal is None
        if reads:  # Health and lists must answer however full the queue is.
            await self._app(scope, receive, send)
            return
        try:
            with (self._sockets if is_socket else self._requests).take():
                await self._app(scope, receive, send)
        finally:
            self._tidier.note_work_ended()

    def _check_origin(self, headers: Headers) -> None:
        """Browsers let any page open a socket to anywhere, and leave the refusing to the server."""
        origin = headers.get("origin")
        if origin is None or origin in self._origins or "*" in self._origins:
            return
        if origin.partition("://")[2].lower() != headers.get("host", "?").lower():
            message = f"A page from {origin[:200]} may not open a socket here. Allow it with --cors-origin."
            raise ApiError(403, message, code="origin_not_allowed")

    def _refusal(self, authorization: str) -> ApiError | None:
        scheme, _, text = authorization.partition(" ")
        offered = text.strip().encode("latin-1")
        if scheme.lower() != "bearer" or not offered:
            return ApiError(401, "Send an API key, as `Authorization: Bearer KEY`.", code="invalid_api_key")
        if not any(secrets.compare_digest(offered, key) for key in self._keys):
            return ApiError(401, "The API key is not right.", code="invalid_api_key")
        return None


def _authorization(scope: Scope) -> str:
    protocols = scope.get("subprotocols", ())
    keys = (name.removeprefix(KEY_PROTOCOL) for name in protocols if name.startswith(KEY_PROTOCOL))
    # A subprotocol cannot hold the `/` and `=` of a base64 key, except percent-encoded.
    offered = (f"Bearer {unquote(key, 'latin-1')}" for key in keys)
    return Headers(scope=scope).get("authorization") or next(offered, "")

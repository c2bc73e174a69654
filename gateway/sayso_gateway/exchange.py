"""What happens around every request. Plain ASGI, so that audio passes through unbuffered."""

import asyncio
import errno
import logging
import re
import secrets
import tempfile
import time
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso_common.telemetry import Span, Telemetry, measures
from sayso_gateway.backends import Origin
from sayso_gateway.errors import ApiError
from sayso_gateway.logs import RequestLog
from sayso_gateway.middleware import PAGE_FILES
from sayso_gateway.replies import error_reply, event

log = logging.getLogger("sayso.gateway")

# A browser drops what its page has not yet read when a transfer breaks, and with it the error event.
BROWSER_GRACE_SECONDS = 5
_REQUEST_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_METHODS = ("GET", "HEAD", "POST", "DELETE")
_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Stalled(ClientDisconnect):
    """The client is still connected, but has stopped reading."""


class Exchange:
    """Names a request, logs it, reports its failure, and stops its work when the client leaves."""

    def __init__(
        self, app: ASGIApp, telemetry: Telemetry, stall_seconds: float, draining: asyncio.Event
    ) -> None:
        self._app = app
        self.telemetry = telemetry
        self.stall_seconds = stall_seconds
        self.draining = draining
        self.log = RequestLog()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await _Exchange(scope, receive, send, self).run(self._app)
        else:
            await self._app(scope, receive, send)


class _Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, shared: Exchange) -> None:
        self._scope, self._receive, self._send, self._shared = scope, receive, send, shared
        headers = Headers(scope=scope)
        offered = headers.get("x-request-id", "")
        self._id = offered if _REQUEST_ID.fullmatch(offered) else f"req_{secrets.token_hex(12)}"
        self._is_socket = scope["type"] == "websocket"
        self._method = scope.get("method", "GET")
        self._is_probe = scope["path"].startswith(("/health", "/metrics", "/v1/status", PAGE_FILES))
        self._span = Span() if self._is_probe else shared.telemetry.span("HTTP", headers)
        scope["state"]["origin"] = Origin(self._id, self._span)
        self._is_from_page = "origin" in headers and not self._is_socket
        self._status = 0
        self._complete = self._sends_events = False
        self._until_client_leaves = asyncio.timeout(None)
        self._watcher: asyncio.Task[None] | None = None

    async def run(self, app: ASGIApp) -> None:
        started = time.perf_counter()
        note = fault = ""
        try:
            await self._serve(app)
        except _Stalled:
            note = f" (the client read nothing for {self._shared.stall_seconds:g} s)"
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
        line = f"{self._id} {method} {path!r} {self._status or '-'} in {seconds:.3f} s{note}"
        self._shared.log.write(level, line, always=0 < self._status < 400 or bool(fault))
        if not self._is_probe:
            self._account(fault)
        if fault and self._is_from_page and not self._complete:
            with suppress(TimeoutError, asyncio.CancelledError):
                await asyncio.wait_for(self._receive(), BROWSER_GRACE_SECONDS)  # for the page to leave

    def _account(self, fault: str) -> None:
        """By route, never by path: a path is the caller's text, and has no bound."""
        route = getattr(self._scope.get("route"), "path", "")
        method = self._method if self._method in _METHODS else "_OTHER"
        operation = f"{method} {route}".strip()
        status = str(self._status) if self._complete else "broken" if fault else "abandoned"
        self._shared.telemetry.record(measures.REQUESTS, 1, operation, status)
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
        except asyncio.CancelledError:
            if not self._shared.draining.is_set():
                raise
            message = "The server is shutting down, and this request outlasted --drain-seconds. Try again."
            raise ApiError(503, message, code="draining", retry=True) from None
        except OSError as error:
            if error.errno not in _NO_SPACE:
                raise
            message = f"There is no disk space left for this request in {tempfile.gettempdir()} (TMPDIR)."
            raise ApiError(507, message, code="storage_error") from None
        finally:
            if self._watcher:
                self._watcher.cancel()

    async def _fail(self, error: ApiError) -> None:
        """Once the status is out, the reply is left unfinished, which makes the server break the transfer."""
        with suppress(ClientDisconnect, asyncio.CancelledError):  # The request is over either way.
            if not self._status:
                await error_reply(error)(self._scope, self._receive, self.send)
            elif self._sends_events and not self._complete:
                body = event({"type": "error", **error.envelope()})
                await self.send({"type": "http.response.body", "body": body, "more_body": True})

    async def _watch(self) -> None:
        await self._receive()  # After the body, the only message is the disconnect.
        if not self._complete:
            self._until_client_leaves.reschedule(0)

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "http.request" and not message.get("more_body"):
            self._watcher = asyncio.create_task(self._watch())
        return message

    async def send(self, message: Message) -> None:
        if message["type"] in _STARTS:
            self._status = message.get("status", 101)
            kind = Headers(raw=list(message["headers"])).get("content-type", "")
            self._sends_events = kind.startswith("text/event-stream")
            message["headers"] = [*message["headers"], (b"x-request-id", self._id.encode())]
        elif not message.get("more_body"):
            self._complete = True
        try:
            async with asyncio.timeout(self._shared.stall_seconds):
                await self._send(message)
        except TimeoutError:
            raise _Stalled from None

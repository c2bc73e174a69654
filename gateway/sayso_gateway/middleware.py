"""Who is let in: keys, origins and the queue's depth, all checked before any of the body is read."""

import base64
import secrets
from contextlib import suppress
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso_common.tidying import Tidier
from sayso_gateway import client_secrets
from sayso_gateway.concurrency import ConcurrencyLimit
from sayso_gateway.errors import ApiError
from sayso_gateway.intake import Intake
from sayso_gateway.origins import OriginPolicy
from sayso_gateway.settings import GatewaySettings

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
# Bazarr can give a key only in its URL, which arrives as Basic's password.
_BASIC_PATHS = ("/asr", "/detect-language")
# A browser names no origin when a page reads from its own, so these are guarded by the host's name alone.
_PRIVATE_READS = ("/", "/v1/audio/voices")


class Admission:
    def __init__(self, app: ASGIApp, settings: GatewaySettings, requests: ConcurrencyLimit) -> None:
        self._app = app
        self._keys = [key.get_secret_value().encode() for key in settings.api_key]
        self._pages = OriginPolicy(settings)
        self._requests = requests
        self._sockets = ConcurrencyLimit(settings.max_sockets, "sockets (--max-sockets)")
        self._tidier = Tidier(lambda: bool(requests.taken))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        reads = scope.get("method") in ("GET", "HEAD")
        self._check_page(scope, reads)
        refusal = self._refusal(scope)
        is_public = scope["path"] in PUBLIC_PATHS or scope["path"].startswith(PAGE_FILES)
        if refusal and not (reads and is_public):
            raise refusal
        scope["state"]["authorized"] = refusal is None
        if reads:  # Health and lists must answer however full the queue is.
            await self._app(scope, receive, send)
            return
        try:
            if scope["type"] == "websocket":
                with self._sockets.take():
                    await self._app(scope, receive, send)
            else:
                with Intake(scope, receive, self._requests) as intake:
                    await self._app(scope, intake.receive, send)
        finally:
            self._tidier.note_work_ended()

    def _check_page(self, scope: Scope, reads: bool) -> None:
        """A key keeps strangers' pages out by itself, under whatever name a proxy gives the server."""
        headers = Headers(scope=scope)
        if scope["type"] == "websocket" or not (self._keys or reads):
            self._pages.check_origin(headers)
        if not self._keys and ("origin" in headers or (reads and scope["path"] in _PRIVATE_READS)):
            self._pages.check_host(headers)

    def _refusal(self, scope: Scope) -> ApiError | None:
        offered = _offered_key(scope)
        if any(secrets.compare_digest(offered.encode("latin-1"), key) for key in self._keys):
            return None
        if scope["type"] == "websocket" and offered.startswith(client_secrets.PREFIX):
            scope["state"]["session"] = client_secrets.redeem(offered, self._keys)
            return None
        if not self._keys:
            return None
        message = (
            "The API key is not right." if offered else "Send an API key, as `Authorization: Bearer KEY`."
        )
        return ApiError(401, message, code="invalid_api_key")


def _offered_key(scope: Scope) -> str:
    """Empty if there is none."""
    if authorization := Headers(scope=scope).get("authorization"):
        scheme, _, text = authorization.partition(" ")
        if scheme.lower() == "basic" and scope["path"] in _BASIC_PATHS:
            with suppress(ValueError):
                return base64.b64decode(text).partition(b":")[2].decode("latin-1")
        return text.strip() if scheme.lower() == "bearer" else ""
    protocols = scope.get("subprotocols", ())
    keys = (name.removeprefix(KEY_PROTOCOL) for name in protocols if name.startswith(KEY_PROTOCOL))
    # A subprotocol cannot hold the `/` and `=` of a base64 key, except percent-encoded.
    return unquote(next(keys, ""), "latin-1")

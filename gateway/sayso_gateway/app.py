"""Puts the routes and the middleware together."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from sayso_common.telemetry import Telemetry
from sayso_gateway.backends import Backends, Pools, tls_credentials
from sayso_gateway.concurrency import ConcurrencyLimit
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError
from sayso_gateway.exchange import Exchange
from sayso_gateway.middleware import Admission
from sayso_gateway.pronunciations import read_pronunciations
from sayso_gateway.replies import error_reply
from sayso_gateway.routes import (
    bazarr,
    lists,
    operations,
    page,
    realtime,
    speech,
    speech_socket,
    transcription,
    voices,
)
from sayso_gateway.schemas import ErrorEnvelope
from sayso_gateway.settings import GatewaySettings
from sayso_gateway.voices.speaking import Speaker
from sayso_gateway.voices.store import VoiceStore


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Declares the key, which middleware checks, so that the docs page can send one."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = f"{error.detail}: {request.method} {request.scope['path'][:200]}."
    if error.status_code == 404 and not request.scope["path"].startswith("/v1/"):
        message += " The base URL ends in /v1."
    reply = error_reply(ApiError(error.status_code, message, code="unknown_route"))
    reply.headers.update(error.headers or {})
    return reply


def _wyoming(listener: socket.socket | None, context: Context) -> AbstractAsyncContextManager[object]:
    if listener is None:
        return nullcontext()

    from sayso_gateway.wyoming import serving  # Most servers need not import it.

    return serving(listener, context)


def create_app(
    settings: GatewaySettings, own_backend: str | None = None, wyoming: socket.socket | None = None
) -> FastAPI:
    """`wyoming` listens on --wyoming-port."""
    pronunciations = read_pronunciations(settings.pronunciations) if settings.pronunciations else {}
    credentials = tls_credentials(settings)
    telemetry = Telemetry("sayso-gateway", scraped=True)
    store = VoiceStore(settings.home / "voices")
    requests = ConcurrencyLimit(settings.max_http_requests, "requests (--max-http-requests)")
    draining = asyncio.Event()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Context]]:
        pools = Pools(settings, credentials, own_backend)  # A channel belongs to the loop that opens it.
        backends = Backends(pools, telemetry)
        speaker = Speaker(store, backends, telemetry)
        context = Context(settings, backends, pronunciations, store, speaker, telemetry, requests, draining)
        gc.freeze()  # what lives for ever need not lengthen each collection
        try:
            async with _wyoming(wyoming, context):
                yield {"context": context}
        finally:
            await pools.close()
            telemetry.close()

    app = _Api(
        title="Sayso",
        summary="OpenAI's audio API, on your own hardware.",
        version=version("sayso"),
        lifespan=lifespan,
        redoc_url=None,
        # Its own would record paths and the messages of exceptions, which may quote a request.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route},
        responses={"default": {"model": ErrorEnvelope, "description": "The request failed."}},
    )
    app.state.draining = draining  # for the server to set
    for module in (speech, speech_socket, transcription, realtime, voices, lists, operations, page):
        app.include_router(module.router)
    if settings.bazarr:
        app.include_router(bazarr.router)

    # The last added is the outermost: a preflight needs no key, and a page can read a refusal.
    app.add_middleware(Admission, settings=settings, requests=requests)
    app.add_middleware(Exchange, telemetry=telemetry, stall_seconds=settings.stall_seconds, draining=draining)
    if settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=[origin.rstrip("/") for origin in settings.cors_origin],
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=[
                "x-request-id",
                "retry-after",
                "x-should-retry",
                "x-cut-windows",
                "x-voice-fallback",
                "x-untranscribed",
            ],
        )
    return app

"""Replies that stream, and that show a failure wherever it comes."""

import asyncio
import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sayso_gateway.errors import ApiError

KEEP_ALIVE_SECONDS = 5


def error_reply(error: ApiError) -> Response:
    return Response(json.dumps(error.envelope()), error.status, error.headers(), "application/json")


def event(fields: Mapping[str, Any]) -> bytes:
    # ASCII only: some clients split lines at U+2028 and its like.
    return f"data: {json.dumps(fields)}\n\n".encode()


def comment(name: str, fields: Mapping[str, Any]) -> bytes:
    """Something for our own client, in a form that every SSE parser skips."""
    return f": {name} {json.dumps(fields)}\n\n".encode()


async def _write(send: Send, chunk: bytes, *, more: bool = True) -> None:
    await send({"type": "http.response.body", "body": chunk, "more_body": more})


class Stream(Response):
    """Sends its status only once there is a first chunk, so that an early failure is an HTTP error."""

    def __init__(self, chunks: AsyncGenerator[bytes], media_type: str) -> None:
        self._chunks = chunks
        self.status_code = 200
        self.media_type = media_type
        self.background = None
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._chunks):
            first = await anext(self._chunks)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await _write(send, first)
            await self._send_rest(send)
        await _write(send, b"", more=False)

    async def _send_rest(self, send: Send) -> None:
        async for chunk in self._chunks:
            await _write(send, chunk)


class EventStream(Stream):
    """Server-sent events. After a failure, `Exchange` sends an error event and breaks the transfer."""

    def __init__(self, events: AsyncGenerator[bytes]) -> None:
        super().__init__(events, "text/event-stream")

    async def _send_rest(self, send: Send) -> None:
        heartbeat = asyncio.create_task(self._keep_alive(send))
        try:
            await super()._send_rest(send)
        finally:
            heartbeat.cancel()

    @staticmethod
    async def _keep_alive(send: Send) -> None:
        with suppress(ClientDisconnect):  # The events' own writes find that out too.
            while True:
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                await _write(send, b": keep-alive\n\n")

"""The gateway as a process: its port, its log and its signals."""

import asyncio
import contextlib
import logging
import math
import os
import signal
import socket
from collections.abc import Iterator
from functools import partial
from types import FrameType

import uvicorn

from sayso_common.flags import StartupError
from sayso_gateway.app import create_app
from sayso_gateway.connections import (
    NEXT_REQUEST_SECONDS,
    Connections,
    HttpConnection,
    SocketConnection,
    most_connections,
)
from sayso_gateway.logs import log_to_stderr
from sayso_gateway.settings import GatewaySettings

log = logging.getLogger("sayso.gateway")

INTERRUPTED_SECONDS = 5  # what running requests get after Ctrl-C
_LAST_WORDS_SECONDS = 2  # for requests that were cut short to say so
# asyncio accepts this many connections at a stretch, before any can be counted or closed.
_ACCEPTED_AT_ONCE = 16
_BACKLOG = 4096
MAX_EVENT_BYTES = 16 << 20


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StartupError(f"cannot listen on {host}:{port}: {reason}") from None
    # Connections inherit this. Without it the first audio waits for the headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _wyoming_listener(settings: GatewaySettings) -> socket.socket | None:
    if settings.wyoming_port is None:
        return None
    try:
        settings.refuse_open_door("--wyoming-port")
    except StartupError:
        raise StartupError(
            f"anyone who can reach {settings.host} could use --wyoming-port, which has no keys: "
            "give --allow-unauthenticated"
        ) from None
    return listen(settings.host, settings.wyoming_port)


class Gateway(uvicorn.Server):
    """Takes its port and SIGINT and SIGTERM when made, so that faults show before anything else starts."""

    def __init__(self, settings: GatewaySettings, own_backend: str | None = None) -> None:
        if not settings.api_key:
            settings.refuse_open_door("--api-key")
        log_to_stderr(settings.log_level)
        self.drain_seconds = settings.drain_seconds
        app = create_app(settings, own_backend, _wyoming_listener(settings))
        self._draining: asyncio.Event = app.state.draining
        config = uvicorn.Config(
            app,
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=NEXT_REQUEST_SECONDS,
            timeout_graceful_shutdown=math.ceil(settings.drain_seconds) + 2 * _LAST_WORDS_SECONDS,
            backlog=_ACCEPTED_AT_ONCE,
            http=partial(HttpConnection, Connections(most_connections())),  # type: ignore[arg-type]
            ws=SocketConnection,
            ws_max_size=MAX_EVENT_BYTES,
            ws_per_message_deflate=False,  # Audio hardly shrinks, and a small frame could hold a large event.
            ws_ping_timeout=settings.stall_seconds,  # A pong may wait behind audio that we cannot take yet.
        )
        super().__init__(config)
        self._listener = listen(settings.host, settings.port)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            # Closing a connection waits for what is unsent, which a stalled listener never takes.
            milliseconds = math.ceil(settings.stall_seconds * 2000)
            self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:
            self.drain_seconds = min(self.drain_seconds, INTERRUPTED_SECONDS)
        super().handle_exit(sig, frame)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._listener.listen(_BACKLOG)  # asyncio has set the system's queue to _ACCEPTED_AT_ONCE too

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._draining.set()
        deadline = asyncio.create_task(self._cut_short())
        try:
            await super().shutdown(sockets)
        finally:
            deadline.cancel()

    async def _cut_short(self) -> None:
        """uvicorn's own deadline would exit before the requests that it cancels could tell their clients."""
        await asyncio.sleep(self.drain_seconds)
        for task in self.server_state.tasks:
            task.cancel()
        await asyncio.sleep(_LAST_WORDS_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again at the end, which would cut our caller's clean-up short."""
        yield

    async def answer(self) -> None:
        """Serves until a signal comes, then lets running requests finish for a while."""
        host, port = self._listener.getsockname()[:2]
        log.info("listening on http://%s:%d/v1", f"[{host}]" if ":" in host else host, port)
        await self.serve([self._listener])

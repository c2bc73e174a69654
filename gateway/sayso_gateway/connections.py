"""uvicorn's protocols, with a deadline and a bound for what a client can hold before any route runs."""

import asyncio
import sys
from contextlib import suppress
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

FIRST_REQUEST_SECONDS = 20
# Longer than clients keep an idle connection, so that we never close one as they reuse it.
NEXT_REQUEST_SECONDS = 75
_WANTED_DESCRIPTORS = 8192


def most_connections() -> int:
    """Half of the file descriptors. The rest are for uploads, voices and backends."""
    if sys.platform == "win32":
        return _WANTED_DESCRIPTORS // 2
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _WANTED_DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return (wanted if soft == resource.RLIM_INFINITY else soft) // 2


class Connections:
    """At the limit, a new connection takes the place of the one that has been of no use for longest."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.by_age: dict[HttpConnection, None] = {}

    def make_room(self, count: int) -> None:
        """`count` includes sockets, and the newcomer, which is itself closed if no other can be."""
        if count > self._capacity:
            spare = next(connection for connection in self.by_age if connection.is_spare)
            del self.by_age[spare]
            spare.transport.abort()


class HttpConnection(H11Protocol):
    """uvicorn's has no deadline for a request's head, and any byte ends its wait for the next request."""

    def __init__(self, everyone: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._everyone = everyone
        self._deadline: asyncio.TimerHandle | None = None

    @property
    def is_spare(self) -> bool:
        """Whether it only waits for its client, with no work in progress."""
        if self._is_between_requests():
            return True
        waits = self.cycle.more_body or self.flow.write_paused
        return waits and not self.scope["state"].get("has_place")

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request(FIRST_REQUEST_SECONDS)
        self._everyone.make_room(len(self.connections))

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self._await_request(NEXT_REQUEST_SECONDS)
        super().on_response_complete()

    def handle_websocket_upgrade(self, event: h11.Request) -> None:
        self._leave()
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()
        super().connection_lost(exc)

    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _await_request(self, seconds: float) -> None:
        self._leave()
        self._everyone.by_age[self] = None
        self._deadline = self.loop.call_later(seconds, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_between_requests():
            self.transport.close()

    def _leave(self) -> None:
        self._everyone.by_age.pop(self, None)
        if self._deadline:
            self._deadline.cancel()


class SocketConnection(WebSocketsSansIOProtocol):
    def handle_ping(self) -> None:
        """A client that is not reading gets no pong: they would pile up here."""
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()

    def handle_cont(self, event: Frame) -> None:
        """One buffer for a message. uvicorn's list of fragments would grow even with empty ones."""
        message: Any = self.frames[0]
        if not isinstance(message, bytearray):
            self.frames[0] = message = bytearray(message)  # type: ignore[call-overload]
        message += event.data
        if event.fin:
            self.send_receive_event_to_app()

    def shutdown(self) -> None:
        """uvicorn's own would cut an open socket off. Its route closes it, once its work is done."""
        if self.close_sent or not self.handshake_complete:
            super().shutdown()

"""The port: a bounded number of connections, each of which makes one request at a time."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe
from wyoming.ping import Ping, Pong

from sayso_common.telemetry import measures
from sayso_gateway.backends import Origin
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError
from sayso_gateway.wyoming.info import describe
from sayso_gateway.wyoming.listening import listen
from sayso_gateway.wyoming.peer import Peer, Reader
from sayso_gateway.wyoming.speaking import speak

log = logging.getLogger("sayso.gateway")

MAX_CONNECTIONS = 64
_ACCEPTED_AT_ONCE = 16  # before any of them can be counted or closed
# The events that open a request. The protocol has a server drop those that it does not know.
_REQUESTS = {
    "synthesize": speak,
    "synthesize-start": speak,
    "transcribe": listen,
    "audio-start": listen,
    "audio-chunk": listen,
}


@asynccontextmanager
async def serving(listener: socket.socket, context: Context) -> AsyncIterator[None]:
    """Serves until the gateway drains, and then lets running requests finish for a while."""
    port = _Port(context)
    server = await asyncio.get_running_loop().create_server(
        lambda: asyncio.StreamReaderProtocol(Reader(), port.accept), sock=listener, backlog=_ACCEPTED_AT_ONCE
    )
    listener.listen(socket.SOMAXCONN)
    log.info("serving Wyoming on %s:%d", *listener.getsockname()[:2])

    async def drain() -> None:
        await context.draining.wait()
        server.close()
        await port.drain()

    draining = asyncio.create_task(drain())
    try:
        yield
    finally:
        context.draining.set()
        await draining


class _Port:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._connections: set[asyncio.Task[None]] = set()
        self._idle: dict[asyncio.Task[None], None] = {}  # those between requests, the longest idle first

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            if not self._idle:
                writer.close()
                return
            self._end(next(iter(self._idle)))
        task = asyncio.create_task(self._serve(Peer(reader, writer, self._context.settings.stall_seconds)))
        self._connections.add(task)
        self._idle[task] = None
        task.add_done_callback(self._end)
        task.add_done_callback(lambda _: writer.transport.abort())

    async def drain(self) -> None:
        for task in list(self._idle):
            self._end(task)
        if running := set(self._connections):
            await asyncio.wait(running, timeout=self._context.settings.drain_seconds)
            for task in running:
                self._end(task)
            await asyncio.wait(running)

    def _end(self, task: asyncio.Task[None]) -> None:
        task.cancel()
        self._connections.discard(task)
        self._idle.pop(task, None)

    async def _serve(self, peer: Peer) -> None:
        with suppress(OSError):
            try:
                while not self._context.draining.is_set():
                    await self._answer(await peer.receive(), peer)
            except ApiError as error:
                await peer.send_last(Error(str(error), error.code))

    async def _answer(self, event: Event, peer: Peer) -> None:
        if Describe.is_type(event.type):
            await peer.send(await describe(self._context))
        elif Ping.is_type(event.type):
            await peer.send(Pong(event.data.get("text")))
        elif event.type in _REQUESTS:
            task = asyncio.current_task()
            assert task
            del self._idle[task]
            try:
                await self._request(event, peer)
            finally:
                self._idle[task] = None

    async def _request(self, event: Event, peer: Peer) -> None:
        context, operation, started = self._context, f"wyoming {event.type}", time.perf_counter()
        origin = Origin(f"req_{secrets.token_hex(12)}", context.telemetry.span(operation, {}))
        status, fault = "abandoned", ""
        try:
            with context.requests.take():
                await _REQUESTS[event.type](event, peer, context, origin)
            status = "200"
        except ApiError as error:
            status, fault = str(error.status), error.code
            raise
        except OSError:
            raise  # The client has left.
        except Exception:
            log.exception("%s failed", origin.request_id)
            status, fault = "500", "internal_error"
            raise ApiError(500, "The gateway failed; its log says why.", code=fault) from None
        finally:
            log.info(
                "%s %s %s in %.3f s", origin.request_id, operation, status, time.perf_counter() - started
            )
            context.telemetry.record(measures.REQUESTS, 1, operation, status)
            origin.span.end(fault)

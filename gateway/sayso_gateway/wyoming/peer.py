"""One client's events, each within a size and a deadline."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any

from wyoming.event import Event, Eventable, async_read_event, async_write_event

from sayso_gateway.errors import ApiError, invalid, over_limit

MAX_EVENT_BYTES = 2 << 20
QUIET_SECONDS = 60  # for which a client may send no whole event


class Reader(asyncio.StreamReader):
    """The library reads as many bytes as an event's header tells it to."""

    async def readexactly(self, n: int) -> bytes:
        if n > MAX_EVENT_BYTES:
            raise over_limit(None, f"An event is over the limit of {MAX_EVENT_BYTES} bytes.")
        return await super().readexactly(n)


class Peer:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, stall_seconds: float
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._stall_seconds = stall_seconds
        writer.transport.set_write_buffer_limits(0)  # so that closing after a send loses nothing

    async def receive(self) -> Event:
        """Raises ConnectionError once the client has left."""
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                event = await async_read_event(self._reader)
        except TimeoutError:
            raise ApiError(408, f"No event came for {QUIET_SECONDS} s.", code="request_timeout") from None
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except (AttributeError, KeyError, TypeError, RecursionError):
            event = None
        if event is None and self._reader.at_eof():
            raise ConnectionResetError
        if event is None or not (isinstance(event.type, str) and isinstance(event.data, dict)):
            raise invalid(None, "That is not a Wyoming event.")
        return event

    async def send(self, message: Eventable) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                await async_write_event(message.event(), self._writer)
        except TimeoutError:
            raise ConnectionAbortedError from None

    async def send_last(self, message: Eventable) -> None:
        """Waits for the client to leave: one that is still sending its audio has not read this yet."""
        await self.send(message)
        self._writer.write_eof()
        async with asyncio.timeout(QUIET_SECONDS):
            while await self._reader.read(MAX_EVENT_BYTES):
                pass


async def answer_while_receiving(answer: Coroutine[Any, Any, None], receive: Awaitable[None]) -> None:
    """The failure of either ends the other."""
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(answer)
            await receive
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None

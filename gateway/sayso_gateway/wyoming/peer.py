"""One client's events, each within a size and a deadline."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from tempfile import SpooledTemporaryFile
from typing import IO, Any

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


class Inflow:
    """Bytes that are still arriving. A file keeps them, in case the call must move to another backend."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._is_open = True
        self._changed = asyncio.Event()
        self.size = 0

    def add(self, data: bytes) -> None:
        self._file.seek(self.size)
        self.size += self._file.write(data)
        self._changed.set()

    def close(self) -> None:
        self._is_open = False
        self._changed.set()

    async def follow(self, unit: int = 1) -> AsyncGenerator[bytes]:
        """From the start, in pieces that are multiples of `unit`."""
        position = 0
        while (units := (self.size - position) // unit) or self._is_open:
            if units:
                self._file.seek(position)
                piece = self._file.read(min(units, 1 << 14) * unit)
                position += len(piece)
                yield piece
            else:
                self._changed.clear()
                await self._changed.wait()


async def answer_while_receiving(
    answer: Callable[[Inflow], Coroutine[Any, Any, None]], receive: Callable[[Inflow], Awaitable[None]]
) -> None:
    """Runs both around one inflow. The failure of either ends the other."""
    with SpooledTemporaryFile(1 << 20) as file:
        inflow = Inflow(file)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(answer(inflow))
                await receive(inflow)
                inflow.close()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

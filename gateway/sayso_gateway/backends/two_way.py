"""A call that sends its settings, waits to be admitted, and then sends and reads at once."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, Self

import grpc
from google.protobuf.message import Message

from sayso_gateway.backends.statuses import Reader

# A failed write means that the call is over, and reading says why.
_WRITE_FAILURES = grpc.aio.AioRpcError, asyncio.InvalidStateError


class TwoWayCall:
    """Leaving its block cancels the call."""

    def __init__(self, call: Any) -> None:
        self._call = call
        self.reader = Reader(call)
        self._sender: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._call.cancel()
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])

    async def admit(self, settings: Message) -> Any:
        """Returns the backend's `admitted` message."""
        with suppress(*_WRITE_FAILURES):
            await self._call.write(settings)
        return await self.reader.read()

    def send(self, messages: AsyncGenerator[Message]) -> None:
        """Sends them in the background, and half-closes."""
        self._sender = asyncio.create_task(self._send(messages))
        # Input that fails must cancel the call: a half-close would pass for its end.
        self._sender.add_done_callback(
            lambda task: task.cancelled() or not task.exception() or self._call.cancel()
        )

    async def read(self) -> Any:
        """The next message. Raises the input's own fault, if that ended the call."""
        try:
            return await self.reader.read()
        except asyncio.CancelledError:
            if self._sender and self._sender.done() and not self._sender.cancelled():
                self._sender.result()
            raise

    async def _send(self, messages: AsyncGenerator[Message]) -> None:
        with suppress(*_WRITE_FAILURES):
            async with aclosing(messages):
                async for message in messages:
                    await self._call.write(message)
            await self._call.done_writing()

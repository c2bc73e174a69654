"""A request's body as it arrives: it must keep up a least rate, and it earns the request its place."""

import asyncio
import time
from contextlib import ExitStack

from starlette.types import Message, Receive, Scope

from sayso_gateway.concurrency import ConcurrencyLimit
from sayso_gateway.errors import ApiError

LEAST_BYTES_A_SECOND = 500  # below any codec's rate, so that a recording can be sent as it is made
# How far a body may fall behind that rate. It earns the longer time by what it has sent.
FIRST_LAG_SECONDS, LONGEST_LAG_SECONDS = 20, 60
# Until this much has come, or all of it, a request costs only its connection and keeps nobody out.
_PROOF_BYTES = 128 << 10


class Intake(ExitStack):
    """Holds the request's place until it exits."""

    def __init__(self, scope: Scope, receive: Receive, requests: ConcurrencyLimit) -> None:
        requests.make_room()  # so that a client is spared sending what would be refused
        super().__init__()
        self._state, self._receive, self._requests = scope["state"], receive, requests
        self._received = 0
        self._lag = 0.0
        self._has_place = self._is_whole = False

    async def receive(self) -> Message:
        if self._is_whole:
            return await self._receive()
        message = await self._next()
        self._is_whole = not message.get("more_body")
        if not self._has_place and (self._is_whole or self._received >= _PROOF_BYTES):
            self.enter_context(self._requests.take())
            self._has_place = self._state["has_place"] = True
        return message

    async def _next(self) -> Message:
        """Only the time spent waiting for the client counts against it."""
        lagging_since = time.monotonic() - self._lag
        allowed = min(FIRST_LAG_SECONDS + self._received / LEAST_BYTES_A_SECOND, LONGEST_LAG_SECONDS)
        timeout = asyncio.timeout(allowed - self._lag)
        try:
            async with timeout:
                if self._has_place:
                    self._requests.waiting[timeout] = lagging_since
                message = await self._receive()
        except TimeoutError:
            problem = f"The body stopped, or came at less than {LEAST_BYTES_A_SECOND} bytes a second."
            raise ApiError(408, problem, code="request_timeout", retry=True) from None
        finally:
            self._requests.waiting.pop(timeout, None)
        size = len(message.get("body", b""))
        self._received += size
        self._lag = max(0, time.monotonic() - lagging_since - size / LEAST_BYTES_A_SECOND)
        return message

"""Bounds on how much is in progress at once."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sayso_gateway.errors import ApiError

_TOLERATED_LAG_SECONDS = 2


class ConcurrencyLimit:
    def __init__(self, capacity: int, what: str) -> None:
        """`what` names the things counted, and their flag."""
        self._capacity = capacity
        self._what = what
        self.taken = 0
        # Holders that wait for their client: the timeout that ends each, and when it began to lag.
        self.waiting: dict[asyncio.Timeout, float] = {}

    def make_room(self) -> None:
        """At the limit, this ends the holder that lags most. If none lags, it raises."""
        if self.taken < self._capacity:
            return
        cutoff = time.monotonic() - _TOLERATED_LAG_SECONDS
        lagging = [each for each, since in self.waiting.items() if since < cutoff and not each.expired()]
        if not lagging:
            message = f"The server is busy with {self._capacity} {self._what}. Try again."
            raise ApiError(429, message, code="overloaded", retry=True)
        del self.waiting[slowest := min(lagging, key=self.waiting.__getitem__)]
        slowest.reschedule(0)

    @contextmanager
    def take(self) -> Iterator[None]:
        self.make_room()
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

"""Bounds on how much is in progress at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from sayso_gateway.errors import ApiError


class ConcurrencyLimit:
    def __init__(self, capacity: int, what: str) -> None:
        """`what` names the things counted, and their flag."""
        self._capacity = capacity
        self._what = what
        self.taken = 0

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._capacity:
            message = f"The server is busy with {self._capacity} {self._what}. Try again."
            raise ApiError(429, message, code="overloaded", retry=True)
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

"""A lock whose waiters go in order of rank."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeAlias

Waiter: TypeAlias = tuple[float, asyncio.Future[None]]
OLDEST_EVERY = 8  # of this many handovers, one goes to whoever has waited longest, so that none starves


class PriorityLock:
    def __init__(self) -> None:
        self._is_taken = False
        self._waiting: list[Waiter] = []
        self._handovers = 0

    @property
    def is_wanted(self) -> bool:
        return bool(self._waiting)

    @asynccontextmanager
    async def at(self, rank: float) -> AsyncIterator[None]:
        """The lowest rank goes first."""
        await self._enter(rank)
        try:
            yield
        finally:
            self._leave()

    async def _enter(self, rank: float) -> None:
        if not self._is_taken:
            self._is_taken = True
            return
        self._waiting.append((rank, called := asyncio.get_running_loop().create_future()))
        try:
            await called
        except asyncio.CancelledError:
            if not called.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self._waiting = [waiter for waiter in self._waiting if not waiter[1].cancelled()]
        if not self._waiting:
            self._is_taken = False
            return
        self._handovers += 1
        by_rank = self._handovers % OLDEST_EVERY
        waiter = min(self._waiting, key=lambda waiter: waiter[0]) if by_rank else self._waiting[0]
        self._waiting.remove(waiter)
        waiter[1].set_result(None)

"""A lock whose waiters go in order of rank."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeAlias

Waiter: TypeAlias = tuple[float, asyncio.Future[None]]
OLDEST_EVERY = 8  # of this many handovers, one goes to whoever has waited longest, so that none starves


class PriorityLock:
    def __init__(self) -> None:
        self._holders = 0
        self._waiting: list[Waiter] = []
        self._handovers = 0

    @property
    def is_wanted(self) -> bool:
        return bool(self._waiting) or self._holders > 1

    @asynccontextmanager
    async def at(self, rank: float, *, joins: bool = False) -> AsyncIterator[None]:
        """The lowest rank goes first. One who `joins` shares it, and orders its work by other means."""
        if joins or not self._holders:
            self._holders += 1
        else:
            await self._wait(rank)
        try:
            yield
        finally:
            self._leave()

    async def _wait(self, rank: float) -> None:
        self._waiting.append((rank, called := asyncio.get_running_loop().create_future()))
        try:
            await called
        except asyncio.CancelledError:
            if not called.cancelled():
                self._leave()
            raise

    def _leave(self) -> None:
        self._waiting = [waiter for waiter in self._waiting if not waiter[1].cancelled()]
        if self._holders > 1 or not self._waiting:
            self._holders -= 1
            return
        self._handovers += 1
        by_rank = self._handovers % OLDEST_EVERY
        waiter = min(self._waiting, key=lambda waiter: waiter[0]) if by_rank else self._waiting[0]
        self._waiting.remove(waiter)
        waiter[1].set_result(None)

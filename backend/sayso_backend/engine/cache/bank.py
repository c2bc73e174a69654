"""Memory in which several sequences keep their keys and values, so that one graph can step them all.

A sequence owns any set of a cache's rows, and its mask shows it only those. A graph therefore
depends on how many sequences it takes, and never on which.
"""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.group import Slot, WeightGroup
from sayso_backend.engine.memory import Block, Placement, Stored
from sayso_backend.engine.runtime import BACKEND_BYTES


@dataclass(frozen=True)
class Cache:
    """Tensors with a row for each position; or, with `heads`, all of one head's rows and then the next's."""

    tensors: Sequence[Stored]
    heads: int = 1

    @property
    def capacity(self) -> int:
        return self.tensors[0].shape[1] // self.heads

    def rows(self, places: Sequence[int], per_head: int) -> list[int]:
        rows: list[int] = np.add.outer(np.arange(self.heads) * per_head, places).ravel().tolist()
        return rows


class SharedState(Protocol):
    @property
    def caches(self) -> Sequence[Cache]:
        """The first grows by a position each step. Any others are only read."""


class Tenancy:
    """One sequence's places in one cache, in the order of its positions."""

    def __init__(self, capacity: int, free: list[int]) -> None:
        self.places: list[int] = []
        self.mask: Array = np.full(capacity, -np.inf, np.float16)
        self.end = 0  # above all of its places
        self._free = free

    def resize(self, length: int) -> None:
        """Grow into the lowest free places, or give back those of the last positions."""
        if added := [heapq.heappop(self._free) for _ in range(length - len(self.places))]:
            self.places += added
            self.mask[added] = 0
            self.end = max(self.end, added[-1] + 1)
        elif dropped := self.places[length:]:
            del self.places[length:]
            self.mask[dropped] = -np.inf
            self.end = max(self.places, default=-1) + 1
            for place in dropped:
                heapq.heappush(self._free, place)


class Bank(Slot[Any]):
    """Shared state for up to `width` sequences, counted in the budget like any other."""

    def __init__(self, group: WeightGroup, build: Callable[[Block, int], SharedState], width: int) -> None:
        super().__init__(group, lambda block: build(block, width))
        self.width = width
        self.caches: Sequence[Cache] = self.state.caches
        # A cache's last place is nobody's: what pads a batch writes there.
        self.free = [list(range(cache.capacity - 1)) for cache in self.caches]
        self.is_spoiled = False  # it may hold values that are not numbers, which no mask hides
        self.aside: set[WeightGroup] = set()  # groups that have a backend of their own for its sake
        self.place(group.placement)
        self.size = self.size if group.size else 0
        group.shared.append(self)

    @property
    def computes_aside(self) -> bool:
        """On CUDA, its steps and its tenants' codec each get a thread and a backend, so that they overlap."""
        return self.placement.device.name.startswith("cuda")

    def place(self, placement: Placement) -> None:
        super().place(placement)
        self.size += 2 * BACKEND_BYTES if self.computes_aside else 0

    def let(self) -> list[Tenancy]:
        return [Tenancy(cache.capacity, free) for cache, free in zip(self.caches, self.free, strict=True)]

    def unload(self) -> None:
        while self.aside:
            if isinstance(arena := self.aside.pop().arena, PlainArena):
                arena.close_aside()
        super().unload()

"""A sequence as it once was, to go on from later."""

from dataclasses import dataclass
from typing import TypeAlias

from sayso_backend.engine.cache.pool import KVPool
from sayso_backend.engine.cache.rows import RowTable
from sayso_backend.engine.dtypes import Array

Layout: TypeAlias = tuple[tuple[int, int], ...]  # each tensor's type and row width


class SnapshotMismatch(ValueError):
    """A snapshot does not fit the sequence that it was to be restored into. Compute that afresh."""


def layout_of(pool: KVPool) -> Layout:
    return tuple((int(t.dtype), t.shape[0]) for t in (*pool.text.tensors, *pool.states.tensors))


@dataclass(eq=False)
class Snapshot:
    """It is in RAM, as each tensor's `(rows, bytes)`; or it shares the sequence's rows in the pool."""

    layout: Layout
    length: int  # positions
    nbytes: int
    data: list[Array] | None = None
    shared: tuple[KVPool, RowTable] | None = None

    @property
    def location(self) -> str:
        return "device" if self.shared else "nowhere" if self.data is None else "ram"

    def spill(self) -> None:
        """Move to RAM."""
        if self.shared:
            table = self.shared[1]
            data = table.region.read(table.pages)
            self.drop()
            self.data = data

    def drop(self) -> None:
        if self.shared:
            self.shared[0].spills.remove(self.spill)
            self.shared[1].keep(0, 0)
        self.data = self.shared = None

"""Copies of sequence state, in RAM or on the device. Take and restore them under a lease on that state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Slot, WeightGroup
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.tensor import Tensor

Layout: TypeAlias = tuple[tuple[DType, int], ...]  # each tensor's type and row width
_COPY_STEP = 128  # rows


class SnapshotMismatch(ValueError):
    """A snapshot does not fit the state that it was to be restored into. Compute that state afresh."""


def layout_of(tensors: Sequence[Stored]) -> Layout:
    return tuple((tensor.dtype, tensor.shape[0]) for tensor in tensors)


def row_bytes(layout: Layout) -> int:
    return sum(dtype.nbytes([width]) for dtype, width in layout)


@dataclass(eq=False)
class Snapshot:
    layout: Layout
    lengths: tuple[int, ...]  # rows kept of each tensor
    data: list[Array] | None = None  # in RAM: each tensor's `(rows, bytes)`
    vault: "SnapshotPool | None" = None  # or on the device,
    places: Sequence[int] = ()  # in these rows of the vault

    @classmethod
    def take(cls, tensors: Sequence[Stored], rows: int | None = None) -> "Snapshot":
        """Into RAM: the first `rows` of each tensor, or all."""
        data = [_read(tensor, tensor.shape[1] if rows is None else rows) for tensor in tensors]
        return cls(layout_of(tensors), tuple(map(len, data)), data)

    @property
    def location(self) -> Literal["ram", "device", "nowhere"]:
        return "device" if self.vault else "nowhere" if self.data is None else "ram"

    @property
    def nbytes(self) -> int:
        return sum(
            dtype.nbytes([width, rows])
            for (dtype, width), rows in zip(self.layout, self.lengths, strict=True)
        )

    async def restore(self, lease: Lease[Any], tensors: Sequence[Stored], rows: int | None = None) -> None:
        """Write the first `rows` of each tensor, or all that were kept."""
        if layout_of(tensors) != self.layout:
            raise SnapshotMismatch("it was taken from state of other types or widths")
        counts = self.lengths if rows is None else (rows,) * len(tensors)
        if any(n > min(kept, t.shape[1]) for n, kept, t in zip(counts, self.lengths, tensors, strict=True)):
            raise SnapshotMismatch("it holds too few rows, or the state has room for too few")
        if self.vault and lease.covers(self.vault):
            places = self.places[: counts[0]]
            await copy_rows(lease, self.vault.state, places, tensors, range(len(places)))
            if self.location == "nowhere":  # its rows may have been reused while the copy waited its turn
                raise SnapshotMismatch("it was dropped meanwhile")
            return
        if self.location == "nowhere":
            raise SnapshotMismatch("it has been dropped")
        data = self.vault.read(self.places) if self.vault else self.data or []
        for tensor, values, count in zip(tensors, data, counts, strict=True):
            ggml.ggml_backend_tensor_set(tensor.handle, values.ctypes.data, 0, values[:count].nbytes)

    def drop(self) -> None:
        if self.vault:
            self.vault.release(self)
        self.data = None


class SnapshotPool(Slot[tuple[Stored, ...]]):
    """Device memory for snapshots of one layout, shared by all requests and counted in the budget.

    When it leaves the device, its snapshots move to RAM.
    """

    def __init__(self, group: WeightGroup, like: Sequence[Stored], rows: int) -> None:
        super().__init__(
            group, lambda block: tuple(Stored(block, t.dtype, (t.shape[0], rows), t.layer) for t in like)
        )
        self._free = list(range(rows))
        self._snapshots: set[Snapshot] = set()
        group.shared.append(self)

    async def take(self, lease: Lease[Any], tensors: Sequence[Stored], rows: int) -> Snapshot:
        """The first `rows` of each tensor: here if the lease covers the vault and it has room, or in RAM."""
        layout = layout_of(tensors)
        if not (lease.covers(self) and rows <= len(self._free) and layout == layout_of(self.state)):
            return Snapshot.take(tensors, rows)
        places, self._free = self._free[:rows], self._free[rows:]
        self._snapshots.add(snapshot := Snapshot(layout, (rows,) * len(tensors), None, self, places))
        try:
            await copy_rows(lease, tensors, range(rows), self.state, places)
        except BaseException:
            snapshot.drop()
            raise
        return snapshot

    def read(self, places: Sequence[int]) -> list[Array]:
        first = min(places)
        return [_read(t, max(places) + 1 - first, first)[np.subtract(places, first)] for t in self.state]

    def release(self, snapshot: Snapshot) -> None:
        self._snapshots.remove(snapshot)
        self._free = sorted([*self._free, *snapshot.places])
        snapshot.vault, snapshot.places = None, ()

    def unload(self) -> None:
        for snapshot in list(self._snapshots):
            snapshot.data = self.read(snapshot.places)
            self.release(snapshot)
        super().unload()


def _read(tensor: Stored, rows: int, first: int = 0) -> Array:
    if not (tensor.block.buffers and 0 < rows <= tensor.shape[1] - first):
        raise SnapshotMismatch(f"state of shape {tensor.shape} is not loaded, or has no {rows} rows")
    values = np.empty((rows, tensor.dtype.nbytes(tensor.shape[:1])), np.uint8)
    ggml.ggml_backend_tensor_get(tensor.handle, values.ctypes.data, first * values.shape[1], values.nbytes)
    return values


async def copy_rows(
    lease: Lease[Any],
    sources: Sequence[Stored],
    source_rows: Sequence[int],
    targets: Sequence[Stored],
    target_rows: Sequence[int],
    *,
    step: int = _COPY_STEP,
    urgent: bool = False,
) -> None:
    step = 1 if len(source_rows) == 1 else step
    padding = bucket(len(source_rows), step) - len(source_rows)  # the last row is copied again
    taken, put = (
        np.pad(np.array(rows, np.int32), (0, padding), "edge") for rows in (source_rows, target_rows)
    )
    for start in range(0, len(taken), step):
        part = slice(start, start + step)
        await lease.run(_copy_rows, tuple(sources), taken[part], tuple(targets), put[part], urgent=urgent)


def _copy_rows(
    graph: Graph, sources: Sequence[Stored], taken: Tensor, targets: Sequence[Stored], put: Tensor
) -> None:
    for source, target in zip(sources, targets, strict=True):
        graph.read(target).put(put, graph.read(source).take(taken))

"""The rows of a KV pool, and which of them a sequence has.

Rows are handed out in pages, and counted by reference. A request reserves all the pages that it may need
before it starts, so no sequence runs out half way. Its forks share them.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.kv_cache import WINDOW_STEP, bucket
from sayso_backend.engine.memory import Block, Stored
from sayso_backend.engine.powers import power_of_two_from
from sayso_backend.engine.tensor import Tensor, Tracer

Column: TypeAlias = tuple[DType, int, int | None]  # a tensor's type, its rows' width, and its layer
NO_PAGES: Array = np.empty(0, np.int32)


@dataclass(frozen=True)
class RowShape:
    """What each row of a region holds."""

    columns: Sequence[Column]
    longest: int  # rows of one sequence, at most
    heads: int = 1
    page: int = 1  # rows. With one, row 0 is nobody's: what pads a batch writes there
    step: int = WINDOW_STEP  # the region's size is a multiple of this

    def rows_for(self, pages: int) -> int:
        return bucket(pages * self.page + (self.page == 1), self.step)

    def pages_for(self, rows: int) -> int:
        return -(-rows // self.page)


class Region:
    """Tensors with the same number of rows.

    In mapped memory each head's rows lie together, since a CPU attends several times faster so.
    """

    def __init__(self, block: Block, shape: RowShape) -> None:
        self.shape = shape
        self.least = shape.rows_for(shape.pages_for(shape.longest))
        self.tensors = [
            Stored(block, dtype, (width, self.least), layer) for dtype, width, layer in shape.columns
        ]
        self.references: Array = NO_PAGES  # to each page
        self._block = block

    @property
    def capacity(self) -> int:
        return len(self.references) * self.shape.page

    @property
    def pages_in_use(self) -> int:
        return int(np.count_nonzero(self.references[self.shape.page == 1 :]))

    def resize(self, rows: int) -> None:
        """The pages that remain keep their references."""
        kept = self.references[: rows // self.shape.page]
        self.references = np.pad(kept, (0, rows // self.shape.page - len(kept)))
        self.references[: self.shape.page == 1] = 1

    def reserve(self, pages: int) -> Array:
        taken = np.flatnonzero(self.references == 0)[:pages].astype(np.int32)
        self.references[taken] += 1
        return taken

    def window(self, end: int) -> int:
        """Rows for a graph to read, from a few sizes so that graphs are reused. They reach `end`."""
        coarseness = 2 if self._block.placement.device.is_cpu else 1
        step = max(self.shape.step, power_of_two_from(end) >> coarseness)
        return min(bucket(end, step), self.capacity)

    def view(self, graph: Tracer, index: int, window: int) -> Tensor:
        """`[width, window]`; or `[head width, window, heads]`, where heads lie apart."""
        tensor = graph.read(self.tensors[index])
        return tensor.reshape(tensor.width // self._heads_apart, -1, self._heads_apart).narrow(1, 0, window)

    def put(self, index: int, window: int, rows: Tensor, values: Tensor) -> Tensor:
        """Write `[width, len(rows)]`, and return the view."""
        view = self.view(rows.graph, index, window)
        if self._heads_apart > 1:
            values = values.reshape(view.width, self._heads_apart, -1).permute(0, 2, 1)
        view.put(rows, values)
        return view

    def read(self, rows: Array) -> list[Array]:
        """Each tensor's `(rows, bytes)`, the same on every device."""
        runs = _runs(rows)
        data = [np.empty((len(rows), t.dtype.nbytes(t.shape[:1])), np.uint8) for t in self.tensors]
        for tensor, values in zip(self.tensors, data, strict=True):
            if self._block.placement.device.in_place:
                values.reshape(len(rows), self._heads_apart, -1)[:] = self._mapped(tensor)[rows]
            else:
                for start, row, count in runs:
                    size = values.shape[1]
                    ggml.ggml_backend_tensor_get(
                        tensor.handle, values[start:].ctypes.data, row * size, count * size
                    )
        return data

    def write(self, rows: Array, data: Sequence[Array] | None = None) -> None:
        """From the first rows of what `read` gave; or zeros."""
        runs, placement = _runs(rows), self._block.placement
        data = data or [np.zeros((len(rows), t.dtype.nbytes(t.shape[:1])), np.uint8) for t in self.tensors]
        for tensor, values in zip(self.tensors, data, strict=True):
            if self._block.placement.device.in_place:
                self._mapped(tensor)[rows] = values[: len(rows)].reshape(len(rows), self._heads_apart, -1)
            else:
                device, size = placement.of(tensor), values.shape[1]
                for start, row, count in runs:
                    address = values[start:].ctypes.data
                    device.copying(count * size).ggml_backend_tensor_set_async(
                        device.backend, tensor.handle, address, row * size, count * size
                    )
        if self.tensors and not placement.device.is_cpu:
            ggml.ggml_backend_synchronize(placement.device.backend)

    @property
    def _heads_apart(self) -> int:
        return self.shape.heads if self._block.placement.device.in_place else 1

    def _mapped(self, tensor: Stored) -> Array:
        """`(rows, heads, bytes)`"""
        data = (ctypes.c_uint8 * tensor.dtype.nbytes(tensor.shape)).from_address(tensor.handle.contents.data)
        return np.asarray(data).reshape(self._heads_apart, tensor.shape[1], -1).swapaxes(0, 1)


def _runs(rows: Array) -> list[tuple[int, int, int]]:
    """For each run of consecutive rows: its index among them, its first row, and its length."""
    edges = [*np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist(), len(rows)]
    return [(start, int(rows[start]), end - start) for start, end in pairwise(edges)]


class RowTable:
    """One sequence's pages of a region, in the order of its positions. New ones come from `reserved`."""

    def __init__(self, region: Region, reserved: Array = NO_PAGES) -> None:
        self.region = region
        self.reserved = reserved
        self.pages = NO_PAGES

    def extend(self, count: int) -> Array:
        free: Array = self.reserved[len(self.pages) :][:count]
        if not (count == len(free) == 1 and self._follows(len(self.pages))):
            free = self.reserved[self.region.references[self.reserved] == 1]
        if len(free) < count:
            raise RuntimeError("a sequence has outgrown the rows that were reserved for it")
        self.share(free[:count])
        return free[:count]

    def share(self, pages: Array) -> None:
        self._refer(pages, 1)
        self.pages = np.concatenate([self.pages, pages])

    def keep(self, start: int, end: int | None = None) -> None:
        """Let go of all other pages."""
        self._refer(self.pages[:start], -1)
        self._refer(self.pages[len(self.pages) if end is None else max(start, end) :], -1)
        self.pages = self.pages[start:end]

    def _follows(self, index: int) -> bool:
        """Whether this reserved page is free, and comes straight after its last. That saves a search."""
        is_next = index > 0 and self.pages[-1] == self.reserved[index - 1]
        return bool(is_next and self.region.references[self.reserved[index]] == 1)

    def _refer(self, pages: Array, change: int) -> None:
        """A step has one page, and indexing with an array would cost it several times as much."""
        if len(pages):
            self.region.references[pages[0] if len(pages) == 1 else pages] += change

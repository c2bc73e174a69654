"""One model's keys and values, for all of its sequences.

A sequence owns any set of rows, and a mask shows it only those. A graph therefore depends on how many
tokens it takes and on how far the rows in use reach, and never on whose they are.

The budget sets aside enough for the longest sequence. Memory is taken as sequences need it, and for more
than that the pool borrows. A sequence for which it cannot grow waits for another to end.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import numpy as np

from sayso_backend.engine.cache.rows import Region, RowShape, RowTable
from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.devices.upload import Uploader
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.group import Slot, WeightGroup
from sayso_backend.engine.kernels.cuda.blocks import CacheRows
from sayso_backend.engine.kv_cache import mask_of
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Context, Placement, Stored
from sayso_backend.engine.scheduler.priority_lock import PriorityLock
from sayso_backend.engine.tensor import Tensor
from sayso_backend.errors import DeviceError

AUDIO_PAGE = 128  # rows
MOST_FORKS = 8  # of one request's sequence


class KVPool(Slot[None]):
    """`text` is for self-attention and `audio` for cross-attention, each with the keys and then the values
    of one layer after another. `state` has one row a sequence, for such things as a convolution's tails.

    With a `reach`, a position sees only so many, and a sequence lets go of the rows before them.
    """

    def __init__(
        self,
        group: WeightGroup,
        text: RowShape,
        *,
        heard: int = 0,
        state: Sequence[int] = (),
        reach: int | None = None,
    ) -> None:
        """`heard` is the most positions of audio for one sequence. `state` gives widths, of floats."""
        super().__init__(group, lambda _: None)
        self.text = Region(self, text)
        self.audio = Region(self, RowShape(text.columns if heard else (), heard, text.heads, AUDIO_PAGE))
        self.states = Region(self, RowShape([(DType.F32, width, None) for width in state], 1, step=1))
        self.regions = self.text, self.audio, self.states
        self.reach = reach
        self.spills: set[Callable[[], None]] = set()  # each moves a snapshot that has rows here to RAM
        self._line = PriorityLock()
        self._released = asyncio.Event()
        self.reservations = 0  # requests that have rows here
        group.shared.append(self)

    @property
    def has_two_sizes(self) -> bool:
        """A codec's pool is small. On a GPU it is sized and read for one stream or for all, so that every
        graph of a crowd can be built ahead."""
        return bool(self.states.tensors) and not self.placement.device.is_cpu

    def place(self, placement: Placement) -> None:
        super().place(placement)
        self.size = self._bytes([region.least for region in self.regions])

    def windows(self, text_end: int, state_end: int) -> tuple[int, int]:
        """The rows of text and of state for a graph to read."""
        if self.has_two_sizes and (text_end > self.text.least or state_end > self.states.least):
            return self.text.capacity, self.states.capacity
        return self.text.window(text_end), self.states.window(state_end)

    async def load(self, uploader: Uploader) -> None:
        self._released = asyncio.Event()

    def shrink(self) -> None:
        """Free every row."""
        self._spill()
        self._move_to(self._like([region.least for region in self.regions]))
        for region in self.regions:
            region.resize(0)

    def unload(self) -> None:
        self.group.forget(self)
        self.shrink()

    @asynccontextmanager
    async def reserve(self, lease: Lease[Any], positions: int, heard: int) -> AsyncIterator[list[RowTable]]:
        """An empty table for each region."""
        pages = positions, self.audio.shape.pages_for(heard), int(bool(self.states.tensors))
        async with self._line.at(lease.hold.holder.served):
            while not await self._make_room(lease, pages):
                if self.spills:
                    self._spill()
                elif self.reservations:
                    await self._released.wait()
                else:
                    raise DeviceError(
                        f"the memory budget has no room for {positions} positions of a sequence"
                    )
            tables = [RowTable(each, each.reserve(n)) for each, n in zip(self.regions, pages, strict=True)]
        self.reservations += 1
        try:
            yield tables
        finally:
            for table in tables:
                table.region.references[table.reserved] -= 1
            self.reservations -= 1
            self._released.set()

    async def _make_room(self, lease: Lease[Any], pages: Sequence[int]) -> bool:
        """Double what is too small; or, failing that, make it just large enough."""
        self._released.clear()
        needs = [r.shape.rows_for(r.pages_in_use + n) for r, n in zip(self.regions, pages, strict=True)]
        now = [region.capacity for region in self.regions]
        if (least := list(map(max, needs, now))) == now:
            return True
        doubled = [
            max(need, min(2 * rows, self.placement.parallel * region.least)) if need > rows else rows
            for region, need, rows in zip(self.regions, needs, now, strict=True)
        ]
        if self.has_two_sizes and any(need > r.least for r, need in zip(self.regions, needs, strict=True)):
            full = (
                r.shape.rows_for(max(self.placement.parallel * r.shape.longest, r.least))
                for r in self.regions
            )
            doubled = list(map(max, full, least))
        async with lease.exclusive(urgent=True):
            if self._resize(lease, doubled) or self._resize(lease, least):
                return True
            if any(region.pages_in_use for region in self.regions):
                return False
            self.shrink()
            return self._resize(
                lease, [region.shape.rows_for(n) for region, n in zip(self.regions, pages, strict=True)]
            )

    def _resize(self, lease: Lease[Any], rows: list[int]) -> bool:
        """Mapped pages cost nothing until they are written, so there the tensors never have to move."""
        engine, in_place = lease.hold.engine, self.placement.device.in_place
        mapped = [
            region.least * self.placement.parallel * (MOST_FORKS if region is self.text else 1)
            for region in self.regions
        ]
        if in_place and any(map(int.__gt__, rows, mapped)):
            return False
        old = 0 if in_place else self._bytes([region.capacity for region in self.regions])
        if not engine.borrow(self, max(0, self._bytes(rows) + old - self.size) - self.borrowed):
            return False
        try:
            if not (in_place and self.buffers):
                self._move_to(self._filled(mapped if in_place else rows))
            for region, count in zip(self.regions, rows, strict=True):
                region.resize(count)
        except DeviceError:
            if not self.reservations:
                raise
            return False
        finally:
            taken = self._bytes([region.capacity for region in self.regions])
            engine.borrow(self, max(0, taken - self.size) - self.borrowed)
        return True

    def _like(self, rows: Sequence[int]) -> Slot[Any]:
        """A block with our tensors in other lengths, and no memory."""
        shapes = [
            (t, (t.shape[0], n)) for region, n in zip(self.regions, rows, strict=True) for t in region.tensors
        ]
        block = Slot(
            self.group, lambda block: [Stored(block, t.dtype, shape, t.layer) for t, shape in shapes]
        )
        block.place(self.placement)
        return block

    def _filled(self, rows: Sequence[int]) -> Slot[Any]:
        """Such a block, with a copy of the rows that are in use."""
        block = self._like(rows)
        try:
            block.fill_with_zeros()
        except DeviceError:
            block.unload()
            raise
        for old, new in zip(self.tensors, block.tensors, strict=True) if self.buffers else ():
            context = Context(ggml.ggml_tensor_overhead())
            front = context.tensor(old.dtype, old.shape)
            ggml.ggml_backend_tensor_alloc(new.handle.contents.buffer, front, new.handle.contents.data)
            ggml.ggml_backend_tensor_copy(old.handle, front)
        return block

    def _move_to(self, block: Slot[Any]) -> None:
        self.take_over(block)
        if self.group.arena:
            self.group.arena.invalidate(self)

    def _bytes(self, rows: Sequence[int]) -> int:
        return sum(
            tensor.dtype.nbytes([tensor.shape[0], count])
            for region, count in zip(self.regions, rows, strict=True)
            for tensor in region.tensors
            if self.placement.of(tensor) is self.placement.device
        )

    def _spill(self) -> None:
        for spill in list(self.spills):
            spill()


class Batch(NamedTuple):
    """Where a graph's tokens are in a pool. Its arrays become tensors when the graph is traced."""

    pool: KVPool
    positions: Any  # [tokens]
    rows: Any  # [tokens]: where each one's keys and values go
    mask: Any  # [window, tokens]
    heard: Any = None  # [pages, tokens]: how many rows of each page of audio a token sees
    states: Any = None  # [sequences]: rows of state
    state_window: int = 0
    seen: Any = None  # [window]: the rows that the mask is over, unless they are the pool's first
    capacity: int = 0  # of the pool, if `seen` is given

    def exchange(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Given these tokens' keys and values, all that self-attention reads, and its mask."""
        put, window = self.pool.text.put, self.capacity or self.mask.width
        keys, values = put(2 * layer, window, self.rows, keys), put(2 * layer + 1, window, self.rows, values)
        if self.seen:
            keys, values = keys.take(self.seen), values.take(self.seen)
        return keys, values, self.mask

    def cache_rows(self, layer: int) -> CacheRows:
        view, graph, window = self.pool.text.view, self.rows.graph, self.capacity or self.mask.width
        return CacheRows(
            view(graph, 2 * layer, window),
            view(graph, 2 * layer + 1, window),
            self.rows,
            self.mask,
            self.seen,
        )

    def audio(self, layer: int) -> tuple[Tensor, Tensor]:
        """The keys and values that cross-attention reads."""
        view, graph, window = self.pool.audio.view, self.rows.graph, self.heard.width * AUDIO_PAGE
        return view(graph, 2 * layer, window), view(graph, 2 * layer + 1, window)

    def audio_mask(self) -> Tensor:
        """Made on the device, since for a wide batch it has megabytes."""
        patterns = self.rows.graph.constant(mask_of(np.tri(AUDIO_PAGE + 1, AUDIO_PAGE, -1, bool)))
        mask: Tensor = patterns.take(self.heard.reshape(-1)).cast(DType.F16).reshape(-1, self.rows.width)
        return mask

    def state(self, index: int) -> Tensor:
        """`[width, sequences]`"""
        return self.pool.states.view(self.rows.graph, index, self.state_window).take(self.states)

    def set_state(self, index: int, values: Tensor) -> None:
        self.pool.states.put(index, self.state_window, self.states, values)

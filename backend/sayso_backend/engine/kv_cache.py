"""Masks, and keys and values at fixed places. Sequences that grow keep theirs in a `KVPool` instead."""

from collections.abc import Sequence

import numpy as np

from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.memory import Block, Stored
from sayso_backend.engine.tensor import Tensor, Tracer

WINDOW_STEP = 256  # rows that attention's window grows by; CUDA's fastest kernels want multiples of this


class KVCache:
    """One layer's cache: `[width, capacity]` twice. Its owner knows how many rows are in use.

    With `heads`, each head's rows lie together, and it is read as `[head width, window, heads]`. A CPU
    attends over a long cache several times faster so.
    """

    def __init__(
        self, block: Block, width: int, capacity: int, dtype: DType, layer: int | None, heads: int = 1
    ) -> None:
        self.keys = Stored(block, dtype, (width // heads, heads * capacity), layer)
        self.values = Stored(block, dtype, (width // heads, heads * capacity), layer)
        self._heads = heads

    def write(self, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        for whole, rows in zip(self._whole(positions.graph), (keys, values), strict=True):
            if self._heads > 1:
                rows = rows.reshape(whole.width, self._heads, -1).permute(0, 2, 1)
            whole.put(positions, rows)

    def read(self, graph: Tracer, window: int) -> tuple[Tensor, Tensor]:
        keys, values = self._whole(graph)
        return keys.narrow(1, 0, window), values.narrow(1, 0, window)

    def _whole(self, graph: Tracer) -> list[Tensor]:
        both = [graph.read(self.keys), graph.read(self.values)]
        return [each.reshape(each.width, -1, self._heads) for each in both] if self._heads > 1 else both


class KVStack:
    """The caches of all the layers of one sequence. `layers` gives each one's `Stored.layer`."""

    def __init__(
        self,
        block: Block,
        width: int,
        capacity: int,
        dtype: DType,
        layers: Sequence[int | None],
        heads: int = 1,
    ) -> None:
        self.capacity = capacity
        self.heads = heads
        self.layers = [KVCache(block, width, capacity, dtype, layer, heads) for layer in layers]
        self.tensors = [tensor for cache in self.layers for tensor in (cache.keys, cache.values)]


def bucket(length: int, step: int) -> int:
    """Lengths are rounded up so that a few graphs serve them all."""
    return length + -length % step


def mask_of(visible: Array) -> Array:
    return np.where(visible, np.float16(0), np.float16(-np.inf))


def causal_mask(positions: Array, window: int) -> Array:
    """`(len(positions), window)`: each position sees the rows up to its own."""
    return mask_of(np.arange(window) <= positions[:, None])


def consecutive(start: int, count: int) -> tuple[Array, Array]:
    """The positions and the mask of consecutive tokens."""
    positions = np.arange(start, start + count, dtype=np.int32)
    return positions, causal_mask(positions, bucket(start + count, WINDOW_STEP))


def sliding_mask(positions: Array, capacity: int, reach: int) -> Array:
    """For a ring in which position p has row `p % capacity`: each position sees the last `reach`."""
    held = positions[-1] - (positions[-1] - np.arange(capacity)) % capacity
    age = positions[:, None] - held
    return mask_of((held >= 0) & (age >= 0) & (age < reach))

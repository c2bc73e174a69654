"""What Q-Formers share (Li et al., 2023): a few queries read each short run of positions, and replace it."""

import math
from collections.abc import Callable

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.scheduler.stacking import Stacker
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import block_attention, in_blocks
from sayso_backend.layers.conformer import Projection
from sayso_backend.layers.encoder import BATCH_POSITIONS

_CPU_STEP, _GPU_STEP = 4, 20  # runs, to a multiple of which a window is padded


class RunAttention:
    def __init__(self, weights: Weights, width: int, inputs: int, heads: int) -> None:
        self.head_width = width // heads
        self.q, self.out = (Projection(weights / name, width, width, bias=True) for name in ("q", "out"))
        self.k, self.v = (Projection(weights / name, inputs, width, bias=True) for name in "kv")

    def __call__(self, queries: Tensor, read: Tensor, runs: int) -> Tensor:
        parts = (in_blocks(x, self.head_width, runs) for x in (self.q(queries), self.k(read), self.v(read)))
        return self.out(block_attention(*parts))


def for_each_run(graph: Graph, table: Stored, runs: int) -> Tensor:
    """All of a table's rows, so many times."""
    return graph.read(table).take(graph.constant(np.tile(np.arange(table.shape[1], dtype=np.int32), runs)))


class QueryPooling:
    """`network(graph, x, present)` gives `queries` rows for each `run` of `x`. Padding is zeros."""

    def __init__(
        self,
        group: WeightGroup,
        network: Callable[[Graph, Tensor, Tensor], Tensor],
        run: int,
        queries: int,
        largest: tuple[int, int],
    ) -> None:
        self.network, self.run, self.queries = network, run, queries
        self._stacker = Stacker(self._joined, BATCH_POSITIONS)
        x = np.broadcast_to(np.float32(0), (bucket(largest[0], _GPU_STEP * run), largest[1]))
        group.expect(self._joined, x, x[:, :1])

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        length = bucket(len(x), (_GPU_STEP if lease.group.is_wholly_on_gpu else _CPU_STEP) * self.run)
        present = (np.arange(length) < len(x)).astype(np.float32)[:, None]
        pooled = await self._stacker.run(lease, np.pad(x, ((0, length - len(x)), (0, 0))), present)
        return pooled[: math.ceil(len(x) / self.run) * self.queries]

    def _joined(self, graph: Graph, x: Tensor, present: Tensor) -> Tensor:
        return self.network(graph, x.reshape(x.width, -1), present.reshape(1, -1))

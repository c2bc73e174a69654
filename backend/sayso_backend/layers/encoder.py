"""Runs a stack of encoder blocks over a window: its padding and mask, its graphs, and batches on a GPU.

A stage takes `x`, `[width, length * sequences]`; the table of positions; and `present`,
`[1, length, sequences]`, which is 1, or 0 for padding. There are several sequences only on a GPU.
"""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.scheduler.stacking import Padded, Stacker
from sayso_backend.engine.tensor import Tensor, Tracer

_KEPT_GRAPHS = 32  # on a CPU, where each takes most of a megabyte, and far longer to run than to trace

Stage: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]

# Positions times stages in one graph. Between graphs, another request can have the compute buffer.
GRAPH_WORK = 4096
BATCH_POSITIONS, _BATCH_STEP = 6144, 64  # on a GPU: of the windows of one graph, and what each is padded to


class Positions:
    """The table that tells attention where it is. This one numbers the positions, for `Tensor.rotate`."""

    def table(self, length: int) -> Array:
        return np.arange(length, dtype=np.int32)

    def table_in(self, graph: Tracer, length: int) -> Tensor:
        """For a batch. A large table is better made on the device than sent there."""
        return graph.constant(self.table(length))


@dataclass(frozen=True)
class Halving:
    """A stage that halves time. An odd last position is dropped, unless it `rounds_up`."""

    stage: Stage
    rounds_up: bool = False

    def __call__(self, x: Tensor, positions: Tensor, present: Tensor) -> Tensor:
        return self.stage(x, positions, present)

    def present_after(self, present: Tensor) -> Tensor:
        kept = present.reshape(2, -1).narrow(0, 0 if self.rounds_up else 1, 1)
        return kept.reshape(1, -1, present.shape[2])


def padded_length(positions: int) -> int:
    """Little padding, since it costs as much as speech. Long attention needs a multiple of 16 to be fast."""
    return bucket(positions, 8 if positions <= 128 else max(16, 2 ** (positions.bit_length() - 6)))


class Encoder:
    """From `(length, inputs)` to `(positions, outputs)`, for a length of up to `longest`.

    Between stages, rows are `width` wide. `gap` is the padding that no convolution reaches across, in output
    positions. The results of the stages in `also`, none of them before a halving, are joined in front of
    each output row.
    """

    def __init__(
        self,
        group: WeightGroup,
        stages: Sequence[Stage],
        width: int,
        longest: int,
        *,
        inputs: int | None = None,
        positions: Positions | None = None,
        gap: int = 0,
        also: Collection[int] = (),
    ) -> None:
        self.stages, self.positions, self.gap, self.also = stages, positions or Positions(), gap, also
        self.factor: int = 2 ** len(self._halvings(range(len(stages))))
        group.most_cpu_graphs = _KEPT_GRAPHS
        self._stacker = Stacker(self.whole, BATCH_POSITIONS * self.factor)

        spans = self._spans(self._padded(longest))
        kinds = {(length, *(type(stages[i]) for i in span)): (span, length) for span, length in spans[1:]}
        for span, length in (spans[0], *kinds.values()):  # the last may be on another device than the first
            x = np.broadcast_to(np.float32(0), (length, width if span.start else inputs or width))
            group.expect(self._through, span, x, self.positions.table(length), x[:, :1])

    async def __call__(self, lease: Lease[None], x: Floats) -> Floats:
        if lease.group.is_wholly_on_gpu:  # one window alone fills a CPU
            with suppress(NoRoom):
                return await self.batched(lease, x)
        return await self.in_parts(lease, x)

    async def batched(self, lease: Lease[None], x: Floats) -> Floats:
        """In one graph, with whichever other windows are ready. Raises NoRoom if the budget is full."""
        length = self.batched_length(len(x))
        padded = Padded(x, (length, x.shape[1]))
        result = await self._stacker.run(lease, padded, _present(len(x), length), optional=True)
        return result[: self._count_after(range(len(self.stages)), len(x))]

    async def in_parts(self, lease: Lease[None], x: Floats) -> Floats:
        """Alone, a few stages to a graph."""
        count, spans = len(x), self._spans(self._padded(len(x)))
        x = np.pad(x, ((0, spans[0][1] - count), (0, 0)))
        tables = {length: self.positions.table(length) for length in {length for _, length in spans}}
        kept: list[Floats] = []
        for span, length in spans:
            *others, x = await lease.run(self._through, span, x, tables[length], _present(count, length))
            kept, count = kept + others, self._count_after(span, count)
        return (np.hstack([*kept, x]) if kept else x)[:count]

    def batched_length(self, count: int) -> int:
        positions = math.ceil(count / self.factor) + max(1, self.gap)
        return bucket(positions, _BATCH_STEP // (2 if positions <= 3 * _BATCH_STEP else 1)) * self.factor

    def whole(self, graph: Graph, x: Tensor, present: Tensor) -> Tensor:
        """Every stage, in a graph of sequences that are each padded to a `batched_length`."""
        table = self.positions.table_in(graph, present.length)
        *kept, x = self._through(graph, range(len(self.stages)), x.reshape(x.width, -1), table, present)
        for each in reversed(kept):
            x = each.concat(x, 0)
        return x

    def _through(self, graph: Graph, span: range, x: Tensor, table: Tensor, present: Tensor) -> list[Tensor]:
        kept = []
        for index in span:
            graph.pause()
            x = (stage := self.stages[index])(x, table, present)
            if isinstance(stage, Halving):
                present = stage.present_after(present)
                table = self.positions.table_in(graph, present.length)
            if index in self.also:
                kept.append(x)
        return [*kept, x]

    def _padded(self, count: int) -> int:
        return padded_length(math.ceil(count / self.factor)) * self.factor

    def _spans(self, length: int) -> list[tuple[range, int]]:
        """The stages of each graph, and the length that goes into it."""
        spans, left = [], range(len(self.stages))
        while left:
            step = max(1, GRAPH_WORK // length)
            spans.append((left[:step], length))
            length, left = self._count_after(left[:step], length), left[step:]
        return spans

    def _halvings(self, span: range) -> list[Halving]:
        return [stage for index in span if isinstance(stage := self.stages[index], Halving)]

    def _count_after(self, span: range, count: int) -> int:
        for stage in self._halvings(span):
            count = (count + stage.rounds_up) // 2
        return count


def _present(count: int, length: int) -> Floats:
    return (np.arange(length) < count).astype(np.float32)[:, None]

"""Batches of sequences of any lengths, for a network that keeps no state.

On a GPU the sequences lie end to end, with a gap after each. The network blanks the gaps wherever a
convolution reads them, so each sequence has the zero padding that it would have alone. A graph then depends
only on the total length, which comes in a few sizes.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Function, Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.ops.signal import pool_rows, repeat
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.tensor import Tensor

MOST_SEQUENCES = 16
_SHORTEST, _STEP = 128, 32  # of a batch's length
_FULLEST = 0.99  # of the largest size, since shares add up only roughly
_HIDDEN = -3e4  # added to a score; finite, so that a gap, which sees nothing, still gives numbers


class Ragged(NamedTuple):
    """Which positions of a batch are whose. A layer may have any whole number of steps for each."""

    owners: Any  # [positions]: the sequence that each is part of, or 0 in a gap
    present: Any  # [1, positions]: 1, or 0 in a gap
    shares: Any  # [positions, 1, sequences]: what each counts for in a sequence's mean

    def by_position(self, x: Tensor) -> Tensor:
        """`[width, steps]` as `[width, steps of a position, positions]`."""
        return x.reshape(x.width, -1, self.owners.width)

    def spread(self, values: Tensor) -> Tensor:
        """`[width, sequences]` to `[width, positions]`, with zeros in the gaps."""
        spread: Tensor = values.take(self.owners) * self.present
        return spread

    def present_at(self, steps: int) -> Tensor:
        """`present`, as `[1, steps]`."""
        return repeat(self.present, steps // self.owners.width).reshape(1, steps)

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each sequence's mean and variance, `[width, sequences]`, from `[width, steps]`."""
        mean = self._mean(x)
        centred = self.by_position(x) - self.by_position(mean.take(self.owners))
        return mean, self._mean(centred.square().reshape(*x.shape))

    def _mean(self, x: Tensor) -> Tensor:
        """A sequence at a time, since a GPU multiplies by a single column without rounding."""
        columns = pool_rows(x, x.length // self.owners.width).permute(1, 0).contiguous()
        means: Tensor = self.shares.project(columns, precise=True)
        return means.reshape(x.width, -1)

    def mask(self) -> Tensor:
        """For attention within each sequence."""
        members: Tensor = self.shares.is_positive().reshape(self.owners.width, -1).permute(1, 0).contiguous()
        return members.project(members).affine(-_HIDDEN, _HIDDEN).cast(DType.F16)


class Packer:
    """Runs `function(graph, *inputs)`. On a GPU, calls share a graph, and a `Ragged` follows its inputs.

    An input with two axes is a sequence, and the first of them gives the positions. One with one axis holds
    for a whole sequence, and in a batch it becomes `[width, sequences]`. Any may be None in every call.
    """

    def __init__(
        self,
        group: WeightGroup,
        function: Function,
        *longest: Array | None,
        gap: int = 0,
        most: int = 2048,
        gpu_only: bool = False,
    ) -> None:
        """`longest` are the inputs of the longest call that must have room. A batch has up to `most`
        positions, or that one's. So may a lone call, which then raises NoRoom if the budget is full."""
        self.group, self._function, self._longest, self._gap = group, function, longest, gap
        alone = bucket(_positions(longest) + gap, _STEP)
        doublings = (_SHORTEST << shift for shift in range((max(most, alone) // _SHORTEST).bit_length()))
        self._sizes = sorted({alone, *doublings})
        self._batcher = Batcher(self._run, gives_way=True, overlaps=True)
        if not gpu_only:
            group.expect(self._where, True, *longest)
        group.expect(self._where, False, *self._blank(alone), _layout([1], alone, 0)[1])

    async def run(self, lease: Lease[Any], *inputs: Array | None) -> list[Array]:
        if lease.group.placement.device.is_cpu:
            return await lease.run(self._function, *inputs)
        share = (_positions(inputs) + self._gap) / (_FULLEST * self._sizes[-1])
        return await self._batcher.submit(lease, inputs, None, max(share, 1 / MOST_SEQUENCES))

    async def warm_up(self, lease: Lease[Any]) -> None:
        """Build a GPU's graph of each size."""
        with suppress(NoRoom):
            for size in self._sizes:
                await lease.run(self._function, *self._blank(size), _layout([1], size, 0)[1], optional=True)

    def _where(self, graph: Graph, on_cpu: bool, *inputs: Any) -> Any:
        """Only one of the expected graphs is for this device."""
        return self._function(graph, *inputs) if graph.on_cpu == on_cpu else None

    def _blank(self, size: int) -> list[Array | None]:
        def like(example: Array) -> Array:
            rate = len(example) // _positions(self._longest)
            return blank(MOST_SEQUENCES if example.ndim == 1 else rate * size, example.shape[-1])

        return [None if example is None else like(example) for example in self._longest]

    async def _run(self, lease: Lease[Any], calls: list[Sequence[Array | None]]) -> list[list[Array]]:
        lengths = list(map(_positions, calls))
        size = next(size for size in self._sizes if size >= sum(lengths) + self._gap * len(calls))
        spans, ragged = _layout(lengths, size, self._gap)

        def part(whole: Array, span: slice) -> Array:
            return whole.reshape(size, -1)[span].reshape(-1, whole.shape[1])

        def packed() -> list[Array | None]:
            inputs = self._blank(size)
            for index, (call, span) in enumerate(zip(calls, spans, strict=True)):
                for whole, values in zip(inputs, call, strict=True):
                    if whole is not None and values is not None:
                        (whole[index] if values.ndim == 1 else part(whole, span))[:] = values
            return inputs

        is_larger, check = len(calls) > 1 or lengths[0] > _positions(self._longest), self.group.check_numbers
        inputs = await lease.hold.on_host(packed, for_batch=True) if is_larger else packed()
        outputs = await lease.run(self._function, *inputs, ragged, optional=is_larger)
        # One sequence's fault would have reached the others.
        await lease.hold.on_host(check, *outputs, for_batch=True) if is_larger else check(*outputs)
        return [[part(output, span) for output in outputs] for span in spans]


def blank(*shape: int) -> Floats:
    return np.zeros(shape, np.float32)


def _positions(inputs: Sequence[Array | None]) -> int:
    assert inputs[0] is not None
    return len(inputs[0])


def _layout(lengths: Sequence[int], size: int, gap: int) -> tuple[list[slice], Ragged]:
    owners, shares = np.zeros(size, np.int32), blank(MOST_SEQUENCES, 1, size)
    spans, start = [], 0
    for index, length in enumerate(lengths):
        spans.append(span := slice(start, start + length))
        owners[span], shares[index, 0, span], start = index, 1 / length, span.stop + gap
    return spans, Ragged(owners, shares.any(axis=0).T.astype(np.float32), shares)

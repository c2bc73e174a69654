"""Batches for a graph that keeps no state, such as an encoder's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.powers import power_of_two_from, power_of_two_within
from sayso_backend.engine.scheduler.batcher import Batcher


class Padded(NamedTuple):
    """An input within zeros. They are written as its batch is stacked, which saves a copy."""

    values: Array
    shape: tuple[int, int]
    margin: int = 0  # before the values, on both axes


class Stacker:
    """`function(graph, *inputs)` takes inputs `[n, length, calls]`, and gives `[width, positions * calls]`.

    On a GPU, calls with the same shapes go together, up to `most_length` in all. On a CPU they would gain
    nothing, and a short call would wait for the others.
    """

    def __init__(self, function: Function, most_length: int) -> None:
        self._function = function
        self._most_length = most_length
        self._batcher = Batcher(self._run, gives_way=True, overlaps=True, takes=_worth_padding)

    async def run(self, lease: Lease[Any], *inputs: Array | Padded, optional: bool = False) -> Array:
        """An `optional` call raises NoRoom if the budget has no room for it even alone."""
        if not lease.group.is_wholly_on_gpu:
            device = lease.group.placement.device
            alone = (_stacked(device, [each])[0] if isinstance(each, Padded) else each for each in inputs)
            return (await lease.run(self._function, *alone))[0]
        kind = tuple(each.shape for each in inputs)
        most = power_of_two_within(self._most_length // kind[0][0])
        return await self._batcher.submit(lease, (inputs, optional), kind, 1 / most)

    async def _run(
        self, lease: Lease[Any], calls: list[tuple[Sequence[Array | Padded], bool]]
    ) -> list[Array]:
        """In powers of two, so that a few graphs serve every count."""
        width, device = power_of_two_from(len(calls)), lease.group.placement.device

        def stack() -> list[Array]:
            rows = (inputs for inputs, _ in calls + calls[-1:] * (width - len(calls)))
            return [_stacked(device, parts) for parts in zip(*rows, strict=True)]

        stacks = await lease.hold.on_host(stack, for_batch=True) if width > 1 else stack()
        (joined,) = await lease.run(self._function, *stacks, optional=width > 1 or calls[0][1])
        return np.split(joined, width)[: len(calls)]


def _stacked(device: Device, parts: Sequence[Any]) -> Array:
    if not isinstance(first := parts[0], Padded):
        return np.stack(parts, out=device.host_array((len(parts), *first.shape), first.dtype))
    stack = device.host_array((len(parts), *first.shape), first.values.dtype)
    stack.fill(0)
    for place, (values, _, margin) in zip(stack, parts, strict=True):
        place[margin : margin + len(values), margin : margin + values.shape[1]] = values
    return stack


def _worth_padding(count: int) -> int:
    """All of them if at most a quarter of the graph would be padding, and otherwise a full graph's worth."""
    return count if 4 * count >= 3 * power_of_two_from(count) else power_of_two_within(count)

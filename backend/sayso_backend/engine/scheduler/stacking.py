"""Batches for a graph that keeps no state, such as an encoder's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function
from sayso_backend.engine.kv_cache import power_of_two_from, power_of_two_within
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.scheduler.batcher import Batcher


class Stacker:
    """`function(graph, *inputs)` takes inputs `[n, length, calls]`, and gives `[width, positions * calls]`.

    On a GPU, calls with the same shapes go together, up to `most_length` in all. On a CPU they would gain
    nothing, and a short call would wait for the others.
    """

    def __init__(self, function: Function, most_length: int) -> None:
        self._function = function
        self._most_length = most_length
        self._batcher = Batcher(self._run, gives_way=True, overlaps=True, takes=_worth_padding)

    async def run(self, lease: Lease[Any], *inputs: Array, optional: bool = False) -> Array:
        """An `optional` call raises NoRoom if the budget has no room for it even alone."""
        if lease.group.placement.device.is_cpu or lease.group.is_split:
            return (await lease.run(self._function, *inputs))[0]
        kind = tuple(each.shape for each in inputs)
        most = power_of_two_within(self._most_length // len(inputs[0]))
        return await self._batcher.submit(lease, (inputs, optional), kind, 1 / most)

    async def _run(self, lease: Lease[Any], calls: list[tuple[Sequence[Array], bool]]) -> list[Array]:
        """In powers of two, so that a few graphs serve every count."""
        width = power_of_two_from(len(calls))
        padded = [inputs for inputs, _ in calls + calls[-1:] * (width - len(calls))]
        if width == 1:
            stacks = [each[None] for each in padded[0]]
        else:
            stacks = await lease.hold.on_host(_stacked, lease.group.placement.device, padded, for_batch=True)
        (joined,) = await lease.run(self._function, *stacks, optional=width > 1 or calls[0][1])
        return np.split(joined, width)[: len(calls)]


def _stacked(device: Device, calls: Sequence[Sequence[Array]]) -> list[Array]:
    return [
        np.stack(parts, out=device.host_array((len(parts), *parts[0].shape), parts[0].dtype))
        for parts in zip(*calls, strict=True)
    ]


def _worth_padding(count: int) -> int:
    """All of them if at most a quarter of the graph would be padding, and otherwise a full graph's worth."""
    return count if 4 * count >= 3 * power_of_two_from(count) else power_of_two_within(count)

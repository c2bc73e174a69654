"""Continuous batching: steps that requests take at the same time run as one graph.

Each request keeps its own turn and state, and alone it computes there. When it has company, it
copies its caches into a `Bank`, and each shared step takes whoever is ready. If the bank is full or
has no room in the budget, or a shared step fails, the request goes on in its own state.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sayso_backend.engine.cache.bank import Bank, Cache, SharedState, Tenancy
from sayso_backend.engine.cache.snapshots import copy_rows
from sayso_backend.engine.compute.arena import library_bytes
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Block, Placement
from sayso_backend.engine.scheduler.policy import Presence

log = logging.getLogger("sayso.engine")

BANK_WIDTHS = (2, 4, 8, 16, 32)
# Sequences in a graph. Padding costs a CPU time, and a GPU less than tracing another graph does.
_CPU_WIDTHS, _GPU_WIDTHS = (1, 2, 3, 4, 8, 16, 32), (1, 4, 16, 32)
_GATHER_SECONDS = 0.25  # the longest that a step waits for sequences that are busy with something else
_MOVE_STEP = 256  # positions that one graph copies into the bank
_GROWING_ROOM = 32  # free places that a sequence must find for each in the bank, or it would soon leave


@dataclass(eq=False)
class _Step:
    seat: "Seat"
    inputs: Sequence[Array]
    outputs: list[Array] | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)


class Batcher:
    """`function(graph, state, rows, *masks, *inputs)` steps several sequences in `build(block, width)`.

    `rows` says where each writes in the first cache, and each cache has a mask `[window, sequences]`.
    Inputs are joined along ggml's axis 1, or their only one, and outputs must be `[n, sequences]`.
    """

    def __init__(
        self, group: WeightGroup, build: Callable[[Block, int], SharedState], function: Function
    ) -> None:
        self.group = group
        self.seats: list[Seat] = []
        self.banks: dict[int, Bank] = {}
        self._build = build
        self._function = function
        self._fitting: dict[tuple[int, Placement], bool] = {}
        self._ready: list[_Step] = []
        self._driver: asyncio.Task[None] | None = None

    def has_company(self, seat: "Seat") -> bool:
        """Count this seat in, and those whose turns have ended out."""
        for other in [other for other in self.seats if not other.lease.covers(self.group)]:
            other.close()
        if seat not in self.seats:
            self.seats.append(seat)
        return len(self.seats) > 1

    def find_bank(self, lease: Lease[Any], inputs: Sequence[Array]) -> Bank | None:
        """The one that is loaded, or the widest of use that leaves requests half of the free room."""
        for bank in self.banks.values():
            if bank.presence is not Presence.ABSENT:
                return bank
        policy = lease.hold.engine.policy
        for width in reversed([width for width in BANK_WIDTHS if width < 2 * policy.parallel]):
            if width not in self.banks:
                self.banks[width] = Bank(self.group, self._build, width)
            bank = self.banks[width]
            if 2 * bank.size <= policy.budget - policy.used and self._fits_scratch(bank, inputs):
                return bank
        return None

    async def step(self, seat: "Seat", inputs: Sequence[Array]) -> list[Array] | None:
        self._ready.append(step := _Step(seat, inputs))
        self._driver = self._driver or asyncio.create_task(self._drive())
        try:
            await step.done.wait()
        except asyncio.CancelledError:
            if step in self._ready:
                self._ready.remove(step)
            else:  # its turn and its rows must outlast the graph that uses them
                while not step.done.is_set():
                    with suppress(asyncio.CancelledError):
                        await step.done.wait()
            raise
        return step.outputs

    async def _drive(self) -> None:
        try:
            while await self._gather():
                steps, self._ready = self._ready, []
                try:
                    await self._run(steps)
                finally:
                    for step in steps:
                        step.done.set()
                await asyncio.sleep(0)  # all who have nothing else to do are back after this
        finally:
            self._driver = None

    async def _gather(self) -> bool:
        """Wait for the absent, and say if anyone is ready. They are computing, so no time is lost."""
        deadline = time.monotonic() + _GATHER_SECONDS
        while self._ready and self._expects_more() and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0)
        return bool(self._ready)

    def _expects_more(self) -> bool:
        """Nobody waits for work that a step can overlap with, nor a short request for a long one."""
        ready = [step.seat for step in self._ready]
        all_long = all(seat.lease.hold.holder.is_long for seat in ready)
        return any(
            seat.bank and not seat.bank.computes_aside and (all_long or not seat.lease.hold.holder.is_long)
            for seat in self.seats
            if seat not in ready and seat.lease.covers(self.group)
        )

    async def _run(self, steps: list[_Step]) -> None:
        """Give each step its outputs. After a failure none has any, and each tries by itself."""
        seat = min((step.seat for step in steps), key=lambda seat: seat.lease.hold.holder.served)
        bank = seat.bank
        assert bank is not None
        widths = _CPU_WIDTHS if self.group.placement.device.is_cpu else _GPU_WIDTHS
        width = min(bank.width, next(width for width in widths if width >= len(steps)))
        try:
            arguments = _arguments(bank, width, [(step.seat.tenancies, step.inputs) for step in steps])
            outputs = await seat.lease.run(self._function, *arguments, urgent=True)
            if not all(np.isfinite(output).all() for output in outputs):
                raise FloatingPointError("its results are not numbers")
        except Exception as fault:
            log.warning("a shared step of %s failed, so its requests go on apart: %s", self.group.name, fault)
            bank.is_spoiled = True
            return
        for index, step in enumerate(steps):
            step.outputs = [output[index : index + 1] for output in outputs]

    def _fits_scratch(self, bank: Bank, inputs: Sequence[Array]) -> bool:
        """Whether the bank's largest graph keeps to the compute buffer that the budget counts."""
        group = self.group
        if (key := (bank.width, group.placement)) not in self._fitting:
            tenancies = [Tenancy(cache.capacity, [cache.capacity - 1]) for cache in bank.caches]
            for tenancy in tenancies:
                tenancy.resize(1)
            graph = group.trace(self._function, _arguments(bank, bank.width, [(tenancies, inputs)]))
            assert group.arena is not None
            library = 0 if group.placement.device.is_cpu else library_bytes(graph)
            self._fitting[key] = group.arena.measure(graph) + library <= group.scratch_bytes
        return self._fitting[key]


class Seat:
    """One sequence's part in a batch, for as long as its turn lasts. `caches` are its own."""

    def __init__(self, batcher: Batcher, leases: Sequence[Lease[Any]], caches: Sequence[Cache]) -> None:
        self.lease = leases[0]
        self.bank: Bank | None = None
        self.tenancies: list[Tenancy] = []
        self._batcher = batcher
        self._caches = caches
        self._at_home = 0  # positions that its own state has too
        device = self.lease.group.placement.device
        self._may_share = all(
            lease.group.placement.device is device and not lease.group.is_split for lease in leases
        )

    async def step(self, lengths: Sequence[int], inputs: Sequence[Array]) -> list[Array] | None:
        """One step after `lengths` positions of each cache. Any later ones are trimmed off.

        None means that the caller is to take it alone, in its own state, which is up to date.
        """
        if not self._may_share:
            return None
        if self._batcher.has_company(self) and self.bank is None:
            await self._move_in(lengths, inputs)
        if (bank := self.bank) is None:
            return None
        position = lengths[0]
        self._at_home = min(self._at_home, position)
        self.tenancies[0].resize(position)
        if bank.free[0] and not bank.is_spoiled:
            self.tenancies[0].resize(position + 1)
            if (outputs := await self._batcher.step(self, inputs)) is not None:
                self.lease.hold.timeline.steps_shared += 1
                return outputs
        await self.move_out(position)
        if bank.is_spoiled:
            self._may_share = False
            self.close()
        return None

    async def move_out(self, keep: int = 0) -> None:
        """Leave the bank, with the first `keep` positions in its own state."""
        if self.bank and keep > self._at_home:
            places, home = self.tenancies[0].places[self._at_home : keep], range(self._at_home, keep)
            shared, own = self.bank.caches[0], self._caches[0]
            taken, put = shared.rows(places, shared.capacity), own.rows(home, own.capacity)
            await copy_rows(self.lease, shared.tensors, taken, own.tensors, put)
        self._vacate()

    def close(self) -> None:
        """It will take no more steps."""
        self._vacate()
        if self in self._batcher.seats:
            self._batcher.seats.remove(self)

    async def _move_in(self, lengths: Sequence[int], inputs: Sequence[Array]) -> None:
        if (bank := self._batcher.find_bank(self.lease, inputs)) is None:
            return
        if not await self.lease.widen(bank):
            self._may_share = False
            return
        tenants = sum(seat.bank is bank for seat in self._batcher.seats)
        if bank.is_spoiled and not tenants:
            bank.clear()
            bank.is_spoiled = False
        needs = lengths[0] + _GROWING_ROOM * (tenants + 1), *lengths[1:]
        has_room = all(need <= len(free) for need, free in zip(needs, bank.free, strict=True))
        if bank.is_spoiled or tenants >= bank.width or not has_room:
            return
        self.bank, self.tenancies, self._at_home = bank, bank.let(), lengths[0]
        self.lease.hold.aside = bank.aside if bank.computes_aside else None
        for tenancy, length in zip(self.tenancies, lengths, strict=True):
            tenancy.resize(length)
        for own, shared, tenancy in zip(self._caches, bank.caches, self.tenancies, strict=True):
            if tenancy.places:
                rows = shared.rows(tenancy.places, shared.capacity)
                length, step = len(tenancy.places), _MOVE_STEP * own.heads
                # Only a cache that grows leaves room after each head's rows.
                home = own.rows(range(length), own.capacity if own is self._caches[0] else length)
                await copy_rows(self.lease, own.tensors, home, shared.tensors, rows, step=step, urgent=True)

    def _vacate(self) -> None:
        for tenancy in self.tenancies:
            tenancy.resize(0)
        self.bank, self.tenancies = None, []


def _arguments(
    bank: Bank, width: int, sequences: list[tuple[list[Tenancy], Sequence[Array]]]
) -> tuple[Any, ...]:
    """Copies of the first sequence fill the width. Attention reads a quarter of the bank, or all of it."""
    rows = np.full(width, bank.caches[0].capacity - 1, np.int32)
    rows[: len(sequences)] = [tenancies[0].places[-1] for tenancies, _ in sequences]
    tenancies, inputs = zip(*sequences, *sequences[:1] * (width - len(sequences)), strict=True)
    is_low = all(4 * tenancy.end <= len(tenancy.mask) for each in tenancies for tenancy in each)
    masks = [
        np.stack([tenancy.mask[: len(tenancy.mask) // (4 if is_low else 1)] for tenancy in of_cache])
        for of_cache in zip(*tenancies, strict=True)
    ]
    joined = [np.concatenate(arrays, max(0, arrays[0].ndim - 2)) for arrays in zip(*inputs, strict=True)]
    return bank.state, rows, *masks, *joined

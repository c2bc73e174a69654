"""Carries out the residency policy's plans.

Everything here runs on one event loop, whose thread owns the device. Only uploads, and
graphs that are run aside, use others.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal

from sayso_backend.engine.devices.device import Device, cpu
from sayso_backend.engine.devices.upload import Uploader
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.memory import Block
from sayso_backend.engine.scheduler.policy import Holder, Plan, Policy, Turn
from sayso_backend.engine.scheduler.priority_lock import PriorityLock
from sayso_backend.errors import DeviceError
from sayso_common.tidying import tidy

Loading = asyncio.Task[Exception | None]

# What a running GPU backend takes beside our buffers: cuBLAS's workspace, captured graphs, rounding.
BACKEND_BYTES = 80 << 20
_GAP_SECONDS = 0.005


class Residency:
    batch_windows: int | None = None

    def __init__(self, device: Device, policy: Policy[Block], on_change: Callable[[], None]) -> None:
        self.device = device
        self.host = cpu(device.threads)  # runs what is kept off the device, outside the budget
        self.policy = policy
        self.locks: defaultdict[WeightGroup, PriorityLock] = defaultdict(PriorityLock)  # on compute buffers
        self._lines = {is_long: asyncio.Lock() for is_long in (False, True)}
        self._on_change = on_change
        self._uploader = Uploader(device)
        self._loading: dict[Block, Loading] = {}
        self._turns: dict[Turn[Block], asyncio.Future[list[Loading] | None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def turn(
        self,
        holder: Holder[Block],
        choose: Callable[[], tuple[Block, ...]],
        waited: Callable[[Literal["queue", "load"], float], None],
    ) -> AsyncIterator[Turn[Block]]:
        """A turn on the blocks that `choose` gives. `waited` is told what it waited for, and since when."""
        asked = time.monotonic()
        turn = self.policy.ask(holder, choose(), choose)
        self._turns[turn] = decision = asyncio.get_running_loop().create_future()
        try:
            self.settle()
            if (loads := await decision) is None:
                raise DeviceError(
                    f"the memory budget of {self.device.name} no longer has room for this model"
                )
            waited("queue", asked)
            granted = time.monotonic()
            for load in loads:
                if fault := await asyncio.shield(load):
                    raise fault
            if loads:
                waited("load", granted)
            yield turn
        finally:
            del self._turns[turn]
            self.policy.end(turn, time.monotonic())
            self.settle()

    async def file_in(self, *, is_long: bool = False) -> None:
        """Before some milliseconds of Python that a crowd may reach at once. Beside a GPU they go on one by
        one, so that the loop feeds it between them. A long request's leave short ones most of the time."""
        if not self.device.is_cpu:
            async with self._lines[is_long]:
                gives_way = is_long and self.policy.has_short_work(time.monotonic())
                await asyncio.sleep(_GAP_SECONDS if gives_way else 0)

    def borrow(self, block: Block, more: int) -> bool:
        """Whether a leased block may take so many more bytes. What runs on the host is outside the budget."""
        if block.placement.device is not self.device:
            return True
        return (more <= 0 or self._has_room(more)) and self.policy.borrow(block, more)

    def shrink_idle(self) -> None:
        """Take back all that is borrowed and not in use."""
        self._carry_out(self.policy.shrink_idle())

    def settle(self) -> None:
        """Act on whatever has changed, and wake up when time alone would change something."""
        now = time.monotonic()
        self._carry_out(self.policy.plan(now))
        if self._timer:
            self._timer.cancel()
        if (deadline := self.policy.next_deadline(now)) < math.inf:
            self._timer = asyncio.get_running_loop().call_later(deadline - now, self.settle)

    def _carry_out(self, plan: Plan[Block]) -> None:
        for block in plan.evict:
            block.unload()
        for block in plan.shrink:
            block.shrink()
        for block in plan.load:
            self._loading[block] = asyncio.create_task(self._load(block))
        for turn in plan.grant + plan.refuse:
            loads = [self._loading[block] for block in turn.blocks if block in self._loading]
            if not self._turns[turn].cancelled():
                self._turns[turn].set_result(loads if turn in plan.grant else None)
        if plan.evict or plan.shrink:
            self._rest()
        self._on_change()

    async def _load(self, block: Block) -> Exception | None:
        try:
            if block.size and not self._has_room(block.size):
                free, needed = self.device.free_bytes() / 1e6, (block.size + BACKEND_BYTES) / 1e6
                sizes = f"{free:.0f} MB are free and {needed:.0f} MB are needed"
                raise DeviceError(f"{self.device.name} is out of memory: {sizes}")
            await block.load(self._uploader)
        except Exception as fault:
            block.unload()
            self.policy.load_failed(block)
            return fault
        else:
            self.policy.loaded(block, time.monotonic())
            return None
        finally:
            del self._loading[block]
            asyncio.get_running_loop().call_soon(self.settle)

    def _has_room(self, size: int) -> bool:
        """ggml aborts if a kernel's own memory is refused, so a GPU must never be filled."""
        return self.device.is_cpu or self.device.free_bytes() >= size + BACKEND_BYTES

    def _rest(self) -> None:
        """After an eviction, give back what ggml and the C library keep for later."""
        groups = [block for block in self.policy.present if isinstance(block, WeightGroup)]
        if not self.device.is_cpu and not any(group.is_split for group in groups):
            self.device.rest()  # its pool is as large as the group that left may have made it
        if not self.policy.present:
            self.device.rest()
            self.host.rest()
            tidy()

"""The engine: places weight groups, and carries out the residency policy's plans.

Everything here runs on one event loop, whose thread owns the device. Only uploads, and
graphs that are run aside, use others.
"""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from sayso_backend.engine.devices.device import Device, cpu
from sayso_backend.engine.devices.upload import Uploader
from sayso_backend.engine.group import Slot, StatePool, WeightGroup
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.memory import Block, Placement
from sayso_backend.engine.scheduler.policy import Plan, Policy, Presence, Turn
from sayso_backend.engine.scheduler.priority_lock import PriorityLock
from sayso_backend.errors import DeviceError
from sayso_common.tidying import tidy

log = logging.getLogger("sayso.engine")

S = TypeVar("S")
Loading = asyncio.Task[Exception | None]

# Left free when the budget is taken from the device: kernels and their libraries load on first use.
HEADROOM_BYTES = 512 << 20
# What a running GPU backend takes beside our buffers: cuBLAS's workspace, captured graphs, rounding.
BACKEND_BYTES = 80 << 20
# Turns at once, by default. A GPU steps many sequences in little more time than one.
CPU_PARALLEL, GPU_PARALLEL = 4, 16


@dataclass(frozen=True)
class EngineOptions:
    budget: int | None = None  # None: what a GPU has free at admission; no limit on a CPU
    keep_warm: float = 30.0
    swap: bool = True
    parallel: int | None = None  # None: what suits the device
    gpu_layers: int | None = None
    cpu_groups: frozenset[str] = frozenset()


class Engine:
    def __init__(
        self, device: Device, options: EngineOptions, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.device = device
        self.host = cpu(device.threads)  # runs what is kept off the device, outside the budget
        self.options = options
        self.overhead = 0 if device.is_cpu else BACKEND_BYTES  # comes off the budget
        budget = math.inf if options.budget is None else options.budget - self.overhead
        parallel = options.parallel or (CPU_PARALLEL if device.is_cpu else GPU_PARALLEL)
        self.policy: Policy[Block] = Policy(budget, options.keep_warm, parallel)
        self.lines: defaultdict[WeightGroup, PriorityLock] = defaultdict(
            PriorityLock
        )  # for each one's compute buffer
        self._on_change = on_change
        layers = None if device.in_place else options.gpu_layers
        self._on_device = Placement(device, self.host, layers, frugal=options.budget is not None)
        self._uploader = Uploader(device)
        self._loading: dict[Block, Loading] = {}
        self._turns: dict[Turn[Block], asyncio.Future[list[Loading] | None]] = {}
        self._needs: dict[WeightGroup, float] = {}  # bytes of one turn on the device
        self._timer: asyncio.TimerHandle | None = None

    def add(self, groups: Sequence[WeightGroup]) -> None:
        """Measure a new model's groups. This traces their graphs, and so finds tensors that do not fit."""
        needs = {}
        for group in groups:
            group.place(self._on_device)
            fits_buffers = all(block.fits_buffers_of(self.device) for block in group.blocks)
            needs[group] = sum(block.size for block in group.blocks) if fits_buffers else math.inf
        self._needs |= needs
        for name in self.options.cpu_groups.difference(group.name for group in self._needs):
            known = ", ".join(dict.fromkeys(group.name for group in self._needs))
            log.warning("--cpu-groups names %r, which no model opened so far has; they have %s", name, known)

    @contextmanager
    def admit(
        self, groups: Sequence[WeightGroup], *, pin: bool = False, on_start: Callable[[], None] = lambda: None
    ) -> Iterator[Hold]:
        """Hold a request's groups, and start loading those that fit while it prepares its input."""
        if self.options.budget is None and not self.device.is_cpu:
            # What is still loading may not be allocated yet; counting it as taken errs on the safe side.
            ours = sum(block.size for block in self.policy.present if block.presence is Presence.RESIDENT)
            self.policy.budget = max(self.policy.used, ours + self.device.free_bytes() - HEADROOM_BYTES)
        for group in groups:
            self._place(group)
            if pin or not self.options.swap:
                self.policy.pinned.update(group.blocks)
        holder = self.policy.join(groups, time.monotonic())
        try:
            self._carry_out(self.policy.prefetch(groups))
            yield Hold(self, holder, on_start)
        finally:
            self.policy.leave(holder)
            self.settle()

    @asynccontextmanager
    async def turn(
        self, hold: Hold, group: WeightGroup, blocks: tuple[Block, ...]
    ) -> AsyncIterator[Turn[Block]]:
        asked = time.monotonic()
        turn = self.policy.ask(hold.holder, blocks)
        self._turns[turn] = decision = asyncio.get_running_loop().create_future()
        try:
            self.settle()
            if (loads := await decision) is None:
                raise DeviceError(
                    f"the memory budget of {self.device.name} no longer has room for this model"
                )
            hold.timeline.add("queue", group, asked)
            granted = time.monotonic()
            for load in loads:
                if fault := await asyncio.shield(load):
                    raise fault
            if loads:
                hold.timeline.add("load", group, granted)
            yield turn
        finally:
            del self._turns[turn]
            self.policy.end(turn, time.monotonic())
            self.settle()

    async def widen(self, turn: Turn[Block], block: Block) -> bool:
        """Add a block that a turn can do without. False if it has no room, or fails to load."""
        if (plan := self.policy.widen(turn, block)) is None:
            return False
        if plan.load:
            self._carry_out(plan)
        return block not in self._loading or await asyncio.shield(self._loading[block]) is None

    def free_slot(self, pool: StatePool[S]) -> Slot[S]:
        """State for a new turn: loaded already, if there is one."""
        taken = {block for turn in self._turns for block in turn.blocks}
        free = [slot for slot in pool.slots if slot not in taken]
        return min(free, key=lambda slot: slot.presence is Presence.ABSENT) if free else pool.grow()

    def settle(self) -> None:
        """Act on whatever has changed, and wake up when time alone would change something."""
        now = time.monotonic()
        self._carry_out(self.policy.plan(now))
        if self._timer:
            self._timer.cancel()
        if (deadline := self.policy.next_deadline(now)) < math.inf:
            self._timer = asyncio.get_running_loop().call_later(deadline - now, self.settle)

    def _place(self, group: WeightGroup) -> None:
        """Put a group on the device if it can run there, else on the host, and note why."""
        if not all(map(self.policy.is_unused, [group, *group.slots])):
            return
        senior = [block for other in group.senior for block in other.blocks]  # they share its turns
        room = max(0, self.policy.room_for([*group.blocks, *senior]) - sum(block.size for block in senior))
        need = self._needs[group]
        if not self.device.in_place and (
            group.name in self.options.cpu_groups or self.options.gpu_layers == 0
        ):
            reason = "the settings keep it on the CPU"
        elif need == math.inf:
            reason = f"one of its tensors exceeds the largest buffer of {self.device.name}"
        elif need > room:
            reason = f"it needs {need / 1e6:.0f} MB and the budget has room for {room / 1e6:.0f} MB"
        else:
            if group.placement is not self._on_device:
                group.place(self._on_device)
            return
        if group.placement is self._on_device:
            log.warning("%s of %s runs on the CPU: %s", group.name, group.file.path.name, reason)
            group.place(Placement(self.host, self.host, frugal=self._on_device.frugal))
        group.note = reason
        for block in [group, *group.slots]:
            block.size = 0

    def _carry_out(self, plan: Plan[Block]) -> None:
        for block in plan.evict:
            block.unload()
        for block in plan.load:
            self._loading[block] = asyncio.create_task(self._load(block))
        for turn in plan.grant + plan.refuse:
            loads = [self._loading[block] for block in turn.blocks if block in self._loading]
            if not self._turns[turn].cancelled():
                self._turns[turn].set_result(loads if turn in plan.grant else None)
        if plan.evict:
            self._rest()
        self._on_change()

    async def _load(self, block: Block) -> Exception | None:
        try:
            self._check_room(block)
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

    def _check_room(self, block: Block) -> None:
        """ggml aborts if a kernel's own memory is refused, so a nearly full GPU must fail the load."""
        if (
            block.size
            and not self.device.is_cpu
            and (free := self.device.free_bytes()) < block.size + self.overhead
        ):
            sizes = f"{free / 1e6:.0f} MB are free and {(block.size + self.overhead) / 1e6:.0f} MB are needed"
            raise DeviceError(f"{self.device.name} is out of memory: {sizes}")

    def _rest(self) -> None:
        """After an eviction, give back what ggml and the C library keep for later."""
        groups = [block for block in self.policy.present if isinstance(block, WeightGroup)]
        if not self.device.is_cpu and not any(group.is_split for group in groups):
            self.device.rest()  # its pool is as large as the group that left may have made it
        if not self.policy.present:
            self.device.rest()
            self.host.rest()
            tidy()

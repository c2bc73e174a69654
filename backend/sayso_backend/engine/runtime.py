"""The engine: places weight groups, and admits requests."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.memory import Placement
from sayso_backend.engine.scheduler.policy import Policy
from sayso_backend.engine.scheduler.residency import BACKEND_BYTES, Residency

log = logging.getLogger("sayso.engine")

# Left free when the budget is taken from the device: kernels and their libraries load on first use.
HEADROOM_BYTES = 512 << 20
# Turns at once, by default. A GPU steps many sequences in little more time than one, so it takes one for
# each half GiB of its memory, within these bounds.
CPU_PARALLEL, GPU_PARALLEL = 4, (16, 64)
_BYTES_PER_TURN = 512 << 20
_MEASURE_SECONDS = 0.1


@dataclass(frozen=True)
class EngineOptions:
    budget: int | None = None  # None: what a GPU has free at admission; no limit on a CPU
    keep_warm: float = 30.0
    swap: bool = True
    parallel: int | None = None  # None: what suits the device
    gpu_layers: int | None = None
    cpu_groups: frozenset[str] = frozenset()
    batch_windows: int | None = None  # of one recording at once; None: what suits the device


def _default_parallel(device: Device, budget: int | None) -> int:
    if device.is_cpu:
        return CPU_PARALLEL
    return min(max(GPU_PARALLEL[0], (budget or device.total_bytes()) // _BYTES_PER_TURN), GPU_PARALLEL[1])


class Engine(Residency):
    def __init__(
        self, device: Device, options: EngineOptions, on_change: Callable[[], None] = lambda: None
    ) -> None:
        overhead = 0 if device.is_cpu else BACKEND_BYTES  # comes off the budget
        budget = math.inf if options.budget is None else options.budget - overhead
        parallel = options.parallel or _default_parallel(device, options.budget)
        super().__init__(device, Policy(budget, options.keep_warm, parallel), on_change)
        self.options, self.batch_windows = options, options.batch_windows
        layers = None if device.in_place else options.gpu_layers
        frugal = options.budget is not None
        self._on_device = Placement(device, self.host, layers, frugal=frugal, parallel=parallel)
        self._on_host = Placement(self.host, self.host, frugal=frugal, parallel=parallel)
        self._needs: dict[WeightGroup, float] = {}  # bytes of one turn on the device
        self._measured = -math.inf  # when

    def add(self, groups: Sequence[WeightGroup]) -> None:
        """Measure a new model's groups. This traces their graphs, and so finds tensors that do not fit.

        It may run on another thread, while the loop serves other models.
        """
        needs = {}
        for group in groups:
            group.place(self._on_device)
            fits_buffers = all(block.fits_buffers_of(self.device) for block in group.blocks)
            needs[group] = sum(block.size for block in group.blocks) if fits_buffers else math.inf
        self._needs |= needs
        names = dict.fromkeys(group.name for group in list(self._needs))
        for name in self.options.cpu_groups.difference(names):
            known = ", ".join(names)
            log.warning("--cpu-groups names %r, which no model opened so far has; they have %s", name, known)

    def remove(self, groups: Sequence[WeightGroup]) -> None:
        """Free a model that no request is using, pinned or not, and forget it."""
        self._carry_out(self.policy.dismiss([block for group in groups for block in (group, *group.slots)]))
        for group in groups:
            self._needs.pop(group, None)
            self.locks.pop(group, None)

    @contextmanager
    def admit(
        self, groups: Sequence[WeightGroup], *, pin: bool = False, on_start: Callable[[], None] = lambda: None
    ) -> Iterator[Hold]:
        """Hold a request's groups, and start loading those that fit while it prepares its input."""
        if self.options.budget is None and not self.device.is_cpu:
            self._measure_budget()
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

    def _measure_budget(self) -> None:
        """From what the device has free. Asking is slow, so those who arrive together share an answer."""
        if self.policy.holders and time.monotonic() < self._measured + _MEASURE_SECONDS:
            return
        # What is still loading may not be allocated yet; counting it as taken errs on the safe side.
        ours = self.policy.used - sum(block.size for block in self._loading)
        self.policy.budget = max(self.policy.used, ours + self.device.free_bytes() - HEADROOM_BYTES)
        self._measured = time.monotonic()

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
            group.place(self._on_host)
        group.note = reason
        for block in [group, *group.slots]:
            block.size = 0

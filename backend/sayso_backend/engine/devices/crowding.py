"""Fewer threads for as long as other programs take our cores.

ggml's threads wait for each other after every operation. If one of them must share its core, all stall
whenever it is put aside, and they are then slower together than the others would be without it.
"""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, process_time

from sayso_backend.engine.devices.cores import allowed_cpus

_SECONDS = 0.1  # between readings
_RETRY_SECONDS = 3  # a program of low priority fills any core that we leave, yet would give way
_HARMFUL_WAIT = 0.25  # the share of the time that some thread of ours waits for a core
_NEARLY_FREE = 0.7  # of a core, which then counts as a whole one


@dataclass(frozen=True)
class Reading:
    """Running totals, in seconds."""

    clock: float
    waited: float  # by our threads, ready to run
    ours: float  # of the cores that we may use: what we took, and what nobody did

    @classmethod
    def take(cls) -> "Reading":
        """From Linux's /proc. Elsewhere no thread seems ever to wait."""
        waited = idle = 0.0
        with suppress(OSError):
            names = {f"cpu{cpu}" for cpu in allowed_cpus()}
            lines = map(str.split, Path("/proc/stat").read_text().partition("\nintr")[0].splitlines())
            idle = sum(int(line[4]) + int(line[5]) for line in lines if line[0] in names)
            idle /= os.sysconf("SC_CLK_TCK")
            for thread in Path("/proc/self/task").iterdir():
                with suppress(OSError):  # it has ended
                    waited += int((thread / "schedstat").read_bytes().split()[1]) / 1e9
        return cls(monotonic(), waited, idle + process_time())


class Crowding:
    def __init__(self) -> None:
        self._last = Reading(-math.inf, 0, 0)
        self._free_cores = math.inf
        self._harmed = -math.inf  # when our threads last had to wait
        self._most = 1  # threads that a device has wanted

    def threads(self, wanted: int) -> int:
        """Never less than half, or programs that do not yield would leave us ever less."""
        self._most = max(self._most, wanted)
        if wanted > 1 and monotonic() - self._last.clock >= _SECONDS:
            self.note(Reading.take())
        return int(min(wanted, max(self._free_cores, math.ceil(wanted / 2))))

    def note(self, now: Reading) -> None:
        """Only waiting lowers the count: what others used while we were idle says nothing about now."""
        last, self._last = self._last, now
        seconds = now.clock - last.clock
        if now.waited - last.waited > _HARMFUL_WAIT * seconds:
            self._harmed = now.clock
        elif self._free_cores == math.inf or now.clock - self._harmed > _RETRY_SECONDS:
            self._free_cores = math.inf
            return
        free = math.floor((now.ours - last.ours) / seconds + 1 - _NEARLY_FREE)
        self._free_cores = free if free < self._most else math.inf


CROWDING = Crowding()

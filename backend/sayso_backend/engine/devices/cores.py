"""How many threads this process can keep busy."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# Past this, ggml's barriers cost more than the threads bring on models of this size.
_MOST_THREADS = 16


def allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores(root: Path = Path("/"), system: str = sys.platform) -> int:
    """Physical cores that we may run on, without a hybrid CPU's slow ones, within a container's CPU limit."""
    cores = _linux_cores(root / "sys/devices") if system == "linux" else _other_cores(system)
    return max(1, int(min(cores, _MOST_THREADS, *_quotas(root))))


def _linux_cores(devices: Path) -> int:
    cpus = {cpu: devices / f"system/cpu/cpu{cpu}" for cpu in allowed_cpus()}
    # Intel lists its efficiency cores. Arm gives each core's capacity.
    runs = (run.split("-") for run in _read(devices / "cpu_atom/cpus").split(",") if run)
    efficient = {cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)}
    capacities = {cpu: int(_read(cpus[cpu] / "cpu_capacity") or 1) for cpu in cpus.keys() - efficient or cpus}
    fast = [cpu for cpu, capacity in capacities.items() if 2 * capacity > max(capacities.values())]
    return len({_read(cpus[cpu] / "topology/thread_siblings_list") or cpu for cpu in fast})


@cache
def _other_cores(system: str) -> int:
    import psutil

    if system == "darwin":  # level 0 is the performance cores; older systems lack the name
        asked = subprocess.run(["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"], capture_output=True)
        if asked.returncode == 0:
            return int(asked.stdout)
    return psutil.cpu_count(logical=False) or len(allowed_cpus())


def _quotas(root: Path) -> list[float]:
    """The CPU limits of our control group and of those above it, in cores."""
    mount = root / "sys/fs/cgroup"
    groups = _read(root / "proc/self/cgroup").splitlines()
    own = Path(next((line[3:] for line in groups if line.startswith("0::")), "/").lstrip("/"))
    limits = [_read(mount / group / "cpu.max") for group in (own, *own.parents)]
    limits.append(f"{_read(mount / 'cpu/cpu.cfs_quota_us')} {_read(mount / 'cpu/cpu.cfs_period_us')}")
    pairs = [limit.split() for limit in limits]
    return [int(pair[0]) / int(pair[1]) for pair in pairs if len(pair) == 2 and pair[0].isdigit()]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""

"""How many threads this process can keep busy."""

import os
from contextlib import suppress
from pathlib import Path

# Past this, ggml's barriers cost more than the threads bring on models of this size.
_MOST_THREADS = 16


def usable_cores(root: Path = Path("/")) -> int:
    """Physical cores that we may run on, within a container's CPU limit."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores = {
        _read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in allowed
    }
    return max(1, int(min(len(cores), _MOST_THREADS, *_quotas(root))))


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

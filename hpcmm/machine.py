"""How many cores and how much memory a job may use here, as the system, its cgroups and Slurm each limit them."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def affinity() -> frozenset[int]:
    """The cores that the calling thread may run on."""
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def core_limit() -> int:
    """Cores for all of the job's processes on this machine together."""
    return int(min(_cores_within_quota(), slurm_limit("SLURM_CPUS_ON_NODE")))


def memory_limit() -> float:
    """Bytes for all of the job's processes on this machine together."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cgroups = [limit for name in ("memory.max", "memory.limit_in_bytes") for (limit,) in _cgroup_limits("memory", name)]
    by_core = slurm_limit("SLURM_MEM_PER_CPU") * slurm_limit("SLURM_CPUS_ON_NODE")
    return min(physical, *cgroups, min(slurm_limit("SLURM_MEM_PER_NODE"), by_core) * 2**20)


def slurm_limit(variable: str) -> float:
    """The number in one of Slurm's variables; infinite if it is absent, or 0, which means all."""
    text = os.environ.get(variable, "")
    return (text.isdecimal() and int(text)) or math.inf


@cache
def _cores_within_quota() -> int:
    quotas = [*_cgroup_limits("cpu", "cpu.max"), *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([os.cpu_count() or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def _cgroup_limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for each cgroup that sets them, from this process's own up to the root.

    Dask and joblib each read one level, but Slurm, systemd and Kubernetes also put limits on those above.
    """
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # Version 2 names none.
                for group in (path := Path(own.lstrip("/")), *path.parents):
                    with suppress(OSError):
                        words = " ".join((_CGROUPS / controllers / group / file).read_text() for file in files).split()
                        if all(map(str.isdecimal, words)):  # "max" and -1 mean no limit.
                            yield list(map(int, words))

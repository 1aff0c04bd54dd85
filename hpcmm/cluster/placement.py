"""Which cores and which network address a rank uses."""

import ipaddress
import os
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from hpcmm.errors import InputError, suggest
from hpcmm.machine import affinity, core_limit, slurm_limit
from hpcmm.pool import allotted_threads


@dataclass(frozen=True)
class Place:
    """A process's machine, and the cores that it may run on."""

    host: str
    cores: frozenset[int]

    @classmethod
    def here(cls) -> "Place":
        return cls(socket.gethostname(), affinity())

    @property
    def is_one_core(self) -> bool:
        """Whether it is confined to one core of several. Launchers count a core's hardware threads as one."""
        cores = psutil.cpu_count(logical=False) or 1
        return cores > 1 and len(self.cores) * cores <= (os.cpu_count() or 1)

    def neighbours(self, everyone: list["Place"]) -> list["Place"]:
        """Those on the same machine, with this one."""
        return [place for place in everyone if place.host == self.host]


def share_of_cores(mine: Place, everyone: list[Place]) -> int:
    """Threads for one rank, when each core is divided among the ranks that may run on it."""
    claims = Counter(core for place in mine.neighbours(everyone) for core in place.cores)
    return max(1, int(sum(1 / claims[core] for core in mine.cores) + 1e-9))


def threads_of_rank(mine: Place, everyone: list[Place]) -> int:
    """Its share of the cores that it may run on, and of what the job is allowed on its machine."""
    return threads_within(min(share_of_cores(mine, everyone), core_limit() // len(mine.neighbours(everyone))))


def wasteful_binding(mine: Place, everyone: list[Place]) -> str | None:
    """A warning, if this rank is bound to one core and would otherwise have more. Open MPI binds so by default."""
    if not mine.is_one_core or os.environ.get("HPCMM_THREADS"):
        return None
    with ThreadPoolExecutor(1) as thread:
        share = min(thread.submit(_unbind).result(), core_limit()) // len(mine.neighbours(everyone))
    if (share := int(min(share, slurm_limit("SLURM_CPUS_PER_TASK")))) <= len(mine.cores):
        return None
    return (
        f"This process is bound to one core, though {share} are there for it. "
        "If a launcher bound it, give mpiexec `--bind-to none`, or srun `--cpu-bind=none`."
    )


def _unbind() -> int:
    """Frees the calling thread alone, and gives the number of cores that the kernel then lets it have."""
    os.sched_setaffinity(0, range(os.cpu_count() or 1))
    return len(affinity())


def threads_within(share: int) -> int:
    """A share of cores, unless the allocation is smaller or `HPCMM_THREADS` says otherwise."""
    return allotted_threads() if os.environ.get("HPCMM_THREADS") else max(1, min(share, allotted_threads()))


def listening_address(everyone: list[Place]) -> str:
    """Loopback if the job has one machine. Otherwise `HPCMM_INTERFACE`'s address, or the host name's."""
    if len({place.host for place in everyone}) == 1:
        return "127.0.0.1"
    if interface := os.environ.get("HPCMM_INTERFACE"):
        known = {
            name: address.address
            for name, addresses in psutil.net_if_addrs().items()
            for address in addresses
            if address.family == socket.AF_INET
        }
        if interface not in known:
            raise InputError(f"HPCMM_INTERFACE: this node has no '{interface}'. {suggest(interface, known)}")
        return known[interface]
    address = socket.gethostbyname(socket.gethostname())
    if ipaddress.ip_address(address).is_loopback:
        raise InputError(
            f"The name {socket.gethostname()} stands for {address}, which other nodes cannot reach. "
            "Set HPCMM_INTERFACE to the cluster's network interface, such as ib0."
        )
    return address

"""Which cores and which network address a rank uses."""

import ipaddress
import os
import socket
from collections import Counter
from dataclasses import dataclass

from hpcmm.errors import InputError, suggest
from hpcmm.pool import allotted_threads


@dataclass(frozen=True)
class Place:
    """A process's machine, and the cores that it may run on."""

    host: str
    cores: frozenset[int]

    @classmethod
    def here(cls) -> "Place":
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
        return cls(socket.gethostname(), frozenset(cores))


def share_of_cores(mine: Place, everyone: list[Place]) -> int:
    """Threads for one rank, when each core is divided among the ranks that may run on it."""
    claims = Counter(core for place in everyone if place.host == mine.host for core in place.cores)
    return max(1, int(sum(1 / claims[core] for core in mine.cores) + 1e-9))


def threads_within(share: int) -> int:
    """A share of cores, unless the allocation is smaller or `HPCMM_THREADS` says otherwise."""
    return allotted_threads() if os.environ.get("HPCMM_THREADS") else max(1, min(share, allotted_threads()))


def listening_address(everyone: list[Place]) -> str:
    """Loopback if the job has one machine. Otherwise `HPCMM_INTERFACE`'s address, or the host name's."""
    if len({place.host for place in everyone}) == 1:
        return "127.0.0.1"
    if interface := os.environ.get("HPCMM_INTERFACE"):
        import psutil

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

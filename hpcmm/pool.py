"""Where independent blocks of work run: this process's threads, or workers that `run` hands in."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, Protocol, TypeVar

from hpcmm.errors import InputError
from hpcmm.machine import affinity, core_limit, slurm_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

_allotment = threading.local()


class Interruption(BaseException):
    """The caller no longer wants the result. Like KeyboardInterrupt, it is no fault."""


class Pool(Protocol):
    """Runs `function(shared, *call)` for each call. Results never depend on where a call ran."""

    def blocks(self, seconds: float) -> int:
        """Into how many calls to cut work that takes `seconds` on one core; 1 if it is best kept here."""

    def map(self, function: Callable[..., Result], shared: Any, calls: Sequence[tuple]) -> Iterator[Result]:
        """Results in the order of `calls`. `shared` travels to each worker once and stays there."""


class LocalPool:
    """The pool of a process that has no workers: its own threads."""

    def blocks(self, seconds: float) -> int:
        return 1

    def map(self, function: Callable[..., Result], shared: Any, calls: Sequence[tuple]) -> Iterator[Result]:
        return thread_map(lambda call: function(shared, *call), calls)


def allotted_threads() -> int:
    """Threads that the caller may use: `HPCMM_THREADS`, or else what its affinity, cgroups and Slurm allow."""
    if threads := getattr(_allotment, "threads", 0):
        return threads
    if requested := os.environ.get("HPCMM_THREADS"):
        if not requested.isdecimal() or int(requested) < 1:
            raise InputError(f"HPCMM_THREADS is '{requested}'. Set it to a whole number from 1, or unset it.")
        return int(requested)
    return int(min(len(affinity()), core_limit(), slurm_limit("SLURM_CPUS_PER_TASK")))


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Allot `threads` to the calling thread inside the block."""
    before = getattr(_allotment, "threads", 0)
    _allotment.threads = threads
    try:
        yield
    finally:
        _allotment.threads = before


@contextmanager
def interruptible(wish: Callable[[], object] | None) -> Iterator[None]:
    """Inside the block, long work of this thread raises `Interruption` once `wish` gives something true."""
    before = getattr(_allotment, "wish", None)
    _allotment.wish = wish
    try:
        yield
    finally:
        _allotment.wish = before


def heed_interruption() -> None:
    if (wish := getattr(_allotment, "wish", None)) and wish():
        raise Interruption


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`map` on the allotted threads. Threads that the items leave over go to calls nested in them."""
    threads = allotted_threads()
    if threads == 1 or len(items) <= 1:
        return map(function, items)
    share, wish = max(1, threads // len(items)), getattr(_allotment, "wish", None)

    def call(item: Item) -> Result:
        with limit_threads(share), interruptible(wish):
            return function(item)

    return _executor(os.getpid(), threading.get_ident(), threads).map(call, items)


def in_blocks(work: Callable[[int, int], None], count: int, least: int, most: int) -> None:
    """Call `work(start, stop)` on blocks of at most `most` items, with a thread for every `least` items or more."""
    threads = min(allotted_threads(), count // least) if count >= 2 * least else 1
    if threads == 1 and 0 < count <= most:
        work(0, count)
    elif count:
        blocks = split(count, threads * -(-count // (threads * most)))
        list(thread_map(lambda block: work(*block), list(blocks)))


def split(count: int, parts: int) -> Iterable[tuple[int, int]]:
    """At most `parts` non-empty (start, stop) ranges of nearly equal length that cover `count` items."""
    parts = max(1, min(parts, count))
    return pairwise(count * part // parts for part in range(parts + 1))


@cache
def _executor(process: int, caller: int, threads: int) -> ThreadPoolExecutor:
    """One executor for each calling thread, so nested maps cannot wait on each other, nor on a fork's."""
    return ThreadPoolExecutor(threads, thread_name_prefix="hpcmm")

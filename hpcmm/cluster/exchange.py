"""How ranks synchronise: over MPI under a launcher, and trivially without one. Only a launched job imports MPI."""

import os
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib.metadata import distributions
from typing import Any, TypeVar

import numpy as np

from hpcmm.cluster.launcher import launched_size
from hpcmm.cluster.signals import fatal_signals
from hpcmm.errors import InputError
from hpcmm.faults import EXPECTED, SharedRefusal, explain
from hpcmm.pool import split

Item = TypeVar("Item")

_SPIN_SECONDS = 5e-4
_LONGEST_NAP_SECONDS = 2e-3


class Exchange:
    """A group of ranks; without a communicator, this process alone. Every rank must make the same calls."""

    def __init__(self, communicator: Any = None) -> None:
        self._communicator = communicator
        self.rank: int = communicator.rank if communicator else 0
        self.size: int = communicator.size if communicator else 1
        self._teams: dict[int, Exchange] = {}

    def gather(self, item: Item) -> list[Item]:
        """Every rank's item, in rank order, on every rank."""
        if self.size == 1:
            return [item]
        mine = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        length, lengths = np.array([len(mine)]), np.empty(self.size, int)
        _wait(self._communicator.Iallgather(length, lengths))
        joined = np.empty(lengths.sum(), np.uint8)
        _wait(self._communicator.Iallgatherv(np.frombuffer(mine, np.uint8), (joined, lengths)))
        parts = np.split(joined, np.cumsum(lengths)[:-1])
        return [pickle.loads(part.data) for part in parts]  # noqa: S301 (from this job's own ranks)

    def concatenate(self, arrays: Sequence[np.ndarray], lengths: np.ndarray) -> Sequence[np.ndarray]:
        """Each array joined with the other ranks' along the first axis, whose `lengths` all ranks know.

        Unlike `gather`, it takes one message, and no rank unpickles every other's part, which would cost the most at
        thousands of ranks.
        """
        if self.size == 1:
            return arrays
        mine = to_records(arrays)
        joined = np.empty(lengths.sum(), mine.dtype)
        receiver = joined.view(np.uint8), lengths * mine.itemsize
        _wait(self._communicator.Iallgatherv(mine.view(np.uint8), receiver))
        return from_records(joined)

    def total(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Each array of floats summed over the ranks, in any order."""
        if self.size == 1:
            return arrays
        mine = np.concatenate([array.ravel() for array in arrays])
        _wait(self._communicator.Iallreduce(mine, summed := np.empty_like(mine)))
        parts = np.split(summed, np.cumsum([array.size for array in arrays])[:-1])
        return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]

    def broadcast(self, item: Item) -> Item:
        """Rank 0's item: itself there, and a copy on the other ranks."""
        copies: list[Any] = self.gather(item if self.rank == 0 else None)
        return item if self.rank == 0 else copies[0]

    @contextmanager
    def refusing_together(self) -> Iterator[None]:
        """Bad input on any rank, in a block without messages, is raised on all. srun gives an abort status 137."""
        message = None
        try:
            yield
        except InputError as error:
            if self.size == 1:
                raise
            message = f"On rank {self.rank} ({socket.gethostname()}): " * bool(self.rank) + explain(error)
        if messages := list(filter(None, self.gather(message))):
            refusal = SharedRefusal(messages[0])
            refusal.is_echo = self.rank > 0
            raise refusal

    @contextmanager
    def first(self, count: int) -> Iterator["Exchange | None"]:
        """The group of the first `count` ranks; None on the others."""
        if count >= self.size:
            yield self
            return
        group = self._split(int(self.rank >= count))
        yield group if self.rank < count else None
        group._communicator.Free()

    def team_among(self, count: int) -> tuple[int, "Exchange"]:
        """Which of so many teams of neighbours this rank is in, and that team. It is kept until `disband`."""
        index = next(index for index, ranks in enumerate(teams_of(self.size, count)) if self.rank in ranks)
        if 1 < count < self.size and count not in self._teams:
            self._teams[count] = self._split(index)
        return index, self if count == 1 else self._teams.get(count, Exchange())

    def disband(self) -> None:
        """MPI has room for only some thousand groups."""
        for team in self._teams.values():
            team.disband()
            team._communicator.Free()
        self._teams = {}

    def _split(self, index: int) -> "Exchange":
        self.gather(None)  # MPI would spin while it waits for the last.
        return Exchange(self._communicator.Split(index, self.rank))


def to_records(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """One record for each index of the arrays' first axis."""
    fields = [(str(index), array.dtype, array.shape[1:]) for index, array in enumerate(arrays)]
    records = np.empty(len(arrays[0]), fields)
    for index, array in enumerate(arrays):
        records[str(index)] = array
    return records


def from_records(records: np.ndarray) -> list[np.ndarray]:
    return [records[name] for name in records.dtype.names or ()]


def world() -> Exchange:
    """All the ranks of this job."""
    expected, variable = launched_size()
    if expected == 1:
        return Exchange()
    if variable == "PMI_SIZE" and "SLURM_STEP_ID" in os.environ and any(distributions(name="mpich")):
        # With UCX, this wheel pads its address with stray memory. Slurm's pmi2 then sometimes cuts it, and all hang.
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
    try:
        # This waits for every other rank, in C, where no handler of Python's would run.
        with nullcontext() if "mpi4py.MPI" in sys.modules else fatal_signals():
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"A launcher started several processes, but no MPI library loads ({str(error).splitlines()[0]}). "
            "Load the site's MPI module, or `pip install mpich`."
        ) from error
    if expected and MPI.COMM_WORLD.size != expected:
        raise InputError(
            f"The launcher started {expected} processes ({variable}), but MPI sees {MPI.COMM_WORLD.size}, so "
            f"they would not work together. It does not match the library, {MPI.get_vendor()[0]}. Use that "
            "library's mpiexec, or srun with --mpi=pmi2 (MPICH) or --mpi=pmix (Open MPI)."
        )
    return Exchange(MPI.COMM_WORLD)


@contextmanager
def fail_together() -> Iterator[None]:
    """An exception on one rank prints its cause and ends every rank; the rest would wait for it for ever."""
    try:
        yield
    except SharedRefusal:
        raise
    except BaseException as error:
        ranks = Exchange()
        with suppress(InputError):
            ranks = world()
        if ranks.size == 1:
            raise
        cause = explain(error) if isinstance(error, EXPECTED) else traceback.format_exc().rstrip()
        sys.stdout.flush()
        sys.stderr.write(f"error on rank {ranks.rank} ({socket.gethostname()}): {cause}\n")
        sys.stderr.flush()
        time.sleep(0.3)  # The launcher drops output that is still on its way at an abort.
        ranks._communicator.Abort(2 if isinstance(error, InputError) else 1)
        raise


def _wait(request: Any) -> None:
    """MPI's own waiting spins, on a core that a pool worker or another rank may need."""
    started = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - started) < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 50, _LONGEST_NAP_SECONDS))


def teams_of(ranks: int, count: int) -> list[range]:
    """The ranks in each of so many teams. There must be at least as many."""
    return [range(*part) for part in split(ranks, count)]

"""Refuses a calibration that cannot fit in memory. It would otherwise be killed, perhaps hours into warm-up."""

import math
import resource
import socket
from dataclasses import dataclass

import psutil

from hpcmm.cluster import Exchange
from hpcmm.errors import InputError
from hpcmm.machine import memory_limit
from hpcmm.posterior.problem import Problem
from hpcmm.sampler import Settings
from hpcmm.sampler.adaptation import _MORE_IF_CHEAP, _MOST_RUNGS, _RUNGS_PER_BARRIER
from hpcmm.sampler.archive import _CAPACITY
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.warmup import Warmup
from hpcmm.store import RunStore

_DRAWS_IN_MEMORY = 2048


@dataclass(frozen=True)
class Footprint:
    """The sizes, in numbers, of the arrays that grow with a run's chains, temperatures and parameters.

    Attributes:
        state: of all chains, as they exchange it. In warm-up each replica has a parameter-by-parameter matrix.
        shared: the archive and the tuning.
        batch: the readings and proposals of one step.
        draws: the latest and a thinned copy, on the first rank.
    """

    chains: int
    rungs: int
    parameters: int
    state: int
    shared: int
    batch: int
    draws: int

    @classmethod
    def of(cls, problem: Problem, settings: Settings, store: RunStore | None) -> "Footprint":
        target, chains, dimension = problem.target(), settings.chains, len(problem.names)
        plan = Plan(target, settings.model_copy(update={"detours": False}))  # Planning those takes many solves.
        tuned_rungs = len(store.ladder()) if store else 0
        rungs = tuned_rungs or plan.first_rungs
        halfway = Warmup.plan(settings.warmup, dimension, plan.meeting_steps, 1).planned // 2
        if settings.tempered and not (tuned_rungs or settings.temperatures) and settings.max_steps >= halfway:
            per_barrier = _RUNGS_PER_BARRIER * (_MORE_IF_CHEAP if target.cells == 1 else 1)
            rungs = min(1 + math.ceil(per_barrier * (rungs - 1)), _MOST_RUNGS)
        archive_rows = max(_CAPACITY, 2 * (settings.archive_seeds or 10 * dimension), 8 * chains)
        return cls(
            chains,
            rungs,
            dimension,
            state=chains * rungs * dimension * (1 if tuned_rungs else dimension),
            shared=rungs * dimension * (archive_rows + 4 * dimension),
            batch=chains * rungs * (problem.solve(problem.values())[0].size + 2 * dimension),
            draws=chains * dimension * min(settings.max_steps // plan.thin, _DRAWS_IN_MEMORY),
        )

    def peak(self, rank: int, ranks: int) -> float:
        """Bytes. The numbers of copies that exist at once are measured."""
        if rank >= self.chains:
            return 0.0
        own = 1 / min(ranks, self.chains)
        # The first rank also copies the state for a checkpoint, and keeps draws once the state has shrunk.
        held = max(8 * self.state, 4 * self.draws) if rank == 0 else (3 + 2 * own) * self.state
        return 8 * (held + 2 * self.shared + 2 * own * self.batch)

    def require(self, wanted: float, limit: float, where: str) -> None:
        if wanted > limit:
            raise InputError(
                f"This run needs about {wanted / 2**30:,.1f} GB of memory, but has {limit / 2**30:,.1f} GB {where}. "
                f"Every rank holds all {self.chains:,} chains, each with {self.parameters} parameters at up to "
                f"{self.rungs} temperatures. Give fewer --chains, fewer `temperatures` under [sampler], "
                "fewer ranks to a node, or more memory."
            )


def require_memory(everyone: Exchange, footprint: Footprint) -> None:
    """Every rank makes this call. Ranks on one machine share its memory, while `ulimit -v` binds each alone."""
    used, peak = psutil.Process().memory_info(), footprint.peak(everyone.rank, everyone.size)
    totals = everyone.gather((here := socket.gethostname(), peak + used.rss - getattr(used, "shared", 0)))
    with everyone.refusing_together():
        footprint.require(sum(total for host, total in totals if host == here), memory_limit(), f"on {here}")
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            footprint.require(peak + used.vms, address_space, "under `ulimit -v`")

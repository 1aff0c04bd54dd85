"""Refuses a calibration that cannot fit in memory. It would otherwise be killed, perhaps hours into warm-up."""

import resource
import socket
from dataclasses import dataclass

import numpy as np
import psutil

from hpcmm.cluster import Exchange
from hpcmm.errors import InputError
from hpcmm.machine import memory_limit
from hpcmm.posterior.protocol import Posterior
from hpcmm.sampler import Settings
from hpcmm.sampler.adaptation.ladder import rungs_for
from hpcmm.sampler.archive import capacity
from hpcmm.sampler.plan import Plan
from hpcmm.store import RunStore

_DRAWS_IN_MEMORY = 2048


@dataclass(frozen=True)
class Footprint:
    """The sizes, in numbers, of the arrays that grow with a run's chains, temperatures and parameters.

    Attributes:
        ranks: the most that have work with the chains.
        state: of all chains, as they exchange it.
        shared: the archive and the tuning.
        batch: the readings, proposals and derivatives of one step.
        draws: the latest and a thinned copy, on the first rank.
    """

    chains: int
    ranks: int
    rungs: int
    parameters: int
    state: int
    shared: int
    batch: int
    draws: int

    @classmethod
    def of(cls, posterior: Posterior, settings: Settings, store: RunStore | None) -> "Footprint":
        target, chains, dimension = posterior.target(), settings.chains, len(posterior.priors.names)
        plan = Plan(target, settings.model_copy(update={"surrogate": False}))  # Planning that takes many solves.
        tuned_rungs = len(store.ladder()) if store else 0
        rungs, halfway = tuned_rungs or plan.first_rungs, plan.warmup.planned // 2
        if settings.tempered and not (tuned_rungs or settings.temperatures) and settings.max_steps >= halfway:
            rungs = rungs_for(rungs - 1, plan)
        readings, _ = target.solve(target.priors.draw(np.full((1, dimension), 0.5)))
        room, rounds = capacity(plan.seeds, chains), settings.max_steps // plan.round_steps
        # A checkpoint copies the archive's rows, and then compresses them.
        copied = 2 * min(room, plan.seeds + chains * rounds)
        moving = plan.twins * dimension * (plan.has_trajectories and settings.max_steps >= halfway)
        return cls(
            chains,
            chains * plan.team_size,
            rungs,
            dimension,
            state=chains * rungs * dimension,
            shared=rungs * dimension * (room + copied + 8 * dimension),
            batch=chains * rungs * (readings.size + 5 * dimension)
            + chains * dimension * (2 * plan.round_steps + moving),
            draws=chains * dimension * min(settings.max_steps // plan.thin, _DRAWS_IN_MEMORY),
        )

    def peak(self, rank: int, ranks: int) -> float:
        """Bytes. The numbers of copies that exist at once are measured."""
        if rank >= self.ranks:
            return 0.0
        own = 1 / min(ranks, self.chains)
        held = 6 * self.state + 4 * self.draws if rank == 0 else (3 + 2 * own) * self.state
        return 8 * (held + self.shared + 2 * own * self.batch)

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

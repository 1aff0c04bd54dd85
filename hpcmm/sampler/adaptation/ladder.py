"""The ladder of temperatures: its span, its spacing and its number of rungs (Syed et al. 2022)."""

import numpy as np

from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import Chains, State
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.tuning import Memory, Tuning, first_ladder

_MOST_RUNGS, _SHORT = 40, 10
_RUNGS_PER_BARRIER = 1.7
_MORE_IF_CHEAP = 2.5  # Where solves are cheap, further rungs cost less than they bring: they fill the solver's lanes.
_SELF_MIXING = 0.1  # the acceptance of independent proposals at the posterior's rung


def spanned(betas: np.ndarray, log_likelihoods: np.ndarray) -> np.ndarray:
    """With the last rung before the prior about as hot as draws from near the prior call for."""
    spread = np.ptp(np.quantile(log_likelihoods, [0.25, 0.75]))
    return first_ladder(len(betas), np.clip(0.5 / (spread + 1), 1e-10, 0.2))


def cooled(betas: np.ndarray, progress: float) -> np.ndarray:
    """The ladder on its way from near the prior, at progress 0, to its place, at 1."""
    if progress >= 1 or len(betas) == 1:
        return betas
    return np.append(betas[:-1] ** progress * betas[-2] ** (1 - progress), 0)


def spaced(betas: np.ndarray, swaps: np.ndarray, boldness: float) -> np.ndarray:
    """Nearer to equal rejection rates, which gives the most round trips."""
    if not len(swaps) or not swaps[:, TRIED].all():
        return betas
    twins = (betas == 1).sum() - 1
    rates = swaps[twins:, ACCEPTED] / swaps[twins:, TRIED]
    gain = boldness * min(0.5, swaps[:, TRIED].mean() / 60)
    gaps = -np.diff(np.log(betas[twins:-1])) * np.exp(gain * (rates[:-1] - (rates.mean() + rates[-1]) / 2))
    return np.concatenate([betas[: twins + 1], np.exp(-np.cumsum(np.clip(gaps, 1e-3, 3.0))), betas[-1:]])


def mixes_by_itself(tuning: Tuning, plan: Plan) -> bool:
    """Whether the posterior's rung crosses all the known modes without the ladder."""
    tried, accepted, _ = tuning.memory.moves[tuning.betas == 1].sum(axis=0)[[m.independent for m in plan.moves]].sum(0)
    return bool(accepted > _SELF_MIXING * (tried + 30))


def barrier_of(tuning: Tuning) -> float:
    """The summed rejection rates of swaps, which hardly depends on the number of rungs."""
    swaps = tuning.memory.swaps[:-1]
    return float((1 - swaps[:, ACCEPTED] / np.maximum(swaps[:, TRIED], 1e-9)).sum())


def rungs_for(barrier: float, plan: Plan, short: bool = False) -> int:
    """With the twins. A `short` ladder is for a run in which other moves do the work."""
    if plan.longest_transition:  # Hot rungs cost as much as twins, and all but the prior should divide among ranks.
        return min(plan.twins * (1 + max(1, round(barrier / plan.twins))) + 1, _MOST_RUNGS)
    per_barrier = _RUNGS_PER_BARRIER * (_MORE_IF_CHEAP if plan.cells == 1 and not short else 1)
    return int(
        np.clip(
            np.ceil(per_barrier * barrier) + plan.twins,
            3 + plan.twins,
            _SHORT + plan.twins - 1 if short else _MOST_RUNGS,
        )
    )


def resized(state: State, plan: Plan, short: bool) -> State:
    """With the number of rungs that the barrier calls for, unless that is settled. Each is like the nearest old one.

    The replicas of the twin rungs at the posterior itself take turns at rung 0.
    """
    tuning, archive, chains = state.tuning, state.archive, state.chains
    if plan.settings.temperatures or state.warmup.keeps_ladder or not tuning.barrier:
        return state
    old, first, rungs = len(tuning.betas), (tuning.betas == 1).sum() - 1, rungs_for(tuning.barrier, plan, short)
    places = np.append(
        np.arange(plan.twins - 1).clip(max=first), np.linspace(first, old - 1, rungs - plan.twins + 1)[:-1]
    )
    logs = np.log(tuning.betas[:-1])
    logs = np.append(logs, logs[-1] + (logs[-1] - logs[-2]))
    nearest = np.append(np.minimum(np.round(places).astype(int), old - 2), old - 1)
    tuning = tuning._replace(
        betas=np.append(np.exp(np.interp(places, np.arange(old), logs)), 0),
        scales=tuning.scales[nearest],
        worth=tuning.worth[nearest],
        memory=Memory(*(tally[nearest] for tally in tuning.memory))._replace(swaps=np.zeros((len(nearest), 2))),
    )
    return state._replace(
        tuning=tuning,
        archive=archive._replace(rows=archive.rows[nearest], spread=archive.spread[nearest]),
        chains=Chains(*(array.take(nearest, axis=1) for array in chains._replace(heading=0 * chains.heading))),
    )

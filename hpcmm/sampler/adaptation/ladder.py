"""The ladder of temperatures: its span, its spacing and its number of rungs (Syed et al. 2022)."""

import numpy as np

from hpcmm.sampler.plan import Plan
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.tuning import Memory, Tuning, first_ladder

# Beside trajectories and jumps, a long ladder would mostly keep replicas waiting for their turn at the posterior.
_MOST_RUNGS, _MOST_WITH_TRAJECTORIES = 40, 10
_RUNGS_PER_BARRIER = 1.7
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


def rungs_for(barrier: float, plan: Plan) -> int:
    """The `barrier` is the summed rejection rates of swaps, which hardly depends on the number of rungs."""
    most = _MOST_WITH_TRAJECTORIES if plan.has_trajectories else _MOST_RUNGS
    return int(np.clip(1 + np.ceil(_RUNGS_PER_BARRIER * barrier), 4, most)) + plan.twins - 1


def resized(tuning: Tuning, plan: Plan) -> tuple[Tuning, np.ndarray]:
    """The same ladder with the number of rungs that its swaps call for, and the old rung nearest to each new one.

    The replicas of the twin rungs at the posterior itself take turns at rung 0.
    """
    old, swaps = len(tuning.betas), tuning.memory.swaps[:-1]
    rungs = rungs_for((1 - swaps[:, ACCEPTED] / np.maximum(swaps[:, TRIED], 1e-9)).sum(), plan)
    places = np.append(np.zeros(plan.twins - 1), np.linspace(0, old - 1, rungs - plan.twins + 1)[:-1])
    logs = np.log(tuning.betas[:-1])
    logs = np.append(logs, logs[-1] + (logs[-1] - logs[-2]))
    nearest = np.append(np.minimum(np.round(places).astype(int), old - 2), old - 1)
    return tuning._replace(
        betas=np.append(np.exp(np.interp(places, np.arange(old), logs)), 0),
        scales=tuning.scales[nearest],
        worth=tuning.worth[nearest],
        memory=Memory(*(tally[nearest] for tally in tuning.memory))._replace(swaps=np.zeros((len(nearest), 2))),
    ), nearest

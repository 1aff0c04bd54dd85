"""Where local searches start: anywhere in the prior, or a hop away from a good optimum (Wales and Doye 1997)."""

import numpy as np

from hpcmm.optimization.local import Searches
from hpcmm.posterior.derivatives import linearise
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.target import log_posterior

FRESH = ("central", "anywhere", "central")
_CYCLE = ("central", "loose", "some", "loose", "shake", "anywhere", "inward", "loose", "cross", "central", "loose")
_TRIALS = 8  # for each start, of which the best is taken
_MEAN_RANK = 1.5  # of the optimum that a hop leaves
_DECADES = 6


def choose_starts(target: SmoothTarget, optima: np.ndarray, numbers: range, seed: int) -> tuple[Searches, np.ndarray]:
    """The searches with these numbers; and the rank among the (best first, d) `optima` that each left, or -1."""
    priors, size = target.priors, len(target.solved)
    streams = [np.random.default_rng([seed, number]) for number in numbers]
    kinds = [(cycle := _CYCLE if len(optima) else FRESH)[number % len(cycle)] for number in numbers]
    ranks = np.array([-1 if kind in FRESH else _rank(rng, optima) for kind, rng in zip(kinds, streams, strict=True)])
    loose = np.unique(ranks[np.equal(kinds, "loose")])
    fishers = dict(zip(loose, linearise(target, optima[loose]).fisher if len(loose) else (), strict=True))
    trials = np.empty((len(numbers), _TRIALS, size))
    for trial, kind, rank, rng in zip(trials, kinds, ranks, streams, strict=True):
        # Near a bound most rates no longer matter, and a search has no slope to follow.
        width = 1.0 if kind == "anywhere" else rng.uniform(0.2, 0.7) if kind in ("central", "inward") else 0.95
        uniforms = 0.5 + width * (rng.random(trial.shape) - 0.5)
        trial[:] = priors.draw(uniforms)
        if rng.random() < 0.5:  # An even prior says nothing of an amount's order of magnitude.
            lowered = priors.bounds[0].clip(0) + 2 * priors.spread * 10 ** (_DECADES * (uniforms - 1))
            trial[:] = np.where(priors.is_amount, lowered, trial)
        if rank >= 0:
            trial[:] = _hop(kind, optima[rank], trial, optima[_rank(rng, optima)], fishers.get(rank), target, rng)
    trials = priors.reflected(trials)
    values = log_posterior(target, trials.reshape(-1, size)).reshape(-1, _TRIALS)
    best = np.arange(len(values)), values.argmax(axis=1)
    return Searches.starting(trials[best])._replace(values=values[best]), ranks


def _rank(rng: np.random.Generator, optima: np.ndarray) -> int:
    return min(int(rng.exponential(_MEAN_RANK)), len(optima) - 1)


def _hop(
    kind: str,
    point: np.ndarray,
    drawn: np.ndarray,
    other: np.ndarray,
    fisher: np.ndarray | None,
    target: SmoothTarget,
    rng: np.random.Generator,
) -> np.ndarray:
    """Some trials near `point`, given as many `drawn` from the prior, and an`other` optimum."""
    solved, reach = target.solved | ~target.solved.any(), target.priors.reach(point[None])[0]
    if kind == "some":
        chosen = (rng.random(drawn.shape) < rng.uniform(0.05, 0.5)) & solved
        chosen[np.arange(len(drawn)), rng.choice(np.flatnonzero(solved), len(drawn))] = True
        return np.where(chosen, drawn, point)
    if kind == "shake":
        return point + rng.uniform(0.1, 0.5) * reach * solved * rng.normal(size=drawn.shape)
    if kind == "inward":
        return point + rng.uniform(0.2, 0.6) * solved * (drawn - point)
    if kind == "cross":
        return np.where(rng.random(drawn.shape) < 0.5, other, point) + 0.05 * reach * rng.normal(size=drawn.shape)
    # Towards the draws, as far as the data do not mind. That revives what has ceased to matter.
    stiffness, axes = np.linalg.eigh(np.nan_to_num(fisher * np.outer(reach, reach), posinf=0, neginf=0))
    shares = rng.uniform(0.3, 1) / np.sqrt(1 + stiffness.clip(0) / 10 ** rng.uniform(1, 4))
    return point + (((drawn - point) / reach).clip(-4, 4) @ axes * shares) @ axes.T * reach

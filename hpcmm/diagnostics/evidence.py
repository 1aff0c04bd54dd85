"""The log evidence, twice: from each half of the chains, with a mixture that is fitted to the other half.

Draws of the mixture are annealed to the posterior, and draws of the posterior back to the mixture. With their log
weights w, Bennett's acceptance ratio gives the log evidence as the Z for which

    mean over the mixture's of logistic(w - Z) = mean over the posterior's of logistic(Z - w).

Neither set need be good alone. They must only overlap, and the annealing is made longer until they do. The path does
not go by way of the prior, on which a narrow mode takes over at once and no draws get across.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from hpcmm.cluster.crew import Crew
from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.sampler.adaptation.trajectories import ACCEPTANCE, STEP_LIMITS
from hpcmm.sampler.chart import Chart
from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.particles import ANNEALING_LENGTH, Particles, annealing_power
from hpcmm.sampler.straightening import charted
from hpcmm.sampler.target import Haste, Target, log_posterior
from hpcmm.sampler.terrain import Terrain, measured

DRAWS = 4000
_DIRECT_LIMITS = 32, 1000  # pairs for each half, without annealing
_BLOCKS, _PAIRS = 8, 1  # in each half's batch, and in each block, with it
_LEAST_PAIRS = 24  # for each half, before an error is believed
_FIRST_RUNGS, _MOST_GROWTH, _MOST_RUNGS = 8, 4, 4000
# Between the two kinds' median weights, in nats. It falls as one over the rungs, and solves buy most near the first.
_BEST_GAP, _WIDEST_GAP = 3.5, 6.0
_GOAL, _LATE_GOAL, _LARGEST_ERROR = 0.25, 0.35, 1.0  # nats; the second once half of the solves are spent
_AGREEMENT = 3.0  # standard errors
_LEAST_OVERLAP = 1.0  # in draws
_MARGIN = 50.0
_PILOTS, _PILOT_ROUNDS = 16, 6


@dataclass(frozen=True)
class Evidence:
    """In nats. Both are NaN unless the two `estimates` agree within their `errors`, and are precise to about 1.

    `error` is a standard error. It cannot know of a mode that was never found.
    """

    log_evidence: float
    error: float
    estimates: tuple[float, ...]
    errors: tuple[float, ...]
    rungs: int

    @classmethod
    def of(cls, estimates: tuple[float, ...], errors: tuple[float, ...], rungs: int) -> "Evidence":
        gap, expected = abs(estimates[0] - estimates[1]), float(np.hypot(errors[0], errors[1]))
        if not (max(errors) <= _LARGEST_ERROR and gap <= _AGREEMENT * expected + 0.01):
            return cls(np.nan, np.nan, estimates, errors, rungs)
        return cls(float(np.mean(estimates)), max(expected, gap) / 2, estimates, errors, rungs)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Evidence":
        """A store keeps a number that is not finite as None."""
        estimates, errors = (np.array(record[name], float) for name in ("estimates", "errors"))
        return cls.of(tuple(estimates.tolist()), tuple(np.nan_to_num(errors, nan=np.inf).tolist()), record["rungs"])

    @property
    def doubt(self) -> str:
        """Why there is no number."""
        if max(self.errors) > _LARGEST_ERROR:
            return "its estimates are too uncertain"
        first, second = (f"{x:.1f} ± {error:.1f}" for x, error in zip(self.estimates, self.errors, strict=True))
        return f"its two estimates disagree ({first} and {second})"


class Half:
    """Some (chain, draw, d) `draws`, and a mixture that has not seen them."""

    def __init__(self, target: Target, draws: np.ndarray, others: np.ndarray, seed: list[int]) -> None:
        self.draws, self._target, self._seed = draws, target, seed
        rows, size = others.reshape(-1, others.shape[2]), others.shape[2]
        is_late = np.tile(np.arange(others.shape[1]) >= 0.75 * others.shape[1], len(others))
        chart, mixture = charted(rows, is_late, Chart.plain(target.priors), Mixture.empty(size))
        self._rows, landscape = chart.free(rows)[0], Landscape(target.surrogate or target, chart, mixture, Haste())
        self.landscape = landscape.patient_for(draws[:, :: 1 + draws[..., 0].size // _PILOTS].reshape(-1, size))

    def log_weights(self, pairs: int, rungs: int, batch: int, blocks: range) -> np.ndarray:
        """(block, 2, pair) of draws that fall to the mixture, and of fresh ones that rise from it."""
        landscape, draws = self.landscape, self.draws.reshape(-1, self.draws.shape[2])
        # By the golden ratio, so that any number of batches cover the draws evenly.
        places = (np.arange(_BLOCKS * pairs) + batch * 0.618034 % 1) / (_BLOCKS * pairs)
        chosen = draws[(places * len(draws)).astype(int)].reshape(_BLOCKS, pairs, -1)
        streams = [np.random.default_rng([*self._seed, rungs, batch, block]) for block in blocks]
        starts = np.vstack([[*chosen[b], *landscape.draw(pairs, s)] for b, s in zip(blocks, streams, strict=True)])
        particles, rising = (
            Particles(self.tuning[0] if rungs else landscape, starts, streams),
            np.tile(np.repeat([False, True], pairs), len(blocks)),
        )
        approximate = particles.log_posterior.copy()
        weights = approximate - particles.log_mixture
        if rungs:
            weights = particles.anneal(rising, self.tuning[1], 0 * rising, self.tuning[2], rungs)
        if self._target.surrogate:
            exact = log_posterior(self._target, np.where(rising[:, None], particles.points, starts))
            with np.errstate(invalid="ignore"):
                weights = weights + exact - np.where(rising, particles.log_posterior, approximate)
        # A draw of the posterior that the landscape cannot score stands for mass that no annealing reaches.
        weights = np.where(~rising & np.isneginf(approximate), np.inf, np.where(np.isnan(weights), -np.inf, weights))
        return weights.reshape(len(blocks), 2, pairs)

    @cached_property
    def tuning(self) -> tuple[Landscape, Terrain, float]:
        """A rougher landscape; its terrain, with a step that some trials have tuned; and the annealing's power."""
        landscape, rng = self.landscape, np.random.default_rng([*self._seed, 0, 0, _BLOCKS])
        terrain, draws = measured(landscape, self._rows, rng), self.draws.reshape(-1, self.draws.shape[2])
        pilots, steps = Particles(landscape, rng.choice(draws, _PILOTS), [rng]), terrain.steps
        metric, groups = Metric.between(terrain.covariances, terrain.curvatures), np.zeros(_PILOTS, np.intp)
        for _ in range(_PILOT_ROUNDS):
            chances = pilots.move(groups + 1.0, metric, groups, steps[groups], ANNEALING_LENGTH)
            steps = np.clip(steps * np.exp(1.5 * (chances.mean() - ACCEPTANCE)), *STEP_LIMITS)
        rough = landscape.roughened_for(pilots.points, metric, steps, 4 * ANNEALING_LENGTH)
        return rough, terrain._replace(steps=steps), annealing_power(landscape, landscape.draw(32, rng))


def halves_of(target: Target, draws: np.ndarray, seed: int) -> list[Half]:
    """Of (chain, draw, d) points. A single chain is cut in time."""
    first, second = np.array_split(draws, 2, axis=int(len(draws) == 1))
    return [Half(target, first, second, [seed, 0]), Half(target, second, first, [seed, 1])]


def estimate(target: Target, halves: list[Half], solves: float, crew: Crew) -> Evidence:
    """With about so many solves at most."""
    jobs = [(half, range(_BLOCKS)[part]) for half in halves for part in crew.parts(_BLOCKS, 2)]

    def batch(pairs: int, rungs: int, number: int) -> np.ndarray:
        """(half, falling or rising, pair)"""
        weights = np.concatenate(crew.map(lambda job: job[0].log_weights(pairs, rungs, number, job[1]), jobs))
        return weights.reshape(2, _BLOCKS, 2, pairs).swapaxes(1, 2).reshape(2, 2, -1)

    found = _judged([batch(int(np.clip(solves / 8, *_DIRECT_LIMITS)) // _BLOCKS, 0, 0)], 0)
    a_rung = 4 * _BLOCKS * _PAIRS * ANNEALING_LENGTH * (1 + target.solved.sum()) * halves[0].landscape.target.cells
    left, rungs, batches = solves * target.cells / a_rung, _FIRST_RUNGS, list[np.ndarray]()
    half_spent = left / 2
    while left >= rungs and not found.error <= (_GOAL if left > half_spent else _LATE_GOAL):
        crew.in_teams(lambda: [half.tuning for half in halves], crew.exchange)  # Else each rank would tune alone.
        batches, left = [*batches, batch(_PAIRS, rungs, len(batches))], left - rungs
        gap = _gap(np.concatenate(batches, axis=2))
        wanted = rungs * min(gap / _BEST_GAP, _MOST_GROWTH)
        more = int(min(wanted, left * _BLOCKS * _PAIRS / _LEAST_PAIRS, _MOST_RUNGS))
        if gap > _WIDEST_GAP and more > 1.5 * rungs:
            rungs, batches = more, []
        elif len(batches) * _BLOCKS * _PAIRS >= _LEAST_PAIRS:
            annealed = _judged(batches, rungs)
            found = annealed if found.rungs or not found.error < np.nan_to_num(annealed.error, nan=np.inf) else found
    return found


def _gap(weights: np.ndarray) -> float:
    """Longer annealing does nothing for a draw that has failed, so those are left out."""
    falling, rising = (own[np.isfinite(own)] for own in weights.swapaxes(0, 1))
    return float(np.median(falling) - np.median(rising)) if falling.size and rising.size else 0.0


def _judged(batches: list[np.ndarray], rungs: int) -> Evidence:
    in_order = np.stack(batches, axis=3).reshape(2, 2, -1)
    estimates, errors = zip(*(bridge(*half) for half in in_order), strict=True)
    return Evidence.of(estimates, errors, rungs)


def bridge(falling: np.ndarray, rising: np.ndarray) -> tuple[float, float]:
    """The log evidence and its standard error, from as many log weights of each kind. `falling` is in time's order."""
    from scipy.optimize import brentq

    if not (finite := np.concatenate([falling[np.isfinite(falling)], rising[np.isfinite(rising)]])).size:
        return np.nan, np.inf

    def imbalance(value: float) -> float:
        return expit(rising - value).mean() - expit(value - falling).mean()

    low, high = np.quantile(finite, 0.25) - _MARGIN, finite.max() + _MARGIN
    if not imbalance(low := low if imbalance(low) > 0 else finite.min() - _MARGIN) > 0:
        return np.nan, np.inf
    value = brentq(imbalance, low, high, maxiter=2000)
    up, down = expit(rising - value), expit(value - falling)
    if (overlap := np.mean(up * (1 - up) + down * (1 - down))) * len(up) < _LEAST_OVERLAP:
        return value, np.inf
    effective = np.fmin(ess_mean(down[None]), len(down))
    return value, float(np.sqrt(up.var(ddof=1) / len(up) + down.var(ddof=1) / effective) / overlap)

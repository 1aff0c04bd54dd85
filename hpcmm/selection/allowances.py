"""Which nuisances a candidate's fit allows for: those that explain more of its misfit than they cost.

Allowing for all would leave clean data without power, and allowing for none makes the choice confidently wrong. So
each candidate gets its best excuses, at a price. They are chosen in the fit's linear approximation, and then tried.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from hpcmm.measurement.cytometer import SPREADS, log_prior_of_spreads
from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.gmm import Fit, linear_step, polish, residual_of, slope_of
from hpcmm.selection.nuisances import RANDOM, Allowance, Nuisances
from hpcmm.selection.objective import Objective

_ROUNDS = 6
_SHORTLIST = 4
_PRECISION = 0.005


class Linearised:
    """A fit, with its Jacobian in every coordinate."""

    def __init__(self, objective: Objective, weights: np.ndarray, fit: Fit) -> None:
        self._nuisances, self._weights, self._fit = objective.nuisances, weights, fit
        self._log_prior = log_prior_of_spreads(len(objective.study.design.replicates) > 1)
        self._kinds = {*objective.nuisances.kinds} if objective.study.shows_gains else set()

    @property
    def gain_spread(self) -> float:
        precision = self._fit.allowance.precision[self._nuisances.kinds == "tube gain"].max(initial=0)
        return 1 / precision if precision else 0.0

    def best(self, most: int) -> Allowance:
        """With at most so many nuisances that have a price. One is added or dropped at a time."""
        prices, allowance = self._nuisances.prices, self.priced(self._fit.allowance, may_move=True)
        together = self._nuisances.together
        for _ in range(2 * most):
            taken = np.flatnonzero(allowance.free & (prices > 0))
            trials = [allowance]
            for index in (*taken, *(self._promising(allowance) if len(taken) < most else ())):
                trials.append(replace(allowance, free=allowance.free ^ (together == together[index])))
            best = min(trials, key=lambda trial: self.cost(trial) + self._occam(trial) + prices @ trial.free)
            if best is allowance:
                break
            allowance = self.priced(best, may_move=True)
        return allowance

    def cost(self, allowance: Allowance) -> float:
        return float(np.sum(self._left(allowance) ** 2))

    def cost_at_gain(self, spread: float) -> float:
        """The priced cost, if tubes were known to differ by this much."""
        allowance = with_spread(self._fit.allowance, self._nuisances, "tube gain", spread)
        return self.cost(allowance) + self._occam(allowance) + self._nuisances.prices @ allowance.free

    def _left(self, allowance: Allowance) -> np.ndarray:
        fit, free = self._fit, allowance.free
        point = np.where(free, fit.point, 0)
        residual = residual_of(self._weights, allowance, point, fit.difference + fit.jacobian @ (point - fit.point))
        box = np.clip(self._nuisances.bounds - point, -1, 1)[:, free]
        return linear_step(slope_of(self._weights, allowance, fit.jacobian), residual, box)[1]

    def _promising(self, allowance: Allowance) -> np.ndarray:
        """The few nuisances that would lower the cost most, were there no bounds on the others."""
        fit, (lower, _), left = self._fit, self._nuisances.bounds, self._left(allowance)
        others = np.flatnonzero(~allowance.free & (self._nuisances.prices > 0))
        slopes = np.vstack([self._weights @ fit.jacobian[:, others], np.zeros((allowance.free.sum(), len(others)))])
        basis = np.linalg.qr(_ridged(slope_of(self._weights, allowance, fit.jacobian)))[0][: len(left)]
        pull = -left @ slopes / np.sqrt(1 + (slopes**2).sum(axis=0) - ((basis.T @ slopes) ** 2).sum(axis=0))
        return others[np.argsort(-np.where(lower[others] < 0, np.abs(pull), pull))[:_SHORTLIST]]

    def _occam(self, allowance: Allowance) -> float:
        """What integrating the random effects out adds to the cost. Those that others make up for add nothing."""
        precision = allowance.precision[allowance.free]
        if not precision.any():
            return 0.0
        slope, is_random = _ridged(slope_of(self._weights, allowance, self._fit.jacobian)), precision > 0
        whole, fixed = (np.linalg.slogdet(part.T @ part)[1] for part in (slope, slope[:, ~is_random]))
        return float(whole - fixed - np.log(1 + precision[is_random] ** 2).sum())

    def priced(self, allowance: Allowance, may_move: bool = False) -> Allowance:
        """With its price, and each spread's posterior. If they `may_move`, the spreads become the likeliest."""
        spreads, strains = np.zeros((2, len(RANDOM), len(SPREADS)))
        spreads[:, 0], price = 1, self._nuisances.prices @ allowance.free
        for row, kind in enumerate(RANDOM):
            if kind in self._kinds:
                trials = [with_spread(allowance, self._nuisances, kind, spread) for spread in SPREADS]
                costs = np.array([self.cost(trial) for trial in trials])
                log_posterior = self._log_prior - (costs + [self._occam(trial) for trial in trials]) / 2
                now = [np.array_equal(trial.precision, allowance.precision) for trial in trials]
                allowance = trials[index := int(np.argmax(log_posterior if may_move else now))]
                spreads[row], strains[row] = softmax(log_posterior), costs - costs[index]
                # What a far better spread would gain counts only once a fit has shown it.
                price += 2 * (np.log(max(spreads[row, index], 1 / len(SPREADS))) - self._log_prior[index])
        return replace(allowance, price=price + self._occam(allowance), spreads=spreads, strains=strains)


def _ridged(slope: np.ndarray) -> np.ndarray:
    return np.vstack([slope, np.eye(slope.shape[1])])


def with_spread(allowance: Allowance, nuisances: Nuisances, kind: str, spread: float) -> Allowance:
    own = nuisances.kinds == kind
    precision = np.where(own, 1 / spread if spread else 0, allowance.precision)
    return replace(allowance, free=np.where(own, spread > 0, allowance.free), precision=precision)


def drawn(allowance: Allowance, nuisances: Nuisances, random: np.random.Generator) -> Allowance:
    """For a resample: other tubes and replicates, with spreads from their posterior (Oliver et al. 1996)."""
    if allowance.spreads is None or allowance.strains is None:
        return allowance
    centre, result = np.zeros(len(allowance.free)), allowance
    each = zip(RANDOM, random.spawn(len(RANDOM)), allowance.spreads, allowance.strains, strict=True)
    for kind, stream, chances, strains in each:
        own, index = nuisances.kinds == kind, stream.choice(len(SPREADS), p=chances)
        centre[own] = SPREADS[index] * stream.standard_normal(own.sum())
        result = replace(with_spread(result, nuisances, kind, SPREADS[index]), price=result.price - strains[index])
    return replace(result, centre=centre)


def with_best_allowance(objective: Objective, weights: np.ndarray, fit: Fit, most: int) -> Fit:
    """From a local minimum, the fit of least priced cost. Its Jacobian has every coordinate."""
    everything = np.ones(len(fit.point), bool)

    def judged(found: Fit) -> Fit:
        found = replace(found, jacobian=objective.jacobian(found.point, everything))
        return replace(found, allowance=Linearised(objective, weights, found).priced(found.allowance))

    fit = judged(fit)
    for _ in range(_ROUNDS):
        allowance, trial = Linearised(objective, weights, fit).best(most), fit
        if np.array_equal([allowance.free, allowance.precision], [fit.allowance.free, fit.allowance.precision]):
            break
        with suppress(CandidateError):
            start = fit.point * allowance.free
            trial = judged(polish(replace(objective, allowance=allowance), weights, start, _PRECISION))
        if not trial.priced < fit.priced:
            break
        fit = trial
    return fit

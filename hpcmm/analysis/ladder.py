"""The log evidence from the temperature ladder.

With Z(b) the integral of prior x likelihood^b, neighbouring rungs give log Z(cold) / Z(hot) by Bennett's
acceptance ratio: the D for which, with w = (cold - hot) log likelihood,

    mean over hot draws of logistic(w - D) = mean over cold draws of logistic(D - w).

The last rung samples the part of the prior that has a finite likelihood, so Z(0) is that part's mass.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from hpcmm.analysis.stored import MAX_DRAWS, RunLike, open_run
from hpcmm.diagnostics.convergence import LEAST_DRAWS, ess_mean
from hpcmm.errors import InputError

_MARGIN = 50.0


@dataclass(frozen=True)
class Evidence:
    """In nats. `error` is the Monte Carlo standard error; it cannot know of a mode that was never found."""

    log_evidence: float
    error: float
    finite_mass: float


def evidence(path: RunLike) -> Evidence:
    """The log marginal likelihood of a tempered run."""
    run = open_run(path)
    store = run.store
    store.require_draws()
    if len(betas := store.ladder()) < 2 or betas[-1] != 0:
        raise InputError(f"{run.path} has no temperature ladder. The evidence needs `tempered = true`.")
    if run.length < LEAST_DRAWS:
        raise InputError(f"{run.path} has too few draws for the evidence. Resume it with `hpcmm run`.")
    run.warn_if_unconverged()
    log_likelihoods = store.read("tempering", "log_likelihood", run.thinned(MAX_DRAWS))
    total, error = climb(log_likelihoods, betas)
    # That rung proposes independent prior draws, at least one for each stored draw, and takes all that solve.
    mass = store.status.sampler["acceptance"][-1]
    mass_error = np.sqrt((1 - mass) / (mass * store.draws * store.chains))
    return Evidence(float(total + np.log(mass)), float(np.hypot(error, mass_error)), mass)


def climb(log_likelihoods: np.ndarray, betas: np.ndarray) -> tuple[float, float]:
    """log Z(first) / Z(last) and its standard error, from (chain, draw, rung) values at falling betas.

    Swaps tie the rungs together, so each draw's first-order effects on all ratios are summed before the
    error of their mean is taken.
    """
    from scipy.optimize import brentq

    total, influence, overlaps = 0.0, np.zeros(log_likelihoods.shape[:2]), []
    for rung, gap in enumerate(-np.diff(betas)):
        cold, hot = gap * log_likelihoods[..., rung], gap * log_likelihoods[..., rung + 1]
        low, high = min(np.median(hot), cold.min()) - _MARGIN, max(hot.max(), cold.max()) + _MARGIN
        ratio = brentq(_imbalance, low, high, (cold, hot), maxiter=2000)
        up, down = expit(hot - ratio), expit(ratio - cold)
        total += ratio
        overlaps.append(np.mean(up * (1 - up) + down * (1 - down)))
        influence += (up - down) / max(overlaps[-1], 1 / influence.size)
    if min(overlaps) * influence.size < 1:  # Two rungs have not one draw's worth in common.
        return total, np.inf
    spread = influence.std()
    return total, float(spread / np.sqrt(ess_mean(influence))) if spread else 0.0


def _imbalance(ratio: float, cold: np.ndarray, hot: np.ndarray) -> float:
    return expit(hot - ratio).mean() - expit(ratio - cold).mean()

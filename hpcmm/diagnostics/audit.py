"""The solver audit: would a far more accurate solver give the same posterior?

Draws made with the log-likelihood l are draws from the accurate posterior once they are weighted by
w = exp(l_accurate - l). So if the weights are nearly even, solver error has not moved the posterior
(Timonen et al. 2023, "An importance sampling approach for reliable and efficient inference in Bayesian
ordinary differential equation models").
"""

from dataclasses import dataclass

import numpy as np

from hpcmm.experiment.precision import TIGHTEST_RTOL

DRAWS = 256
PREVIEW_DRAWS = 64
# On the solver's error in a preview. After a surrogate's short warm-up it rests on few points, and true solves are few.
SURROGATE_MARGIN = 10
_SAFE_SPREAD = 0.2  # nats; an efficiency of 0.96
_LEAST_EFFICIENCY = 0.8
_LARGEST_SHIFT = 0.1  # the Monte Carlo error of a mean at the default rule's 100 effective draws
_MOST_FAILURES = 0.1


@dataclass(frozen=True)
class Audit:
    """What the weights of some draws say.

    Attributes:
        failed: draws that the accurate solver could not finish.
        spread: the standard deviation of the log weights, in nats.
        efficiency: (sum w)^2 / (n sum w^2); 1 for even weights.
        shift: the largest change that the weights make in a parameter's mean, in standard deviations.
    """

    draws: int
    failed: int
    spread: float
    efficiency: float
    shift: float
    passed: bool

    @property
    def tightening(self) -> float:
        """By how much to divide the tolerance. Each failure costs a run's length, so a large error skips a decade."""
        return 100 if self.spread > 1 else 10


def is_safe(log_weights: np.ndarray) -> bool:
    finite = log_weights[np.isfinite(log_weights)]
    return len(finite) < 2 or finite.std() <= _SAFE_SPREAD


def sufficient_rtol(log_weights: np.ndarray, rtol: float) -> float:
    """A tolerance that should pass the audit, taking solver error to be in proportion to it."""
    if is_safe(log_weights):
        return rtol
    wanted = rtol * max(_SAFE_SPREAD / (2 * log_weights[np.isfinite(log_weights)].std()), 0.01)
    return min(rtol, max(float(f"{wanted:.0e}"), 100 * TIGHTEST_RTOL))


def weigh(points: np.ndarray, log_weights: np.ndarray) -> Audit:
    """Judge (n,) log weights of (n, d) points. NaN marks a draw without an accurate solution."""
    solved = ~np.isnan(log_weights)
    draws, failed = len(solved), int((~solved).sum())
    points, log_weights = points[solved], log_weights[solved]
    spread, efficiency, shift = np.inf, 0.0, np.inf
    if (finite := np.isfinite(log_weights)).any():
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        scores = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), np.finfo(float).tiny)
        spread = float(log_weights[finite].std())
        efficiency = float(1 / (len(weights) * (weights**2).sum()))
        shift = float(np.abs(weights @ scores).max())
    passed = failed <= _MOST_FAILURES * draws and efficiency >= _LEAST_EFFICIENCY and shift <= _LARGEST_SHIFT
    return Audit(draws, failed, spread, efficiency, shift, passed)

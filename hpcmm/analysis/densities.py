"""A problem as plain functions, for other samplers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError
from hpcmm.posterior.loading import load
from hpcmm.priors.densities import Priors


class Densities:
    """Log densities of points in the priors' coordinates, such as the logarithm of a rate.

    Each takes one point (d,) and gives a number, or (n, d) and gives (n,). A point outside the prior, or
    whose solve fails, gives -inf. They can be pickled, and so sent to other processes.

    Args:
        scenario: a problem, or what `hpcmm.load` takes.
    """

    def __init__(self, scenario: Any) -> None:
        self.problem = load(scenario)
        self.names = self.problem.names
        self.problem.prepare()

    def log_prior(self, points: ArrayLike) -> Any:
        """Includes the Jacobian of the coordinates."""
        return _like(points, self.problem.priors.log_density(self._matrix(points)))

    def log_likelihood(self, points: ArrayLike) -> Any:
        matrix, problem = self._matrix(points), self.problem
        result = np.full(len(matrix), -np.inf)
        if (possible := np.isfinite(problem.priors.log_density(matrix))).any():
            result[possible] = problem.log_likelihood(problem.values(self.to_natural(matrix[possible])))[0]
        return _like(points, result)

    def log_posterior(self, points: ArrayLike) -> Any:
        return self.log_prior(points) + self.log_likelihood(points)

    def draw(self, count: int, seed: int | None = None) -> np.ndarray:
        """(count, d) points from the prior."""
        return self.problem.priors.draw(np.random.default_rng(seed).random((count, len(self.names))))

    def to_natural(self, points: ArrayLike) -> np.ndarray:
        """(..., d) values in natural units."""
        return self.problem.priors.to_natural(np.asarray(points, dtype=float))

    def pydream_parameters(self) -> list["_JointPrior"]:
        """The first argument of PyDREAM's `run_dream`; the second is `log_likelihood`."""
        return [_JointPrior(self.problem.priors, len(self.names))]

    def _matrix(self, points: ArrayLike) -> np.ndarray:
        matrix = np.array(points, dtype=float, ndmin=2, order="C")
        if matrix.ndim != 2 or matrix.shape[1] != len(self.names):
            raise InputError(f"The points have the shape {np.shape(points)}. Give (n, {len(self.names)}).")
        return matrix


@dataclass(frozen=True)
class _JointPrior:
    """What PyDREAM asks of a sampled parameter."""

    priors: Priors
    dsize: int

    def interval(self, alpha: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """No bounds, since reflecting at one biases a joint move. A point beyond one has no density."""
        return np.full(self.dsize, -np.inf), np.full(self.dsize, np.inf)

    def random(self, reseed: bool = False) -> np.ndarray:
        return self.priors.draw(np.random.default_rng().random((1, self.dsize)))[0]

    def prior(self, point: np.ndarray) -> float:
        return float(self.priors.log_density(np.array(point, dtype=float).reshape(1, -1))[0])


def _like(points: ArrayLike, result: np.ndarray) -> Any:
    return float(result[0]) if np.ndim(points) < 2 else result

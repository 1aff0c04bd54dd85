"""What the sampler needs to know of a posterior."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hpcmm.priors.densities import Priors

GIVEN_UP = -1  # the status of a solve for which there was too little patience


class Haste(NamedTuple):
    """How a solver may cut corners, where that cannot change the posterior. A target without a solver ignores it."""

    patience: float = 1.0  # a factor on its budget of steps
    looseness: float = 1.0  # a factor on its tolerance
    floor: float = 0.0  # the share of a species' scale below which that tolerance need not hold
    shortcut: bool = False  # whether a derivative's variants begin at the point's own steady state


class Thresholds(Protocol):
    """Some `coordinates`, which no solve reads, that should move along with the readings."""

    coordinates: np.ndarray

    def guide(self, point: np.ndarray) -> np.ndarray:
        """What `shift` must know, as learned from one point that fits well."""

    def shift(
        self, guide: np.ndarray, points: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far `points`, which have only those coordinates, move as readings change; and the log Jacobians.

        Changing the readings back must undo it.
        """


class Target(Protocol):
    """Points are (n, d) arrays. Each row's results must not depend on the other rows.

    The likelihood has a costly part, `solve`, and a cheap part, `score`. A status is 0, or else an index into
    `causes`, and the point is then rejected.

    Attributes:
        solved: (d,) which coordinates `solve` reads. A move in the others reuses the last solution.
        cells: trajectories in one solve, as a measure of cost that is the same on every machine.
    """

    solved: np.ndarray
    cells: int

    @property
    def causes(self) -> Sequence[str]: ...

    @property
    def priors(self) -> Priors: ...

    @property
    def surrogate(self) -> "Target | None":
        """A far cheaper target with about the same likelihood, if there is one. It is used to propose only."""

    @property
    def has_fisher(self) -> bool:
        """Whether `derivatives` knows any curvature."""

    @property
    def thresholds(self) -> Thresholds | None: ...

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, any) readings and (n,) status."""

    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) log-likelihoods and (n,) status."""

    def hastened(self, haste: Haste) -> "Target":
        """With this haste in place of any other."""

    def derivatives(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihood's (n, d) gradients, NaN where it has none, and (n, d, d) Fisher matrices.

        They only steer proposals, so they may be rough.
        """


def evaluate(target: Target, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Log-likelihoods, readings and status."""
    readings, status = target.solve(points)
    log_likelihood, scored = target.score(points, readings)
    return log_likelihood, readings, np.where(status, status, scored)


def log_posterior(target: Target, points: np.ndarray) -> np.ndarray:
    log_likelihood, _, status = evaluate(target, points)
    return np.where(status, -np.inf, log_likelihood + target.priors.log_density(points))

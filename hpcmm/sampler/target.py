"""What the sampler needs to know of a posterior."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class PriorDensity(Protocol):
    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """Points from the prior, one for each row of uniform numbers."""

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(n,) -inf outside the support."""


class Timing(Protocol):
    """Tells how late the time courses run.

    Attributes:
        direction: (d,) a move of s along it should lower the lateness by about s.
        solves_all: whether `solve` is the target's own. If not, it gives only what `lateness` reads.
    """

    direction: np.ndarray
    solves_all: bool

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def lateness(self, readings: np.ndarray) -> np.ndarray:
        """(n,) the logarithm of a typical time; NaN if there is none."""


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
    def priors(self) -> PriorDensity: ...

    @property
    def surrogate(self) -> "Target | None":
        """A far cheaper target with about the same likelihood, if there is one. It is used to propose only."""

    @property
    def timing(self) -> Timing | None: ...

    @property
    def thresholds(self) -> Thresholds | None: ...

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, any) readings and (n,) status."""

    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) log-likelihoods and (n,) status."""


def evaluate(target: Target, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Log-likelihoods, readings and status."""
    readings, status = target.solve(points)
    log_likelihood, scored = target.score(points, readings)
    return log_likelihood, readings, np.where(status, status, scored)

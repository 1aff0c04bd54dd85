"""What a run, its store and its diagnostics need of a posterior."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from hpcmm.experiment.precision import Precision
from hpcmm.pool import Pool
from hpcmm.priors.densities import Priors
from hpcmm.sampler.target import Haste, Target


class Information(NamedTuple):
    """What `score` gives; and terms t with weights w, such that Fisher's matrix is the sum of w grad(t) grad(t)'."""

    log_likelihood: np.ndarray
    status: np.ndarray
    parts: np.ndarray  # (n, part) which add up to the log-likelihood
    terms: np.ndarray  # (n, term)
    weights: np.ndarray  # for the first points


class SmoothTarget(Target, Protocol):
    """A target from which derivatives can be taken. A point has `width` readings."""

    width: int

    @property
    def surrogate(self) -> "SmoothTarget | None": ...

    def hastened(self, haste: Haste) -> "SmoothTarget": ...

    def solve_variants(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`solve` of (variant, n, d) points, such that slight variants of a point differ smoothly from the first."""

    def information(self, points: np.ndarray, readings: np.ndarray, *, weighed: int = 0) -> Information:
        """With the weights of so many points."""


class Posterior(Protocol):
    priors: Priors

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def sampler_options(self) -> Mapping[str, Any]: ...

    @property
    def precision(self) -> Precision | None:
        """None if hpcmm solves nothing."""

    @property
    def unknown_causes(self) -> np.ndarray:
        """The target's status codes that leave the likelihood unknown. The others say that the data are impossible."""

    def with_precision(self, precision: Precision | None = None, /, **changes: Any) -> Self: ...

    def loosened(self, rtol: float) -> Self:
        """With this tolerance, if its own is tighter and was not its user's choice."""

    def target(self, pool: Pool | None = None) -> SmoothTarget: ...

    def bundle(self) -> dict[str, bytes]:
        """The files that a store keeps, with `priors.json` among them."""

    def observed(self, bundle: Mapping[str, bytes]) -> dict[str, dict[str, np.ndarray]]:
        """The columns of each table of data in its own bundle."""

    def differences(self, bundle: Mapping[str, bytes]) -> list[str]:
        """How this differs from the posterior that made a bundle."""

"""What a run, its store and its diagnostics need of a posterior."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from hpcmm.experiment.precision import Precision
from hpcmm.pool import Pool
from hpcmm.priors.densities import Priors
from hpcmm.sampler import Target


class SmoothTarget(Target, Protocol):
    """A target from which derivatives can be taken. A point has `width` readings."""

    width: int

    @property
    def surrogate(self) -> "SmoothTarget | None": ...

    def solve_variants(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`solve` of (variant, n, d) points, such that slight variants of a point differ smoothly from the first."""

    def information(self, points: np.ndarray, readings: np.ndarray, weighed: int) -> tuple[np.ndarray, np.ndarray]:
        """(n, term) terms t, and for the first `weighed` points weights w: Fisher's matrix sums w grad(t) grad(t)'."""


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

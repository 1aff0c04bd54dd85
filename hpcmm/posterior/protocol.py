"""What a run, its store and its diagnostics need of a posterior."""

from collections.abc import Mapping
from typing import Any, Protocol, Self

import numpy as np

from hpcmm.experiment.precision import Precision
from hpcmm.pool import Pool
from hpcmm.priors.densities import Priors
from hpcmm.sampler import Target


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

    def target(self, pool: Pool | None = None) -> Target: ...

    def bundle(self) -> dict[str, bytes]:
        """The files that a store keeps, with `priors.json` among them."""

    def observed(self, bundle: Mapping[str, bytes]) -> dict[str, dict[str, np.ndarray]]:
        """The columns of each table of data in its own bundle."""

    def differences(self, bundle: Mapping[str, bytes]) -> list[str]:
        """How this differs from the posterior that made a bundle."""

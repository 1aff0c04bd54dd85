"""A recipe for a posterior's quickest target, which can be sent to a worker."""

from functools import cached_property

from hpcmm.pool import Pool
from hpcmm.posterior.protocol import Posterior, SmoothTarget
from hpcmm.sampler.target import Haste


class Quick:
    """Makes the posterior's target; or gives its surrogate, which takes many solves to make and so is kept."""

    def __init__(self, posterior: Posterior, haste: Haste) -> None:
        self._posterior, self._haste = posterior, haste

    @cached_property
    def _surrogate(self) -> SmoothTarget | None:
        return self._posterior.target().surrogate

    def __call__(self, pool: Pool | None) -> SmoothTarget:
        return (self._surrogate or self._posterior.target(pool)).hastened(self._haste)

    def __reduce__(self) -> tuple:
        return Quick, (self._posterior, self._haste)

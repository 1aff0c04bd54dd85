"""A reaction model with its data, as a posterior that a run can sample and a store can keep."""

import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from hpcmm.errors import InputError
from hpcmm.pool import LocalPool, Pool
from hpcmm.posterior.function import FUNCTION, function_differences
from hpcmm.posterior.likelihood import Likelihood
from hpcmm.posterior.target import ModelTarget
from hpcmm.posterior.trimming import observed_columns, trimmed
from hpcmm.priors.densities import Priors
from hpcmm.scenario.document import is_petab
from hpcmm.scenario.sources import Sources, differences, stored_counts


class Problem(Likelihood):
    """Make one with `load` or `build`."""

    @property
    def name(self) -> str:
        return self.sources.name

    @property
    def sampler_options(self) -> Mapping[str, Any]:
        return self.scenario.sampler

    def loosened(self, rtol: float) -> Self:
        """A PEtab problem's tolerance is meant for reported values. Searches and runs check a looser one."""
        is_unchosen = is_petab(self.name) and self.rtol == self.scenario.simulation.rtol
        return self.with_precision(rtol=max(rtol, self.rtol)) if is_unchosen else self

    def target(self, pool: Pool | None = None, priors: Priors | None = None) -> ModelTarget:
        if not self.datasets:
            raise InputError(f"{self.sources.name} has no data to fit. Add a [data.NAME] table.")
        return ModelTarget(self, pool or LocalPool(), priors)

    def bundle(self, trim: bool = True) -> dict[str, bytes]:
        """What is needed to make this problem again without its files. `priors.json` can be read alone."""
        return (trimmed(self) if trim else self.sources).bundle() | {"priors.json": self.priors.to_json().encode()}

    def observed(self, bundle: Mapping[str, bytes]) -> dict[str, dict[str, np.ndarray]]:
        return observed_columns(self, bundle)

    @classmethod
    def from_bundle(cls, files: Mapping[str, bytes], trust_code: bool = False) -> "Problem":
        """A store may come from anyone, so code in it runs only with `trust_code`."""
        if FUNCTION in files:
            raise InputError("This run sampled a Python function, so it has no model or data to predict from.")
        if (code := json.loads(files["index.json"])["code"]) and not trust_code:
            raise InputError(
                f"This run holds Python code of its own, for {', '.join(code)}. If you trust where it came from, "
                "pass --trust-code (in Python, trust_code=True)."
            )
        return cls(Sources.from_bundle(files))

    def differences(self, files: Mapping[str, bytes]) -> list[str]:
        """How this problem's model, data or priors differ from a bundle's."""
        if FUNCTION in files:
            return function_differences(files, {})
        return differences(files, self.bundle(trim=stored_counts(files) is not None))

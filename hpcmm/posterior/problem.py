"""A reaction model with its data, as a posterior that a run can sample and a store can keep."""

import json
from collections.abc import Mapping

from hpcmm.errors import InputError
from hpcmm.pool import LocalPool, Pool
from hpcmm.posterior.likelihood import Likelihood
from hpcmm.posterior.target import PosteriorTarget
from hpcmm.posterior.trimming import trimmed
from hpcmm.scenario.sources import Sources, differences, stored_counts


class Problem(Likelihood):
    """Make one with `load` or `build`."""

    def target(self, pool: Pool | None = None) -> PosteriorTarget:
        if not self.datasets:
            raise InputError(f"{self.sources.name} has no data to fit. Add a [data.NAME] table.")
        return PosteriorTarget(self, pool or LocalPool())

    def bundle(self, trim: bool = True) -> dict[str, bytes]:
        """What is needed to make this problem again without its files. `priors.json` can be read alone."""
        return (trimmed(self) if trim else self.sources).bundle() | {"priors.json": self.priors.to_json().encode()}

    @classmethod
    def from_bundle(cls, files: Mapping[str, bytes], trust_code: bool = False) -> "Problem":
        """A store may come from anyone, so code in it runs only with `trust_code`."""
        if (code := json.loads(files["index.json"])["code"]) and not trust_code:
            raise InputError(
                f"This run holds Python code of its own, for {', '.join(code)}. If you trust where it came from, "
                "pass --trust-code (in Python, trust_code=True)."
            )
        return cls(Sources.from_bundle(files))

    def differences(self, files: Mapping[str, bytes]) -> list[str]:
        """How this problem's model, data or priors differ from a bundle's."""
        return differences(files, self.bundle(trim=stored_counts(files) is not None))

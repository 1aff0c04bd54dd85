"""A user's own log-likelihood function with its priors, as a posterior."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from hpcmm.errors import InputError
from hpcmm.faults import naming_parameters
from hpcmm.pool import LocalPool, Pool, limit_threads, split
from hpcmm.posterior.derivatives import quick_derivatives
from hpcmm.posterior.grouping import Grouping
from hpcmm.posterior.protocol import Information
from hpcmm.priors.densities import Priors
from hpcmm.priors.parameters import Parameters
from hpcmm.sampler.plan import COSTLY_CELLS
from hpcmm.sampler.target import Haste
from hpcmm.scenario.schema import ParameterSpec
from hpcmm.scenario.toml import validate
from hpcmm.team import by_rows

FUNCTION = "function.json"
UNDEFINED = "undefined log-likelihood"
_PROBES = 4
# A user's function often keeps a solver in a global, so no process calls it twice at once.
_calling = threading.RLock()


class FunctionPosterior:
    """A store cannot keep a function. It knows one by its priors, and by its values at a few points."""

    precision = None
    unknown_causes = np.array([1])

    def __init__(
        self, function: Callable, priors: Mapping[str, Any], batched: bool, options: Mapping[str, Any]
    ) -> None:
        if not callable(function) or not isinstance(priors, Mapping):
            raise InputError("Give `sample` a function of a dictionary of values, and then a dictionary of priors.")
        self.name, self.sampler_options = getattr(function, "__name__", type(function).__name__), options
        specs = {key: validate(ParameterSpec, spec, f"priors.{key}") for key, spec in priors.items()}
        names = [name for key in specs for name in key.replace(",", " ").split()]
        parameters = Parameters(dict.fromkeys(names, np.nan), specs, self.name)
        self._function, self.batched, self._nominal = function, batched, parameters.nominal
        self.priors = Priors(parameters.priors)
        # Searches go right to a bound, where a function may well divide by zero.
        sizes = np.abs(np.nan_to_num(self.priors.bounds, posinf=0, neginf=0)) + self.priors.spread + self.priors.is_log
        self._inside = self.priors.bounds + sizes * [[1e-15], [-1e-15]]

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        """(n,) for (n, d) points in the priors' coordinates."""
        names, values = self.priors.names, self.priors.to_natural(points.clip(*self._inside))
        with _calling:
            if self.batched:
                fixed = {
                    name: np.full(len(points), value) for name, value in self._nominal.items() if name not in names
                }
                found = self._function(fixed | dict(zip(names, values.T.copy(), strict=True)))
            else:
                found = [self._function(self._nominal | dict(zip(names, row, strict=True))) for row in values.tolist()]
        if (found := np.asarray(found)).size != len(points) or found.dtype.kind not in "fiu":
            wanted = "an array with a number for each member of the batch" if self.batched else "one number"
            raise InputError(f"{self.name} did not return the log-likelihood. It must return {wanted}.")
        return found.astype(float).reshape(len(points))

    def with_precision(self, precision: Any = None, /, **changes: Any) -> Self:
        return self

    def loosened(self, rtol: float) -> Self:
        return self

    def target(self, pool: Pool | None = None) -> "FunctionTarget":
        return FunctionTarget(self, pool or LocalPool())

    def bundle(self) -> dict[str, bytes]:
        record = {"name": self.name, "fixed": {k: v for k, v in self._nominal.items() if k not in self.priors.names}}
        return {
            FUNCTION: json.dumps(record | {"probes": self._probes}).encode(),
            "priors.json": self.priors.to_json().encode(),
        }

    def observed(self, bundle: Mapping[str, bytes]) -> dict[str, dict[str, np.ndarray]]:
        return {}

    def differences(self, bundle: Mapping[str, bytes]) -> list[str]:
        return function_differences(bundle, self.bundle())

    @cached_property
    def _probes(self) -> list[float]:
        points = self.priors.draw(np.random.default_rng(0).random((_PROBES, len(self.priors.names))))
        return self.target().solve(points)[0][:, 0].tolist()


def function_differences(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> list[str]:
    """Between two bundles, of which at least one is a function's."""
    if FUNCTION not in old or FUNCTION not in new:
        return ["one is of a Python function and the other of a scenario"]
    before, now = (json.loads(bundle[FUNCTION]) for bundle in (old, new))
    if old["priors.json"] != new["priors.json"] or before["fixed"] != now["fixed"]:
        return ["the priors, their order or the fixed values changed"]
    is_same = np.allclose(before["probes"], now["probes"], rtol=1e-6, atol=1e-6, equal_nan=True)
    return [] if is_same else ["the function gives other log-likelihoods"]


class FunctionTarget:
    """Its one reading is the log-likelihood."""

    causes = ("ok", UNDEFINED)
    surrogate = thresholds = None
    has_fisher, width = False, 1

    def __init__(self, posterior: FunctionPosterior, pool: Pool) -> None:
        self._posterior, self._pool, self._seconds_each = posterior, pool, 0.0
        self.priors, self.solved = posterior.priors, np.ones(len(posterior.priors.names), bool)
        # Only in a batch do further replicas come cheap.
        self.cells = 1 if posterior.batched else COSTLY_CELLS

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return by_rows(lambda rows: self._solve_here(points[rows]), len(points))

    @naming_parameters
    def _solve_here(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with limit_threads(1):
            calls = [(points[a:b],) for a, b in split(len(points), self._pool.blocks(len(points) * self._seconds_each))]
            found, seconds = zip(*self._pool.map(_timed, self._posterior, calls), strict=True)
        self._seconds_each = sum(seconds) / len(points)
        return np.concatenate(found)[:, None], np.zeros(len(points), np.int64)

    def solve_variants(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        readings, status = self.solve(points.reshape(-1, points.shape[2]))
        return readings.reshape(*points.shape[:2], 1), status.reshape(points.shape[:2])

    def information(self, points: np.ndarray, readings: np.ndarray, *, weighed: int = 0) -> Information:
        return Information(*self.score(points, readings), readings, readings[:, :0], readings[:weighed, :0])

    def hastened(self, haste: Haste) -> Self:
        return self

    def derivatives(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return quick_derivatives(self, points, Grouping.singles(points.shape[1]))

    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return readings[:, 0], (~(readings[:, 0] < np.inf)).astype(np.int64)


def _timed(posterior: FunctionPosterior, points: np.ndarray) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    return posterior.log_likelihood(points), time.perf_counter() - began

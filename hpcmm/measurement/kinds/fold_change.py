"""Bands as ratios to a reference lane on their gel, whose error they all share.

That is a blot with log-normal noise in which each gel's scale is integrated out, evenly over its logarithm. The
likelihood is the density of the other lanes, given the gel's first reference lane.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.special import logsumexp

from hpcmm.errors import InputError
from hpcmm.measurement.base import Parameter, Values
from hpcmm.measurement.filters import Filter, matching
from hpcmm.measurement.kinds.blot import Blot
from hpcmm.measurement.noise import NORMAL

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


class FoldChange(Blot):
    class Options(Blot.Options):
        noise: Literal["log-normal"] = "log-normal"
        reference: Filter = Field(min_length=1)

        def columns(self) -> list[str]:
            return [*super().columns(), *self.reference]

    method = "fold changes over a reference lane, whose error all ratios on a gel share"
    factorises = False

    def __post_init__(self) -> None:
        super().__post_init__()
        data, gels, is_seen = self.data, self._gels, ~np.isnan(self.observed)
        self._is_exact = is_seen & np.isnan(self.censoring_bounds[0])
        self._order = np.argsort(gels, kind="stable")
        present, self._starts = np.unique(gels[self._order], return_index=True)
        self._places = present.searchsorted(gels)
        is_design = not data.fitted.any()
        chosen = matching(data.rows, self.options.reference)
        self._is_reference = chosen & (is_design | self._is_exact)
        for row in np.flatnonzero(np.bincount(gels, self._is_reference)[gels] == 0)[:1]:
            raise InputError(
                f"{data.rows.where(row)}: this row's gel has no reference lane with a value above zero and within the "
                f"limits. Check `reference` in {data.place}; in a table of ratios, give that lane a row with a 1."
            )
        self._logs = np.where(self._is_exact, self._y, 0)
        references = np.flatnonzero(self._is_reference)
        given = references[np.unique(gels[references], return_index=True)[1]]
        self._constant = self._logs[given].sum() - len(present) * NORMAL.log_density(np.zeros(()), None)
        self.scored_as = ("given the lanes", given.tolist())

    def default_steps(self) -> list[str]:
        return ["max"]

    def parameters(self) -> dict[str, Parameter]:
        return self._besides_scales(np.ones(len(self._endings)))

    def _totals(self, values: np.ndarray) -> np.ndarray:
        """(..., gel) of (..., row) values."""
        return np.add.reduceat(values.take(self._order, axis=-1), self._starts, axis=-1)

    def _centre_and_sd(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Any]:
        """With the scale that fits each gel's exact bands best."""
        centre, sd = super()._centre_and_sd(x, p)
        weights = self._is_exact / sd**2
        shifts = self._totals(weights * np.where(self._is_exact, self._logs - centre, 0)) / self._totals(weights)
        return centre + shifts.take(self._places, axis=1), sd

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        centre, sd = self._centre_and_sd(x, p)
        terms = NORMAL.log_density((self._logs - centre) / sd, None) - np.log(sd) - self._logs
        errors = np.broadcast_to(self._totals(self._is_exact / sd**2) ** -0.5, (len(x), len(self._starts)))
        total = np.where(self._is_exact, terms, 0).sum(axis=1) + np.log(errors).sum(axis=1) + self._constant
        for place in np.unique(
            places := self._places[self.censored]
        ):  # Their bounds share what is unsure of the scale.
            shifts = (errors[:, [place]] / np.broadcast_to(sd, centre.shape)[:, self.censored])[:, None] * _NODES[
                :, None
            ]
            low, high = ((z[:, None] - shifts).compress(places == place, 2) for z in self._standard_bounds(centre, sd))
            total += logsumexp(NORMAL.log_between(low, high, None).sum(axis=2), axis=1, b=_WEIGHTS / _WEIGHTS.sum())
        return total

    def _anchored(self, logs: np.ndarray) -> np.ndarray:
        """Values whose reference lanes have the geometric mean that they have in the table, or else 1."""
        gaps = self._totals(np.where(self._is_reference, self._logs - logs, 0)) / self._totals(1.0 * self._is_reference)
        return np.exp(logs + gaps.take(self._places, axis=1))

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        return self._anchored(np.log(self._mean(x, p)))

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        centre, sd = super()._centre_and_sd(x, p)
        values = self._anchored(centre + sd * rng.standard_normal(centre.shape))
        # Rounding must not put a lone reference lane outside its own predictive interval.
        is_given = self._is_reference & self._is_exact & (self._totals(1 * self._is_reference)[self._places] == 1)
        return np.where(is_given, self.observed, values).clip(self.options.lower_limit, self.options.upper_limit)

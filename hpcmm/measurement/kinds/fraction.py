"""The share of a simulated population that meets a fate: a feature above or below a threshold.

Counts are binomial in that share. Percentages are normal around it.
"""

from typing import Any, Literal

import numpy as np
from scipy.special import gammaln, ndtr, xlog1py, xlogy

from hpcmm.errors import InputError
from hpcmm.measurement.base import Measurement, Parameter, Terms, Values
from hpcmm.measurement.noise import NORMAL
from hpcmm.measurement.spread import SpreadOptions, read_spread, sampled_scale


class Fraction(Measurement):
    class Options(SpreadOptions):
        fate: Literal["above", "below"]
        total_column: str | None = None

    method = "shares of a simulated population of cells"
    population = True
    feature_count = 1
    accepts_never = True
    in_reading_units = False
    summarises_cells = True
    noise_free_unit = "% of cells"

    def __post_init__(self) -> None:
        super().__post_init__()
        data, options, counts = self.data, self.options, self.observed
        self.known_sd, self.totals = read_spread(data, options), None
        if "threshold" not in data.declared:
            raise InputError(f"{data.place}: give `threshold`, as a number or a prior, in the feature's units.")
        if options.total_column:
            if self.known_sd is not None:
                raise InputError(f"{data.place}: counts take no standard deviation. Drop that column's key.")
            self.totals = totals = data.rows.numbers(options.total_column)
            data.require((totals >= 1) & (totals % 1 == 0), options.total_column, "Give a whole number of cells.")
            possible = np.isnan(counts) | ((counts >= 0) & (counts <= totals) & (counts % 1 == 0))
            data.require(possible, options.value, "Give a whole number from 0 to the row's total.")
            self._log_choices = gammaln(totals + 1) - gammaln(counts + 1) - gammaln(totals - counts + 1)
        elif ((counts > 0) & (counts < 1)).any() and not (counts > 1).any():
            raise InputError(f"{data.place}: no value is above 1, so these look like shares. Give percentages.")
        self.scored_as = ("percentages",) if self.totals is None else ("counts of", self.totals.tolist())

    def parameters(self) -> dict[str, Parameter]:
        noise = {"sd": sampled_scale(5.0)} if self.totals is None and self.known_sd is None else {}
        return {"threshold": Parameter(), **noise}

    def shares(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, row), continuous in the parameters and never quite 0 or 1.

        Each cell counts through a normal kernel whose width, sd / cells^(1/3), vanishes in a large population.
        Half a cell is added to each side, since a finite population cannot show that a fate is impossible.
        """
        feature, cells = np.ascontiguousarray(x[..., 0]), x.shape[2]
        finite = np.isfinite(feature)
        count = np.maximum(finite.sum(axis=2, keepdims=True), 1)
        mean = np.where(finite, feature, 0).sum(axis=2, keepdims=True) / count
        sd = np.sqrt(np.where(finite, (feature - mean) ** 2, 0).sum(axis=2, keepdims=True) / count)
        above = ndtr((feature - p["threshold"][:, None]) / (sd / cells ** (1 / 3) + 1e-300)).sum(axis=2)
        met = above if self.options.fate == "above" else cells - above
        return np.take((met + 0.5) / (cells + 1), self.data.group, axis=1)

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        return 100 * self.shares(x, p)

    def in_noise_free_unit(self, observed: np.ndarray) -> np.ndarray:
        return observed if self.totals is None else 100 * observed / self.totals

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        shares, y = self.shares(x, p), self.observed
        if self.totals is not None:
            return self._log_choices + xlogy(y, shares) + xlog1py(self.totals - y, -shares)
        sd: Any = p.get("sd", self.known_sd)
        return NORMAL.log_density((y - 100 * shares) / sd, None) - np.log(sd)

    def information(self, x: np.ndarray, p: Values) -> Terms:
        if self.totals is None:
            return NORMAL.information(100 * self.shares(x, p), p.get("sd", self.known_sd))
        return [(np.arcsin(np.sqrt(self.shares(x, p))), 4 * self.totals)]

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        shares = self.shares(x, p)
        if self.totals is None:
            sd: Any = p.get("sd", self.known_sd)
            return 100 * shares + sd * rng.standard_normal(shares.shape)
        return np.where(np.isnan(shares), np.nan, rng.binomial(self.totals.astype(int), np.nan_to_num(shares)))

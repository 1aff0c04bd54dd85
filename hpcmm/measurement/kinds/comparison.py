"""Qualitative findings: one reading is higher than another, lower, or not clearly different (Mitra and Hlavacek 2020).

The experimenter sees the difference d with normal noise, whose standard deviation is the tolerance, and reports on
which side of 0 it lies; or, if there is a margin, whether it lies below, within or above that. With the probability
1 - confidence, the report is any of those at random. So

    P(higher) = (1 - confidence) / outcomes + confidence Phi((d - margin) / tolerance).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from hpcmm.measurement import base, statements
from hpcmm.measurement.base import Parameter, Rows, Values
from hpcmm.measurement.kinds.categorical import Categorical
from hpcmm.measurement.noise import NORMAL
from hpcmm.measurement.statements import ALWAYS, DIFFERENT, HIGHER, LOWER, ONCE, RELATIONS, SAME

_SHARES = {"tolerance": (0.05, 0.5), "margin": (0.1, 0.3)}  # of a quantity's size: the median, and sd_log10
_TINY, _FAR = 1e-290, 1e150


class Comparison(Categorical):
    """A row's features are the difference that decides it, the size of its quantity, and whether it applies."""

    class Options(base.Options):
        value: str = "relation"
        confidence: float = Field(0.98, gt=0, le=1)
        shares: bool = False
        until: float | None = Field(None, allow_inf_nan=False)
        scan: list[float] = Field(default_factory=list)

    method = "qualitative comparisons, by the likelihood of Mitra and Hlavacek (2020)"
    accepts_never = True

    @property
    def labels(self) -> Sequence[Any]:
        return RELATIONS

    @classmethod
    def words(cls, options: Any) -> list[str]:
        return []

    def read(self) -> np.ndarray:
        data, column = self.data, self.options.value
        observed, is_lasting = statements.stated(data, column)
        self.category_names, self.codes = RELATIONS, np.nan_to_num(observed, nan=HIGHER).astype(np.int64)
        self._has_margin = bool(
            "margin" in data.declared
            or data.every_row.has("margin")
            or np.isin(statements.relations(data.every_row, column), (SAME, DIFFERENT)).any()
        )
        self._is_unsigned = is_lasting & np.isin(self.codes, (SAME, DIFFERENT))
        self._is_banded = self._is_unsigned | (self._has_margin & ~is_lasting)
        self._own = {key: _numbers(data.rows, key) for key in _SHARES}
        for key, own in self._own.items():
            data.require(~(own < 0), key, "This cannot be below zero.")
        self._floors, self._confidence = self._mistakes()
        # Without a tolerance, equal readings meet >= and fail >.
        is_met = np.isin(statements.words(data.rows, column), statements.OR_EQUAL)
        self._nudges = np.where(is_met == (self.codes == HIGHER), _TINY, -_TINY)
        self.scored_as = ("comparisons",)
        return observed

    def _mistakes(self) -> tuple[np.ndarray, np.ndarray]:
        """(row, category) the probability of each report whatever the model says, and (row,) what is left."""
        data, rows = self.data, np.arange(len(self.codes))
        given, low, high = (_numbers(data.rows, column) for column in ("confidence", "pmin", "pmax"))
        data.require(~((given <= 0) | (given > 1)), "confidence", "Give a probability, such as 0.98.")
        is_usable = (low >= 0) & (low < high) & (high <= 1)
        column = "pmin" if data.rows.has("pmin") else "pmax"
        data.require(is_usable | np.isnan(low) & np.isnan(high), column, "Give two probabilities, `pmin` below `pmax`.")
        confidence = np.where(is_usable, high - low, np.nan_to_num(given, nan=self.options.confidence))
        self._is_possible = np.transpose([~self._is_unsigned, self._is_banded, ~self._is_unsigned, self._is_unsigned])
        outcomes = self._is_possible.sum(axis=1)
        own = np.where(is_usable, low, (1 - confidence) / outcomes)
        floors = self._is_possible * ((1 - confidence - own) / (outcomes - 1)).clip(0)[:, None]
        floors[rows, self.codes] = own
        return floors, confidence

    def parameters(self) -> dict[str, Parameter]:
        wanted = ["tolerance", "margin"][: 1 + self._has_margin]
        return {
            key: Parameter(median, {"prior": "log-normal", "median": median, "sd_log10": spread}, positive=True)
            for key, (median, spread) in _SHARES.items()
            if key in wanted and np.isnan(_numbers(self.data.every_row, key)).any()
        }

    def _width(self, key: str, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, row) in the readings' units. A default cannot know those, so it is a share of the size."""
        own, shared = self._own[key], p.get(key, np.zeros((len(x), 1)))
        is_share = self.options.shares | (np.isnan(own) & (key not in self.data.declared))
        return np.where(np.isnan(own), shared, own) * np.where(is_share, x[..., 1], 1)

    def _interval(self, codes: np.ndarray, x: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
        """(batch, row) the bounds of these (row,) outcomes, less the difference."""
        margin, difference = self._width("margin", x, p) * self._is_banded, x[..., 0] + self._nudges
        low = np.where(codes >= HIGHER, margin, np.where((codes == LOWER) | self._is_unsigned, -np.inf, -margin))
        high = np.where(codes >= HIGHER, np.inf, np.where(codes == LOWER, -margin, margin))
        return low - difference, high - difference

    def _log_chances(self, codes: np.ndarray, x: np.ndarray, p: Values) -> np.ndarray:
        tolerance, rows = self._width("tolerance", x, p), np.arange(len(codes))
        with np.errstate(all="ignore"):
            low, high = ((bound / tolerance).clip(-_FAR, _FAR) for bound in self._interval(codes, x, p))
            seen = np.log(self._confidence * self._is_possible[rows, codes]) + NORMAL.log_between(low, high, None)
            chances = np.logaddexp(np.log(self._floors[rows, codes]), seen)
            return np.where(x[..., 2] > 0, chances, np.log(1.0 * (codes == self.codes)))

    def log_probabilities(self, x: np.ndarray, p: Values) -> np.ndarray:
        return np.stack([self._log_chances(0 * self.codes + code, x, p) for code in range(len(RELATIONS))], axis=2)

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        return self._log_chances(self.codes, x, p)

    def information(self, x: np.ndarray, p: Values) -> base.Terms:
        """Of whether the report is the stated one."""
        return [(np.arcsin(np.exp(np.minimum(self.pointwise(x, p), 0) / 2)), 4.0)]

    def holds(self, x: np.ndarray, p: Values) -> np.ndarray:
        low, high = self._interval(self.codes, x, p)
        is_signed = np.isin(self.codes, (LOWER, HIGHER))
        is_true = np.where(is_signed, (x[..., 0] + self._nudges > 0) == (self.codes == HIGHER), (low < 0) & (high > 0))
        return is_true | (x[..., 2] == 0)

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        """What is not always higher is lower once."""
        times = statements.words(self.data.rows, "time")
        if not (is_flipped := np.isin(times, (ALWAYS, ONCE)) & (simulated != self.codes)).any():
            return super().write(simulated)
        others = np.where(times == ALWAYS, ONCE, ALWAYS)
        return super().write(simulated) | {"time": np.where(is_flipped, others, self.data.rows.texts("time").tolist())}


def _numbers(rows: Rows, column: str) -> np.ndarray:
    return rows.numbers(column) if rows.has(column) else np.full(len(rows), np.nan)

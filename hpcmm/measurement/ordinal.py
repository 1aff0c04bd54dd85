"""Ordered categories, such as a blot's bands (Irvin et al. 2023, Eqs 14-16).

With z_j = slope (x - t_j), where the thresholds t_j are running sums of gaps:

    cumulative   P(y >= j) = logistic(z_j)
    sequential   P(y >= j | y >= j - 1) = logistic(z_j)
    adjacent     P(y = j) / P(y = j - 1) = exp(z_j)
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import log_expit, log_softmax, logsumexp, ndtri

from hpcmm.errors import InputError
from hpcmm.jit import compiled
from hpcmm.measurement import base
from hpcmm.measurement.base import Parameter, Values
from hpcmm.measurement.categorical import Categorical

_LARGEST_EXPONENT = 340.0  # two such exponentials multiply without overflow


class Ordinal(Categorical):
    class Options(base.Options):
        categories: int | list[str | int | float]
        link: Literal["cumulative", "sequential", "adjacent"] = "cumulative"
        misclassification: float = Field(0.05, ge=0, lt=1)
        thresholds: list[float] | None = None

    feature_count = 1

    def default_steps(self) -> list[str]:
        """The default priors are for readings from 0 to 1; a user's own are in the observable's units."""
        return [] if self.data.declared & {"gaps", "thresholds"} else ["min-max"]

    def parameters(self) -> dict[str, Parameter]:
        elements = [f"gap{j}" for j in range(1, len(self.labels))]
        gaps = Parameter(
            1 / len(self.labels), {"prior": "exponential", "scale": 0.25}, elements, positive=True
        )
        if (thresholds := self.options.thresholds) is not None:
            if (
                "gaps" in self.data.declared
                or len(thresholds) != len(elements)
                or min(np.diff([-np.inf, *thresholds])) <= 0
            ):
                raise InputError(
                    f"{self.data.place}.thresholds: give {len(elements)} increasing numbers, and no `gaps`."
                )
            gaps = Parameter(np.diff([0, *thresholds]).tolist(), None, elements)
        return {"slope": Parameter(50.0, {"prior": "exponential", "scale": 100}, positive=True), "gaps": gaps}

    @cached_property
    def confusion(self) -> np.ndarray:
        """P(recorded | true), as (recorded, true). A mistake goes to a neighbouring category."""
        size, mistake = len(self.labels), self.options.misclassification
        neighbours = np.eye(size, k=1) + np.eye(size, k=-1)
        return (1 - mistake) * np.eye(size) + mistake * neighbours / neighbours.sum(axis=0)

    def log_probabilities(self, x: np.ndarray, p: Values) -> np.ndarray:
        z = p["slope"][:, None] * (x - p["gaps"].cumsum(axis=1)[:, None])

        def padded(terms: np.ndarray, before: int, after: int) -> np.ndarray:
            return np.pad(terms, ((0, 0), (0, 0), (before, after)))

        if self.options.link == "adjacent":
            true = log_softmax(padded(z.cumsum(axis=2), 1, 0), axis=2)
        elif self.options.link == "sequential":
            true = padded(log_expit(z).cumsum(axis=2), 1, 0) + padded(log_expit(-z), 0, 1)
        else:
            # A difference of two logistics as a product, which keeps its digits far out in the tails.
            between = np.log(-np.expm1(-p["slope"] * p["gaps"][:, 1:]))[:, None]
            true = padded(log_expit(z), 1, 0) + padded(log_expit(-z), 0, 1) + padded(between, 1, 1)
        return logsumexp(true[:, :, None, :], b=self.confusion, axis=3)

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        if self.options.link != "cumulative":
            return super().log_likelihood(x, p)
        # The common case costs one exponential a row. It gives NaN where that would overflow.
        centres, exponents = _exponents(x[:, :, 0], p["slope"])
        total = _cumulative(
            np.exp(exponents, out=exponents), centres, p["slope"], p["gaps"], self.codes, self.confusion
        )
        if (extreme := np.isnan(total) & ~np.isnan(x[:, 0, 0])).any():
            total[extreme] = super().log_likelihood(
                x[extreme], {name: value[extreme] for name, value in p.items()}
            )
        return total

    def derived(self, p: Values) -> dict[str, np.ndarray]:
        return {f"threshold{j}": column for j, column in enumerate(p["gaps"].cumsum(axis=1).T, start=1)}

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """mord's all-thresholds fit. It models no misclassification, so mistakes flatten its slope."""
        from mord import LogisticAT

        self.require_every_category()
        spread = np.ptp(x) or 1.0
        fitted = LogisticAT(alpha=1e-6).fit(x / spread, self.codes)
        slope = fitted.coef_[0] / spread
        return {"slope": slope, "gaps": np.diff([0, *fitted.theta_ / slope])}


@compiled
def _exponents(x: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centres, exponents = np.empty(len(x)), np.empty(x.shape)
    for member in range(len(x)):
        centre, slope, largest = (x[member, 0] + x[member, -1]) / 2, slopes[member, 0], 0.0
        for row in range(x.shape[1]):
            exponents[member, row] = slope * (centre - x[member, row])
            largest = max(largest, abs(exponents[member, row]))
        centres[member] = centre if largest < _LARGEST_EXPONENT else np.nan
    return centres, exponents


@compiled
def _cumulative(
    decays: np.ndarray,
    centres: np.ndarray,
    slopes: np.ndarray,
    gaps: np.ndarray,
    codes: np.ndarray,
    confusion: np.ndarray,
) -> np.ndarray:
    """Summed log-likelihoods, from exp(-z_j) = decay * rise_j. Both tables are padded by one category."""
    size, total = len(confusion), np.empty(len(decays))
    rises, weights = np.zeros(size + 3), np.zeros((size, 3))
    for member in range(len(decays)):
        slope, threshold = slopes[member, 0], 0.0
        for j in range(1, size):
            threshold += gaps[member, j - 1]
            rises[j + 1] = np.exp(slope * (threshold - centres[member]))
        for true in range(size):
            between = -np.expm1(-slope * gaps[member, true]) if 0 < true < size - 1 else 1.0
            for recorded in range(max(true - 1, 0), min(true + 2, size)):
                weights[recorded, true - recorded + 1] = between * confusion[recorded, true]
        logarithm, product = 0.0, 1.0
        for row, code in enumerate(codes):
            decay, probability = decays[member, row], 0.0
            at_least = 1 / (1 + decay * rises[code])
            for offset in range(3):
                odds_below = decay * rises[code + offset + 1]
                above = 1 / (1 + odds_below)
                below = odds_below * above if code + offset < size else 1.0
                probability += weights[code, offset] * at_least * below
                at_least = above
            if not product * probability > 1e-290:
                logarithm, product = logarithm + np.log(product), 1.0
            product *= probability
        logarithm += np.log(product)
        usable = (
            np.isfinite(logarithm) and abs(slope * (gaps[member, 0] - centres[member])) < _LARGEST_EXPONENT
        )
        total[member] = logarithm if usable and rises[size] < np.exp(_LARGEST_EXPONENT) else np.nan
    return total


def ordinal_categories(signal: ArrayLike, noise: ArrayLike) -> int:
    """How many categories a measurement can tell apart (Irvin et al. 2023, Eqs 23-25).

    SNR = 20 log10(range / (q95 rms)) in decibels; EBR = (SNR - 1.76) / 6.02 bits; categories <= 0.7 * 2^EBR.

    Args:
        signal: the measured values.
        noise: their standard deviations, whose root mean square is taken.
    """
    span, rms = np.ptp(np.asarray(signal, dtype=float)), np.sqrt(np.mean(np.square(noise)))
    if not (span > 0 and 0 < rms < np.inf):
        raise InputError("The signal must vary and the noise must be above zero, with no missing values.")
    bits = (20 * np.log10(span / (ndtri(0.95) * rms)) - 1.76) / 6.02
    return int(0.7 * 2**bits)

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
from scipy.special import log_expit, log_softmax, ndtri, softmax

from hpcmm.errors import InputError
from hpcmm.measurement import base
from hpcmm.measurement.base import Parameter, Terms, Values
from hpcmm.measurement.kinds.categorical import Categorical
from hpcmm.measurement.kinds.cumulative import cumulative_log_likelihood, root_probabilities

_NEGLIGIBLE = 1e-3


class Ordinal(Categorical):
    class Options(base.Options):
        categories: int | list[str | int | float]
        link: Literal["cumulative", "sequential", "adjacent"] = "cumulative"
        misclassification: float = Field(0.05, ge=0, lt=1)
        thresholds: list[float] | None = None

    feature_count = 1
    tied_threshold = "gaps"
    report_panels = ("categories",)

    def default_steps(self) -> list[str]:
        """The default priors are for readings from 0 to 1; a user's own are in the observable's units."""
        return [] if self.data.declared & {"gaps", "thresholds"} else ["min-max"]

    def parameters(self) -> dict[str, Parameter]:
        elements = [f"gap{j}" for j in range(1, len(self.labels))]
        gaps = Parameter(1 / len(self.labels), {"prior": "exponential", "scale": 0.25}, elements, positive=True)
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
            zeros = np.zeros((*terms.shape[:2], 1))
            return np.concatenate([*[zeros] * before, terms, *[zeros] * after], axis=2)

        if self.options.link == "adjacent":
            true = log_softmax(padded(z.cumsum(axis=2), 1, 0), axis=2)
        elif self.options.link == "sequential":
            true = padded(log_expit(z).cumsum(axis=2), 1, 0) + padded(log_expit(-z), 0, 1)
        else:
            # A difference of two logistics as a product, which keeps its digits far out in the tails.
            between = np.log(-np.expm1(-p["slope"] * p["gaps"][:, 1:]))[:, None]
            true = padded(log_expit(z), 1, 0) + padded(log_expit(-z), 0, 1) + padded(between, 1, 1)
        with np.errstate(divide="ignore"):
            stays, up, down = (np.log(np.diag(self.confusion, k)) for k in (0, -1, 1))
        recorded = true + stays
        recorded[..., 1:] = np.logaddexp(recorded[..., 1:], true[..., :-1] + up)
        recorded[..., :-1] = np.logaddexp(recorded[..., :-1], true[..., 1:] + down)
        return recorded

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        if self.options.link != "cumulative":
            return super().log_likelihood(x, p)
        return cumulative_log_likelihood(x, p["slope"], p["gaps"], *self._by_category, self.confusion)

    def information(self, x: np.ndarray, p: Values) -> Terms:
        if self.options.link != "cumulative":
            return super().information(x, p)
        return [(root_probabilities(x, p["slope"], p["gaps"], self.confusion), 4.0)]

    @cached_property
    def _by_category(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.codes, kind="stable")
        return order.astype(np.uint64), np.searchsorted(self.codes[order], np.arange(len(self.labels) + 1))

    def derived(self, p: Values) -> dict[str, np.ndarray]:
        return {f"threshold{j}": column for j, column in enumerate(p["gaps"].cumsum(axis=1).T, start=1)}

    def threshold_weights(self, x: np.ndarray, p: Values) -> np.ndarray:
        """A threshold goes with the readings of the rows that could fall on either side of it."""
        z = p["slope"][0] * (x[0] - p["gaps"][0].cumsum())
        shares = softmax(log_expit(z) + log_expit(-z), axis=0)
        return np.diff(np.where(shares > _NEGLIGIBLE * shares.max(axis=0), shares, 0), axis=1, prepend=0)

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """mord's all-thresholds fit. It models no misclassification, so mistakes flatten its slope."""
        from mord import LogisticAT

        self.require_every_category()
        spread = np.ptp(x) or 1.0
        fitted = LogisticAT(alpha=1e-6).fit(x / spread, self.codes)
        slope = fitted.coef_[0] / spread
        return {"slope": slope, "gaps": np.diff([0, *fitted.theta_ / slope])}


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

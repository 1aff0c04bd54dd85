"""Ordered categories, such as a blot's bands (Irvin et al. 2023, Eqs 14-16).

With z_j = slope (x - t_j), where the thresholds t_j are running sums of gaps:

    cumulative   P(y >= j) = logistic(z_j)
    sequential   P(y >= j | y >= j - 1) = logistic(z_j)
    adjacent     P(y = j) / P(y = j - 1) = exp(z_j)
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.special import log_expit, log_softmax, ndtri, softmax

from hpcmm.errors import InputError
from hpcmm.measurement.base import GelOptions, Parameter, Terms, Values
from hpcmm.measurement.kinds.categorical import Categorical
from hpcmm.measurement.kinds.cumulative import cumulative_log_likelihood, root_probabilities

_NEGLIGIBLE = 1e-3


class Ordinal(Categorical):
    class Options(GelOptions):
        categories: int | list[str | int | float]
        link: Literal["cumulative", "sequential", "adjacent"] = "cumulative"
        misclassification: float = Field(0.05, ge=0, lt=1)
        thresholds: list[float] | None = None

    feature_count = 1
    tied_threshold = "gaps"
    method = "ordered categories, by logistic regression with sampled thresholds"
    report_panels = ("categories",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._endings, self._gels = self.options.gels(self.data)
        self._lanes = [np.flatnonzero(self._gels == gel) for gel in range(len(self._endings))]

    def by_gel(self, p: Values) -> dict[str, Values]:
        gaps = p["gaps"].reshape(len(p["gaps"]), len(self._endings), -1)
        return {ending[1:]: {**p, "gaps": gaps[:, gel].copy()} for gel, ending in enumerate(self._endings)}

    def _gel_by_gel(self, x: np.ndarray, p: Values) -> Iterable[tuple[np.ndarray, Values]]:
        if len(self._endings) == 1:
            return [(x, p)]
        return zip((x.take(rows, axis=1) for rows in self._lanes), self.by_gel(p).values(), strict=True)

    def default_steps(self) -> list[str]:
        """The default priors are for readings from 0 to 1; a user's own are in the observable's units."""
        return [] if self.data.declared & {"gaps", "thresholds"} else ["min-max"]

    def parameters(self) -> dict[str, Parameter]:
        elements = [f"gap{j}{ending}" for ending in self._endings for j in range(1, len(self.labels))]
        gaps = Parameter(1 / len(self.labels), {"prior": "exponential", "scale": 0.25}, elements, positive=True)
        if (thresholds := self.options.thresholds) is not None:
            if self.options.gel_column:
                raise InputError(f"{self.data.place}: fixed `thresholds` are the same on every gel. Drop `gel_column`.")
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
        gaps = p["gaps"].reshape(len(p["gaps"]), -1, len(self.labels) - 1)
        gaps = gaps.take(self._gels, axis=1) if gaps.shape[1] > 1 else gaps
        z = p["slope"][:, None] * (x - gaps.cumsum(axis=2))

        def padded(terms: np.ndarray, before: int, after: int) -> np.ndarray:
            zeros = np.zeros((*terms.shape[:2], 1))
            return np.concatenate([*[zeros] * before, terms, *[zeros] * after], axis=2)

        if self.options.link == "adjacent":
            true = log_softmax(padded(z.cumsum(axis=2), 1, 0), axis=2)
        elif self.options.link == "sequential":
            true = padded(log_expit(z).cumsum(axis=2), 1, 0) + padded(log_expit(-z), 0, 1)
        else:
            # A difference of two logistics as a product, which keeps its digits far out in the tails.
            between = np.log(-np.expm1(-p["slope"][:, None] * gaps[..., 1:]))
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
        total: Any = 0.0
        for (own, given), sorting in zip(self._gel_by_gel(x, p), self._by_category, strict=True):
            total = total + cumulative_log_likelihood(own, p["slope"], given["gaps"], *sorting, self.confusion)
        return total

    def information(self, x: np.ndarray, p: Values) -> Terms:
        if self.options.link != "cumulative":
            return super().information(x, p)
        gels = self._gel_by_gel(x, p)
        return [(root_probabilities(own, p["slope"], given["gaps"], self.confusion), 4.0) for own, given in gels]

    @cached_property
    def _by_category(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each gel, the order of its rows, and where each category begins."""
        every, gels = np.arange(len(self.labels) + 1), (self.codes[rows] for rows in self._lanes)
        return [
            (np.argsort(codes, kind="stable").astype(np.uint64), np.sort(codes).searchsorted(every)) for codes in gels
        ]

    def derived(self, p: Values) -> dict[str, np.ndarray]:
        return {
            f"threshold{j}{ending}": column
            for ending, own in zip(self._endings, self.by_gel(p).values(), strict=True)
            for j, column in enumerate(own["gaps"].cumsum(axis=1).T, start=1)
        }

    def threshold_weights(self, x: np.ndarray, p: Values) -> np.ndarray:
        """A threshold goes with the readings of the rows that could fall on either side of it."""
        weights = np.zeros((x.shape[1], len(self._endings), len(self.labels) - 1))
        for gel, (rows, own) in enumerate(zip(self._lanes, self.by_gel(p).values(), strict=True)):
            if len(rows):
                z = p["slope"][0] * (x[0, rows] - own["gaps"][0].cumsum())
                shares = softmax(log_expit(z) + log_expit(-z), axis=0)
                shares[shares <= _NEGLIGIBLE * shares.max(axis=0)] = 0
                weights[rows, gel] = np.diff(shares, axis=1, prepend=0)
        return weights.reshape(len(weights), -1)

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """mord's all-thresholds fit. It models no misclassification, so mistakes flatten its slope."""
        from mord import LogisticAT

        if len(self._endings) > 1:
            raise InputError(
                f"{self.data.place}: a classical fit is of one gel. Pick one with `where`, or use `hpcmm run`."
            )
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

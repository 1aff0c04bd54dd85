"""Unordered classes, such as a cell's fate (Irvin et al. 2023, Eqs 17-18).

The log odds of each class against the first are slope (intercept + weights . x).
"""

from typing import Any

import numpy as np

from hpcmm.measurement import base
from hpcmm.measurement.base import Parameter, Values
from hpcmm.measurement.kinds.categorical import Categorical


class Nominal(Categorical):
    class Options(base.Options):
        categories: list[str | int | float]

    method = "classes, by logistic regression on features of each time course"
    report_panels = ("weights", "boundary")
    weight_meaning = "log odds per {unit}"

    def default_steps(self) -> list[str]:
        return ["standardize"]

    def _names(self, stem: str, features: bool) -> list[str]:
        classes = [f"_{label}" for label in self.labels[1:]] if len(self.labels) > 2 else [""]
        ends = [f"_{feature}" for feature in self.data.features] if features else [""]
        return [f"{stem}{label}{end}" for label in classes for end in ends]

    def parameters(self) -> dict[str, Parameter]:
        # Only products with the slope matter, so a slope of either sign would give two mirror modes.
        sparse = {"prior": "laplace", "location": 0, "scale": 0.1}
        return {
            "slope": Parameter(1.0, {"prior": "laplace", "location": 0, "scale": 1}, positive=True),
            "intercept": Parameter(0.0, sparse, self._names("intercept", features=False)),
            "weights": Parameter(0.0, sparse, self._names("weight", features=True)),
        }

    def log_probabilities(self, x: np.ndarray, p: Values) -> np.ndarray:
        weights = p["weights"].reshape(len(x), -1, x.shape[2])
        # (class, batch, row), so that each sum runs over whole planes.
        scores = np.zeros((len(self.labels), *x.shape[:2]))
        for other, score in enumerate(scores[1:]):
            linear = sum(x[:, :, i] * weights[:, other, i, None] for i in range(x.shape[2]))
            score[:] = p["slope"] * (p["intercept"][:, other, None] + linear)
        scores -= scores.max(axis=0)
        return np.moveaxis(scores - np.log(sum(np.exp(scores))), 0, 2)

    def derived(self, p: Values) -> dict[str, np.ndarray]:
        """The products, which the data determine: log odds at the mean, and for each unit of a feature."""
        names = [*self._names("log_odds", features=False), *self._names("effect", features=True)]
        return dict(zip(names, (p["slope"] * np.hstack([p["intercept"], p["weights"]])).T, strict=True))

    def feature_weights(self, p: Values) -> dict[str, np.ndarray]:
        names = [name.removeprefix("_") for name in self._names("", features=True)]
        return dict(zip(names, (p["slope"] * p["weights"]).T, strict=True))

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """scikit-learn's logistic regression, all but unpenalised."""
        from sklearn.linear_model import LogisticRegression

        self.require_every_category()
        fitted = LogisticRegression(C=1e6, tol=1e-8, max_iter=5000).fit(x, self.codes)
        table = np.column_stack([fitted.intercept_, fitted.coef_])
        if len(table) > 1:
            table = table[1:] - table[0]
        return {"slope": 1.0, "intercept": table[:, 0], "weights": table[:, 1:].ravel()}

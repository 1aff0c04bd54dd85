"""An unknown smooth function of features, such as viability (Irvin et al. 2023, Eqs 19-22).

The standardised values are normal with covariance

    K[i, j] = amplitude^2 exp(-|inverse_lengths (x_i - x_j)|^2 / 2) + (sd_i^2 if i = j).
"""

from typing import Any

import numpy as np
from pydantic import Field

from hpcmm.errors import InputError
from hpcmm.jit import compiled
from hpcmm.measurement.base import Measurement, Parameter, Terms, Values
from hpcmm.measurement.noise import NORMAL
from hpcmm.measurement.spread import SpreadOptions, read_spread, sampled_scale

MAX_ROWS = 2000


class GaussianProcess(Measurement):
    class Options(SpreadOptions):
        center: float | None = None
        spread: float | None = Field(None, gt=0)

    method = "a Gaussian process over features of the time courses"
    factorises = False
    failure = "kernel matrix cannot be factored"
    report_panels = ("weights",)
    weight_meaning = "inverse length scale (per {unit})"

    def __post_init__(self) -> None:
        super().__post_init__()
        data, options = self.data, self.options
        if len(data.rows) > MAX_ROWS:
            raise InputError(f"{data.place}: a Gaussian process takes at most {MAX_ROWS:,} rows. Average replicates.")
        known = self.observed[data.fitted if data.fitted.any() else ~np.isnan(self.observed)]
        if None in (options.center, options.spread) and len(set(known)) < 2:
            raise InputError(f"{data.place}: the values do not vary. Give `center` and `spread` to standardise by.")
        self.center = known.mean() if options.center is None else options.center
        self.spread = options.spread or known.std()
        self.known_sd = read_spread(data, options)
        self.standardised = (self.observed - self.center) / self.spread
        self.scored_as, self.working_values = ("standardised by", self.spread), len(data.rows) ** 2

    def default_steps(self) -> list[str]:
        return ["standardize"]

    def parameters(self) -> dict[str, Parameter]:
        near_one = {"prior": "log-normal", "median": 1, "sd_log10": 0.5}
        elements = [f"inverse_length_{feature}" for feature in self.data.features]
        return {
            "amplitude": Parameter(1.0, near_one, positive=True),
            "inverse_lengths": Parameter(0.5, near_one | {"median": 0.5}, elements, positive=True),
            **({"sd": sampled_scale(0.1 * self.spread)} if self.known_sd is None else {}),
        }

    def _noise(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, row) standardised variances. A row to predict that has no sd of its own gets none."""
        sd = p["sd"] if self.known_sd is None else np.nan_to_num(self.known_sd)
        return np.broadcast_to((sd / self.spread) ** 2, x.shape[:2]).copy()

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        scores, sds = self._in_turn(x, p)
        return (NORMAL.log_density(scores, None) - np.log(sds)).sum(axis=1)

    def information(self, x: np.ndarray, p: Values) -> Terms:
        scores, sds = self._in_turn(x, p)
        return NORMAL.information(scores * sds, sds)

    def _in_turn(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(2, batch, row) each row's standard score and standard deviation, given the rows before it."""
        return _whiten(x * p["inverse_lengths"][:, None], p["amplitude"][:, 0], self._noise(x, p), self.standardised)

    def predict(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
        """The process's mean (batch, row) and covariance given the fitted rows, in the data's units."""
        known, noise = self.data.fitted, self._noise(x, p)
        means, covariances = np.full(x.shape[:2], np.nan), np.full((*x.shape[:2], x.shape[1]), np.nan)
        for member in np.flatnonzero(np.isfinite(x).all(axis=(1, 2))):
            kernel = _kernel(x[member] * p["inverse_lengths"][member], p["amplitude"][member, 0])
            among_known = kernel[np.ix_(known, known)] + np.diag(noise[member, known])
            gain = np.linalg.lstsq(among_known, kernel[known])[0].T if known.any() else kernel[:, :0]
            means[member], covariances[member] = (gain @ self.standardised[known], kernel - gain @ kernel[known])
        return self.center + self.spread * means, self.spread**2 * covariances

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        """With the process's own variance. One score for all rows keeps each row's distribution, and a band smooth."""
        means, covariances = self.predict(x, p)
        variances = np.diagonal(covariances, axis1=1, axis2=2).clip(0)
        return means + np.sqrt(variances) * rng.standard_normal((len(means), 1))

    def feature_weights(self, p: Values) -> dict[str, np.ndarray]:
        return dict(zip(self.data.features, p["inverse_lengths"].T, strict=True))

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        means, covariances = self.predict(x, p)
        variances, axes = np.linalg.eigh(np.nan_to_num(covariances))
        process = axes @ (np.sqrt(np.maximum(variances, 0)) * rng.standard_normal(means.shape))[..., None]
        return means + process[..., 0] + self.spread * np.sqrt(self._noise(x, p)) * rng.standard_normal(means.shape)

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """scikit-learn's maximum of the marginal likelihood."""
        from sklearn.gaussian_process import GaussianProcessRegressor
        from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

        kernel = ConstantKernel() * RBF(np.ones(x.shape[1]))
        if self.known_sd is None:
            both = GaussianProcessRegressor(kernel + WhiteKernel(0.1)).fit(x, self.standardised).kernel_
            kernel, noise = both.k1, {"sd": self.spread * np.sqrt(both.k2.noise_level)}
        else:
            regressor = GaussianProcessRegressor(kernel, alpha=(self.known_sd / self.spread) ** 2)
            kernel, noise = regressor.fit(x, self.standardised).kernel_, {}
        return {"amplitude": np.sqrt(kernel.k1.constant_value), "inverse_lengths": 1 / kernel.k2.length_scale, **noise}


@compiled
def _kernel(scaled: np.ndarray, amplitude: float) -> np.ndarray:
    kernel = np.empty((len(scaled), len(scaled)))
    for i in range(len(scaled)):
        for j in range(i + 1):
            distance = 0.0
            for feature in range(scaled.shape[1]):
                distance += (scaled[i, feature] - scaled[j, feature]) ** 2
            kernel[i, j] = kernel[j, i] = amplitude**2 * np.exp(-distance / 2)
    return kernel


@compiled
def _whiten(scaled: np.ndarray, amplitudes: np.ndarray, noise: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Eq 22 by a Cholesky factor of our own: one matrix that fails gives NaN and spares the batch."""
    found = np.empty((2, len(scaled), len(y)))
    for member in range(len(scaled)):
        factor, whitened = _kernel(scaled[member], amplitudes[member]), found[0, member]
        for i in range(len(y)):
            factor[i, i] += noise[member, i]
            whitened[i] = y[i]
            for j in range(i + 1):
                rest = factor[i, j]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                if j < i:
                    factor[i, j] = rest / factor[j, j]
                    whitened[i] -= factor[i, j] * whitened[j]
                else:
                    factor[i, i] = np.sqrt(rest) if rest > 1e-14 * factor[i, i] else np.nan
            whitened[i] /= factor[i, i]
            found[1, member, i] = factor[i, i]
    return found

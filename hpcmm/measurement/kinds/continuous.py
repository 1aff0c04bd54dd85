"""Numbers with noise (Irvin et al. 2023, Eq 13): y = scale x + offset + sd e.

With log-normal or log-Laplace noise, log y = log(scale x + offset) + sd e, and the density is that of y.
A censored value counts with the probability of its interval.
"""

from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from hpcmm.errors import InputError
from hpcmm.jit import compiled
from hpcmm.measurement.base import Measurement, Parameter, Terms, Values
from hpcmm.measurement.noise import NOISES
from hpcmm.measurement.spread import SpreadOptions, read_spread, sampled_scale

NoiseName: TypeAlias = Literal["normal", "log-normal", "student-t", "laplace", "log-laplace"]


class Continuous(Measurement):
    """Data in the model's own units: scale and offset are fixed at 1 and 0 unless the scenario gives them."""

    class Options(SpreadOptions):
        noise: NoiseName = "normal"
        sd_feature: bool = False  # the second feature is the standard deviation
        lower_limit: float = -np.inf
        upper_limit: float = np.inf
        lower_column: str | None = None
        upper_column: str | None = None

        def outcomes(self) -> list[str]:
            return [column for column in (self.value, self.lower_column, self.upper_column) if column]

    signal_features = 1
    method = "numbers with independent noise"

    def __post_init__(self) -> None:
        super().__post_init__()
        data, options = self.data, self.options
        self.noise, self.known_sd = NOISES[options.noise], read_spread(data, options)
        if len(data.features) != 1 + options.sd_feature:
            raise InputError(f"{data.place}: give one observable, or two features with `sd_feature = true`.")
        if (self.known_sd is not None) + options.sd_feature + ("sd" in data.declared) > 1:
            raise InputError(f"{data.place}: the noise is given twice. Keep one of `sd`, a column and `sd_feature`.")
        if not options.lower_limit < options.upper_limit:
            raise InputError(f"{data.place}: `lower_limit` must be below `upper_limit`.")
        lower, upper = self._intervals()
        censored = np.isfinite(lower) | np.isfinite(upper)
        self.censored, self.censoring_bounds = np.flatnonzero(censored), np.where(censored, [lower, upper], np.nan)
        if self.noise.on_logarithms:
            remedy = f"With {options.noise} noise, values must be above zero. Use other noise, or set `lower_limit`."
            data.require(np.where(censored, upper > 0, ~(self.observed <= 0)), options.value, remedy)
            lower = np.maximum(lower, 0)
        with np.errstate(all="ignore"):
            self._y, self._lower, self._upper = map(self._transform, (self.observed, lower[censored], upper[censored]))

    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's interval; the whole line for a row that is not censored."""
        options, observed = self.options, self.observed
        lower = np.where(observed >= options.upper_limit, options.upper_limit, -np.inf)
        upper = np.where(observed <= options.lower_limit, options.lower_limit, np.inf)
        for bounds, column in ((lower, options.lower_column), (upper, options.upper_column)):
            if column:
                given = self.data.rows.numbers(column)
                np.copyto(bounds, given, where=~np.isnan(given))
                self.data.require(lower < upper, column, "A censored value's lower bound must be below its upper.")
        return lower, upper

    @cached_property
    def size(self) -> float:
        """The data's order of magnitude, from which default priors take their units."""
        return float(np.abs(np.nan_to_num(self.observed[self.data.fitted])).max(initial=0)) or 1.0

    def parameters(self) -> dict[str, Parameter]:
        parameters = {"scale": Parameter(1.0), "offset": Parameter(0.0)}
        parameters = {name: default for name, default in parameters.items() if name in self.data.declared}
        if self.known_sd is None and not self.options.sd_feature:
            parameters["sd"] = sampled_scale(0.2 if self.noise.on_logarithms else 0.1 * self.size)
        if self.options.noise == "student-t":
            parameters["degrees"] = Parameter(4.0, positive=True)
        return parameters

    def _transform(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.noise.on_logarithms else values

    def _mean(self, x: np.ndarray, p: Values) -> np.ndarray:
        mean = x[:, :, 0] * p["scale"] if "scale" in p else x[:, :, 0]
        return mean + p["offset"] if "offset" in p else mean

    def _sd(self, x: np.ndarray, p: Values) -> Any:
        return x[:, :, 1] if self.options.sd_feature else p.get("sd", self.known_sd)

    def _centre_and_sd(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Any]:
        return self._transform(self._mean(x, p)), self._sd(x, p)

    @property
    def is_plain_normal(self) -> bool:
        """Whether each row is normal around one function of its reading, which is the same for all rows."""
        is_normal = self.options.noise in ("normal", "log-normal") and not self.options.sd_feature
        return is_normal and type(self) in (Continuous, Relative) and not len(self.censored)

    def as_normal(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, ...]:
        """For a batch of one: the centres at any readings; and each row's value, sd and highest log-likelihood."""
        centres, sd = self._centre_and_sd(x, p)
        sd = np.broadcast_to(np.ravel(sd), self._y.shape)
        return centres, self._y, sd, -np.log(np.sqrt(2 * np.pi) * sd) - (self._y if self.noise.on_logarithms else 0)

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        centre, sd = self._centre_and_sd(x, p)
        degrees = p.get("degrees")
        terms = self.noise.log_density((self._y - centre) / sd, degrees) - np.log(sd)
        if self.noise.on_logarithms:
            terms -= self._y
        if len(rows := self.censored):
            low, high = self._standard_bounds(centre, sd)
            terms[:, rows] = np.where(
                np.isneginf(low) & np.isposinf(high), 0, self.noise.log_between(low, high, degrees)
            )
        return terms

    def parts(self, x: np.ndarray, p: Values) -> np.ndarray:
        is_own = type(self).log_likelihood is Continuous.log_likelihood  # and not a subclass's
        return np.ascontiguousarray(self.pointwise(x, p)) if is_own else super().parts(x, p)

    def information(self, x: np.ndarray, p: Values) -> Terms:
        exact = self.noise.information(*self._centre_and_sd(x, p), p.get("degrees"), np.isnan(self.censoring_bounds[0]))
        return [*exact, (self.pointwise(x, p)[:, self.censored], 1.0)] if len(self.censored) else exact

    def censoring_tails(self, x: np.ndarray, p: Values) -> np.ndarray:
        low, high = self._standard_bounds(*self._centre_and_sd(x, p))
        return np.exp(np.stack([self.noise.log_cdf(z, p.get("degrees")) for z in (-low, high)], axis=1))

    def _standard_bounds(self, centre: np.ndarray, sd: Any) -> list[np.ndarray]:
        centre, sd = centre[:, self.censored], np.broadcast_to(sd, centre.shape)[:, self.censored]
        # An infinite bound stays infinite even where the centre is, as the logarithm of zero is.
        return [np.where(np.isinf(b), b, (b - centre) / sd) for b in (self._lower, self._upper)]

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        if p or self.known_sd is None or self.options.noise != "normal" or len(self.censored):
            return super().log_likelihood(x, p)
        # Plain weighted least squares is common, and cheap enough for NumPy's overhead to show.
        weights, perfect_fit = self._least_squares
        return _least_squares(x, self.observed, weights, perfect_fit)

    @cached_property
    def _least_squares(self) -> tuple[np.ndarray, float]:
        assert self.known_sd is not None
        return 1 / self.known_sd, self.pointwise(self.observed[None, :, None], {}).sum()

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        return self._mean(x, p)

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        centre, sd = self._centre_and_sd(x, p)
        noisy = centre + sd * self.noise.draw(rng, centre.shape, p.get("degrees"))
        values = np.exp(noisy) if self.noise.on_logarithms else noisy
        return np.clip(values, self.options.lower_limit, self.options.upper_limit)

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        """The old rows' censoring says nothing of the new values."""
        emptied = {column: np.full(len(simulated), np.nan) for column in self.options.outcomes()}
        return emptied | super().write(simulated)


class Relative(Continuous):
    """Data in arbitrary units: scale, offset and noise are all sampled."""

    method = "numbers in arbitrary units, with a sampled scale and offset"

    def default_steps(self) -> list[str]:
        """The default scale is in the data's units, so the readings must have none."""
        return [] if "scale" in self.data.declared else ["max"]

    def parameters(self) -> dict[str, Parameter]:
        offset = Parameter(None, {"prior": "normal", "mean": 0, "sd": self.size / 2}, positive=self.noise.on_logarithms)
        return super().parameters() | {"scale": sampled_scale(self.size), "offset": offset}


@compiled
def _least_squares(x: np.ndarray, y: np.ndarray, weights: np.ndarray, perfect_fit: float) -> np.ndarray:
    totals = np.empty(len(x))
    for member in range(len(x)):
        squares = 0.0
        for row in range(len(y)):
            squares += ((y[row] - x[member, row, 0]) * weights[row]) ** 2
        totals[member] = perfect_fit - squares / 2
    return totals

"""Single-cell snapshots, one cell a row, scored by their means, variances and covariances.

For each time and condition, the difference d between the moments of the n observed and the m simulated
cells is normal by the central limit theorem:

    d ~ normal(0, dispersion^2 S (1/n + G/m)).

S is the shrunk covariance of each observed cell's terms in the moments. All G snapshots are predicted from
the same m cells; G/m bounds their shared error. A `dispersion` above 1 widens the posterior of a model that
cannot match the moments.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pydantic import Field

from hpcmm.errors import InputError
from hpcmm.measurement import base
from hpcmm.measurement.base import Measurement, Parameter, Terms, Values
from hpcmm.measurement.moments import (
    SHRINKAGE,
    Scale,
    ScaleName,
    check_cells,
    check_moment_count,
    feature_covariance,
    moments,
    whitening,
)
from hpcmm.measurement.noise import NORMAL
from hpcmm.measurement.spread import sampled_scale


class _Group(NamedTuple):
    number: int
    cells: int
    moments: np.ndarray
    whitening: np.ndarray


class SnapshotMoments(Measurement):
    """`observed` is (row, feature), and simulated data are (batch, row, feature)."""

    class Options(base.Options):
        value: list[str] = Field(min_length=1)  # type: ignore[assignment]
        scale: ScaleName = "auto"
        cofactor: float | None = Field(None, gt=0, allow_inf_nan=False)
        shrinkage: float = Field(SHRINKAGE, gt=0, le=1)

        def outcomes(self) -> list[str]:
            return self.value

    method = "single-cell snapshots, by their means, variances and covariances"
    population = True
    factorises = False

    def __post_init__(self) -> None:
        super().__post_init__()
        data, options = self.data, self.options
        if len(options.value) != len(data.features):
            raise InputError(
                f"{data.place}: `value` names {len(options.value)} columns for {len(data.features)} "
                "features. Give one column for each feature, in the same order."
            )
        check_moment_count(len(options.value), 1, data.place)
        complete = ~np.isnan(self.observed).any(axis=1)
        known = complete & data.fitted
        if data.fitted.any() and not known.any():
            raise InputError(f"{data.place}: no cell has a reading in every column. Drop the empty column.")
        for column, readings in zip(options.value, self.observed.T, strict=True):
            if options.scale == "log":
                data.require(~(readings <= 0), column, 'It has no logarithm. Use scale = "asinh".')
        # A design without readings has nothing to choose a scale from.
        sample = self.observed[known if known.any() else complete]
        sample = sample if len(sample) else np.full((1, len(options.value)), 1e-100)
        self.scale = Scale.choose(sample, options.scale, options.cofactor)
        self.scored_as = ("moments", repr(self.scale))
        self._spread = float(np.median(self.scale.forward(sample).std(axis=0))) or 1.0
        self._groups = [self._summarise(number, known) for number in np.unique(data.group[known])]

    def read(self) -> np.ndarray:
        return np.column_stack([self.data.rows.numbers(column) for column in self.options.value])

    def parameters(self) -> dict[str, Parameter]:
        noise = sampled_scale(0.1 * self._spread)
        dispersion = {"prior": "log-normal", "median": 1, "sd_log10": 0.5, "lower": 1}
        return {
            "sd": Parameter(noise.value, noise.prior, self.data.features, positive=True),
            "dispersion": Parameter(1.0, dispersion, positive=True),
        }

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        total = np.zeros(len(x))
        for group, (whitened, error) in zip(self._groups, self._differences(x, p), strict=True):
            stretch = np.log(np.diag(group.whitening) / error)
            total += (NORMAL.log_density(whitened / error, None) + stretch).sum(axis=1)
        return total

    def information(self, x: np.ndarray, p: Values) -> Terms:
        return [term for whitened, error in self._differences(x, p) for term in NORMAL.information(whitened, error)]

    def _differences(self, x: np.ndarray, p: Values) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each snapshot, the whitened differences of its moments, and their (batch, 1) standard error."""
        for group in self._groups:
            difference = moments(self.scale.forward(x[:, group.number]), noise=p["sd"] ** 2) - group.moments
            error = p["dispersion"] * np.sqrt(1 / group.cells + len(self._groups) / x.shape[2])
            yield (group.whitening @ difference[..., None])[..., 0], error

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        drawn = rng.integers(x.shape[2], size=(len(x), len(self.observed)))
        cells = self.scale.forward(x[np.arange(len(x))[:, None], self.data.group, drawn])
        return self.scale.inverse(cells + p["sd"][:, None] * rng.standard_normal(cells.shape))

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.options.value, simulated.T, strict=True))

    def _summarise(self, number: int, known: np.ndarray) -> _Group:
        rows = np.flatnonzero(known & (self.data.group == number))
        where = f"{self.data.place}: the snapshot that starts at {self.data.rows.where(rows[0])}"
        check_cells(self.observed[rows], self.options.value, where)
        cells = self.scale.forward(self.observed[rows])
        weights = whitening(feature_covariance(cells[None]), self.options.shrinkage, len(rows))
        return _Group(number, len(rows), moments(cells), weights)

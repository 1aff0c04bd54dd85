"""Single-cell snapshots, one cell a row, scored by their means, variances and covariances.

The differences d between the moments of the observed and the m simulated cells are normal by the central limit theorem:

    d ~ normal(0, dispersion^2 (S / n + P / m) + spread^2 H H').

S is the shrunk covariance of each observed cell's terms in its tube's moments. P is that of the simulated cells' over
all tubes, which share them. H is how the moments change with each channel's gain in each tube, and the spread of those
gains is summed out. A `dispersion` above 1 widens the posterior of a model that cannot match the moments.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy.linalg import block_diag

from hpcmm.errors import InputError
from hpcmm.measurement import base
from hpcmm.measurement.base import Measurement, Parameter, Terms, Values
from hpcmm.measurement.cytometer import SPREADS, Cytometer, dropouts, log_prior_of_spreads
from hpcmm.measurement.first_tube import FirstTube
from hpcmm.measurement.moments import (
    SHRINKAGE,
    Scale,
    ScaleName,
    check_cells,
    check_moment_count,
    feature_covariance,
    moment_names,
    moments,
    shrunk,
)
from hpcmm.measurement.spread import sampled_scale

_JOINT_MOMENTS = 300
_CELLS_FOR_ERRORS, _BATCH_VALUES = 1_000, 2_000_000
_NUDGE = 1e-3


class _Tubes(NamedTuple):
    """Some that are scored together, with their moments end to end."""

    rows: np.ndarray  # the first of each
    groups: np.ndarray
    moments: np.ndarray
    covariance: np.ndarray
    by_gain: np.ndarray  # (moment, tube * column)
    cells: int  # in the first


class SnapshotMoments(Measurement):
    """`observed` is (row, feature), and simulated data are (batch, row, feature)."""

    class Options(base.Options):
        value: list[str] = Field(min_length=1)  # type: ignore[assignment]
        scale: ScaleName = "auto"
        cofactor: float | None = Field(None, gt=0, allow_inf_nan=False)
        shrinkage: float = Field(SHRINKAGE, gt=0, le=1)
        replicate_column: str | None = None
        tube_gain: float | None = Field(None, ge=0, le=1)

        def outcomes(self) -> list[str]:
            return self.value

    method = "single-cell snapshots, by their means, variances and covariances"
    population = True
    factorises = False
    cost_of_a_reading = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        data, options, is_old = self.data, self.options, self.data.rows.from_old_store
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
        replicates = data.levels(options.replicate_column)[1] if options.replicate_column else 0 * data.group
        labels = data.group * (replicates.max() + 1) + replicates
        tubes = [np.flatnonzero(known & (labels == label)) for label in np.unique(labels[known])]
        for rows in () if is_old else tubes:
            lost = rows[dropouts(self.observed[rows])]
            complete[lost] = known[lost] = False
        for column, readings in zip(options.value, self.observed.T, strict=True):
            if options.scale == "log":
                data.require(~(complete & (readings <= 0)), column, 'It has no logarithm. Use scale = "asinh".')
        # A design without readings has nothing to choose a scale from.
        sample = self.observed[known if known.any() else complete]
        sample = sample if len(sample) else np.full((1, len(options.value)), 1e-100)
        self.scale = Scale.choose(sample, options.scale, options.cofactor)
        self.scored_as = ("moments", repr(self.scale), options.replicate_column and replicates.tobytes())
        self._spread = float(np.median(self.scale.forward(sample).std(axis=0))) or 1.0
        self._first = FirstTube({} if is_old else data.starts, options.value, self.scale)
        self.first_channels = self._first.channels
        if "non_responders" in data.declared and self._first.readings is None:
            raise InputError(
                f"{data.place}: non-responders keep their first readings. Give the population a `file`, with each "
                "column of `value` under `absolute`."
            )
        together = 1 if is_old else max(1, _JOINT_MOMENTS // len(moments(np.zeros((2, len(options.value))))))
        self._sets = [self._summarise(tubes[i : i + together], known) for i in range(0, len(tubes), together)]
        self._spreads, self._log_prior = SPREADS, log_prior_of_spreads(bool(replicates.any()))
        if is_old or options.tube_gain is not None:
            self._spreads, self._log_prior = np.array([options.tube_gain or 0.0]), np.zeros(1)

    def read(self) -> np.ndarray:
        return np.column_stack([self.data.rows.numbers(column) for column in self.options.value])

    def parameters(self) -> dict[str, Parameter]:
        noise, features = sampled_scale(0.1 * self._spread), self.data.features
        dispersion = {"prior": "log-normal", "median": 1, "sd_log10": 0.5, "lower": 1}
        optional = {
            name: Parameter(float(name == "gain"), None, [f"{name}_{f}" for f in features], name != "background")
            for name in ("gain", "background", "background_sd", "counting")
        } | {name: Parameter(0.0, positive=True) for name in ("doublets", "non_responders")}
        return {
            "sd": Parameter(noise.value, noise.prior, features, positive=True),
            "dispersion": Parameter(1.0, dispersion, positive=True),
        } | {name: default for name, default in optional.items() if name in self.data.declared}

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        return self._scores(x, p)[0]

    def information(self, x: np.ndarray, p: Values) -> Terms:
        return [(self._scores(x, p)[1], 1.0)]

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        drawn = self._first.kept(np.arange(x.shape[2]), 0)
        drawn = drawn[rng.integers(len(drawn), size=(len(x), len(self.observed)))]
        amounts, cytometer = x[np.arange(len(x))[:, None], self.data.group, drawn], self._cytometer(p)
        seen = cytometer.draw(amounts, self.scale, rng)
        if "non_responders" in p and self._first.readings is not None:
            is_still = rng.random(drawn.shape) < p["non_responders"]
            seen[is_still] = self._first.readings[drawn[is_still]]
        return seen

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.options.value, simulated.T, strict=True))

    def misses(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, moment) the predicted less the observed, in errors of sampling alone."""
        x, found = self._first.kept(x, 2), []
        for tubes in self._sets:
            difference, covariance, *_ = self._differences(tubes, x[:, tubes.groups], p)
            found.append(difference / np.sqrt(covariance.diagonal(0, 1, 2)))
        return np.hstack(found)

    def moments_and_rows(self) -> list[tuple[str, int]]:
        """Each moment's name, and a row of its tube."""
        names = moment_names(self.options.value)
        return [(name, row) for tubes in self._sets for row in tubes.rows.tolist() for name in names]

    def _cytometer(self, p: Values) -> Cytometer:
        none = np.zeros_like(p["sd"])
        background, counting, scatter = (p.get(name, none) for name in ("background", "counting", "background_sd"))
        return Cytometer(
            p.get("gain", none + 1), background, counting, scatter**2, p["sd"] ** 2, p.get("doublets", none[..., :1])
        )

    def _scores(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, np.ndarray]:
        """The log-likelihoods, and (batch, moment) the differences in their standard errors."""
        if len(x) > 1 and x.size * x.shape[3] > _BATCH_VALUES:
            halves = slice(len(x) // 2), slice(len(x) // 2, None)
            first, second = (self._scores(x[half], {key: own[half] for key, own in p.items()}) for half in halves)
            return np.concatenate([first[0], second[0]]), np.concatenate([first[1], second[1]])
        x, by_spread, parts = self._first.kept(x, 2), self._log_prior, []
        for tubes in self._sets:
            misses, by_gain, log_scale = self._whitened(tubes, x[:, tubes.groups], p)
            sizes, axes = np.linalg.eigh(by_gain.swapaxes(1, 2) @ by_gain)
            by_gain, variances = by_gain @ axes, self._spreads[:, None] ** 2
            pulls, widening = misses[:, None] @ by_gain, 1 + variances * sizes[:, None].clip(0)
            explained = (variances * pulls**2 / widening - np.log(widening)).sum(axis=2)
            by_spread = by_spread + (explained - (misses**2).sum(axis=1, keepdims=True)) / 2 - log_scale[:, None]
            parts.append((misses, by_gain, pulls * variances / (widening + np.sqrt(widening))))
        chances = np.exp(by_spread - (most := by_spread.max(axis=1, keepdims=True)))
        total = chances.sum(axis=1, keepdims=True)
        left = [misses - ((chances / total)[:, None] @ gains @ by.swapaxes(1, 2))[:, 0] for misses, by, gains in parts]
        return (most + np.log(total))[:, 0], np.hstack(left)

    def _differences(self, tubes: _Tubes, amounts: np.ndarray, p: Values) -> tuple[np.ndarray, ...]:
        """d; its covariance by sampling; and what the first tube's gains, and all of `sd` in it, would add."""
        (batch, _, count, _), cytometer = amounts.shape, self._cytometer(p)
        cloud = Cytometer(*(part[:, None] for part in cytometer)).read(amounts, np.ones(count), self.scale)
        values = cloud.values[:, :, :count]
        if "non_responders" in p:
            cloud = self._first.mixed(cloud, p["non_responders"])
        by_gain, by_noise, by_counting = self._first.effects(values, cytometer)
        if self.data.rows.from_old_store:
            shared = tubes.covariance * tubes.cells
        else:
            shared = feature_covariance(values[:, :, :_CELLS_FOR_ERRORS])
        # The first tube has from none to all of the later ones' `sd`.
        difference = cloud.moments().reshape(batch, -1) - by_counting - by_noise / 2 - tubes.moments
        return difference, tubes.covariance + len(self._sets) * shared / count, by_gain, by_noise

    def _whitened(self, tubes: _Tubes, amounts: np.ndarray, p: Values) -> tuple[np.ndarray, ...]:
        """The differences and H, in units in which the rest of the error is standard; and its density's log scale."""
        difference, covariance, by_first_gain, by_first_noise = self._differences(tubes, amounts, p)
        batch, sharing = len(amounts), len(self._sets)  # Each set's part in the errors that all share is bounded so.
        covariance = p["dispersion"][..., None] ** 2 * covariance
        covariance += sharing * by_first_noise[:, None] * by_first_noise[..., None] / 4
        by_later_gain, identity = (
            np.broadcast_to(tubes.by_gain, (batch, *tubes.by_gain.shape)),
            np.eye(len(tubes.moments)),
        )
        columns = np.concatenate([difference[..., None], by_later_gain, np.sqrt(sharing) * by_first_gain], axis=2)
        # One member that has no likelihood must not stop the others.
        is_bad = ~(np.abs(np.concatenate([covariance, columns], axis=2)).max(axis=(1, 2)) < 1e120)
        covariance[is_bad], columns[is_bad] = identity, 0
        root = np.linalg.cholesky(covariance * (1 + 1e-11 * identity))
        whitened, log_scale = np.linalg.solve(root, columns), np.log(np.sqrt(2 * np.pi) * root.diagonal(0, 1, 2)).sum(1)
        return whitened[..., 0], whitened[..., 1:], np.where(is_bad, np.nan, log_scale)

    def _summarise(self, tubes: list[np.ndarray], known: np.ndarray) -> _Tubes:
        seen, covariances, by_gain = [], [], []
        for rows in tubes:
            where = f"{self.data.place}: the snapshot that starts at {self.data.rows.where(rows[0])}"
            check_cells(readings := self.observed[rows[known[rows]]], self.options.value, where)
            seen.append(moments(cells := self.scale.forward(readings)))
            covariances.append(shrunk(feature_covariance(cells[None]), self.options.shrinkage, len(cells)) / len(cells))
            brighter = (self.scale.forward(readings * np.exp(gain)) for gain in _NUDGE * np.eye(readings.shape[1]))
            by_gain.append(np.column_stack([moments(other) - seen[-1] for other in brighter]) / _NUDGE)
        firsts, joined = np.array([rows[0] for rows in tubes]), (block_diag(*covariances), block_diag(*by_gain))
        return _Tubes(firsts, self.data.group[firsts], np.concatenate(seen), *joined, len(tubes[0]))

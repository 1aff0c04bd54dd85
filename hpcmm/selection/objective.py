"""The differences between a candidate's moments and the observed ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from hpcmm.measurement.cytometer import Cloud
from hpcmm.ode import Status
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.design import Series
from hpcmm.selection.first_cells import true_amounts
from hpcmm.selection.molecules import Fluctuations
from hpcmm.selection.nuisances import Allowance, Effects, Nuisances
from hpcmm.selection.sample import Sample
from hpcmm.selection.study import Study
from hpcmm.selection.tangent import MOST_VALUES, Tangent

# Derivatives only steer the search, so a sample of the cells serves. Costs always use all.
JACOBIAN_CELLS, _NUISANCE_CELLS = 2_000, 700

_LEAST_RESPONDERS = 0.05
_STEEP = ("background", "scatter", "counting", "molecules")  # A little of these changes the dimmest cells a lot.


@dataclass
class Objective:
    """A point has the coordinates of `nuisances`.

    Attributes:
        cells: solve only this many cells of each first snapshot, for a coarse and quick search.
        tangents: for each series, if the sample is a resample of the cells that they were made for.
    """

    study: Study
    candidate: Candidate
    nuisances: Nuisances
    sample: Sample
    allowance: Allowance
    cells: int = 1 << 62
    tangents: list[Tangent] | None = None
    failure: str = field(default="", init=False)

    @property
    def rates(self) -> int:
        return self.nuisances.rates

    @property
    def bounds(self) -> np.ndarray:
        return self.nuisances.bounds

    @property
    def has_nuisances(self) -> bool:
        """Whether it allows for more than noise."""
        return bool((self.allowance.free & ~self.nuisances.least.free).any())

    @property
    def jacobian_is_rough(self) -> bool:
        used = _NUISANCE_CELLS if self.has_nuisances else JACOBIAN_CELLS
        return min(self.cells, max(map(len, self.sample.cells[: self.sample.firsts]))) > used

    def predict(self, point: np.ndarray, cells: int | None = None, known: dict | None = None) -> list[Cloud]:
        """Each later tube's readings; NaN where a solve fails. `known` keeps solves for points near this one."""
        study, effects, clouds = self.study, self.nuisances.effects(point), {}
        most, known = min(cells or self.cells, self.cells), {} if known is None else known
        for series in study.design.series:
            start = series.first, b"".join(part.tobytes() for part in effects.cytometers[series.first])
            if start not in known:
                first = self.sample.cells[series.first], self.sample.counts[series.first]
                known[start] = true_amounts(*first, effects.cytometers[series.first], study.scale, most)
            rates = np.exp(point[: self.rates] + effects.shifts[series.replicate])
            parts = list(self._kinds_of_cell(series, rates, effects, start, known))
            own = self.sample.counts[series.first][:most]
            amounts = np.concatenate([found for found, _ in parts], axis=1) if parts[1:] else parts[0][0]
            counts = np.concatenate([share * own for _, share in parts])
            for tube, some in zip(series.tubes, amounts, strict=True):
                clouds[tube] = effects.cytometers[tube].read(some, counts, study.scale)
        return [clouds[tube] for tube in sorted(clouds)]

    def difference(self, point: np.ndarray, cells: int | None = None, known: dict | None = None) -> np.ndarray:
        """Predicted minus observed moments: (tube * moment,)."""
        with np.errstate(all="ignore"):
            predicted = [cloud.moments() for cloud in self.predict(point, cells, known)]
        return np.concatenate(predicted) - self.sample.observed_moments

    def jacobian(self, point: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(tube * moment, coordinate) by differences, away from an upper bound; 0 but in the `wanted` coordinates."""
        step = max(np.sqrt(self.study.settings.rtol), 1e-3)  # well above the solver's error
        found, least = np.zeros((len(self.sample.observed_moments), len(point))), self.nuisances.least.free
        for some, cells in ((wanted & least, JACOBIAN_CELLS), (wanted & ~least, _NUISANCE_CELLS)):
            known: dict = {}
            here = self.difference(point, cells, known) if some.any() else 0
            for index in np.flatnonzero(some):
                other, size = point.copy(), step / 10 if self.nuisances.kinds[index] in _STEEP else step
                other[index] += (change := -size if point[index] + size > self.bounds[1, index] else size)
                found[:, index] = (self.difference(other, cells, dict(known)) - here) / change
        return np.nan_to_num(found, posinf=0, neginf=0)

    def tangents_at(self, point: np.ndarray, fitted_cells: float) -> list[Tangent] | None:
        """None where they would not serve, or be too large."""
        study, effects, found = self.study, self.nuisances.effects(point), []
        size = sum(self.sample.cells[series.first].size * (1 + len(series.tubes)) for series in study.design.series)
        if study.scale.name == "raw" or effects.variation or size * (self.rates + len(study.inputs)) > MOST_VALUES:
            return None
        for series in study.design.series:
            first = self.sample.cells[series.first], self.sample.counts[series.first]
            starts = true_amounts(*first, effects.cytometers[series.first], study.scale, self.cells)
            rates = np.exp(point[: self.rates] + effects.shifts[series.replicate])
            found.append(Tangent(partial(self._solve, series), rates, starts, study.scale, fitted_cells))
            found[-1].fluctuations = self._fluctuations(series, rates, starts) if effects.molecule else None
        return found

    def _fluctuations(
        self, series: Series, rates: np.ndarray, cells: np.ndarray, factors: dict | None = None
    ) -> Fluctuations:
        scores = np.array([_scores(f"molecules of {column}", len(cells)) for column in self.study.columns])
        return Fluctuations.of(self._solve(series, rates, cells, factors, True), scores)

    def _solve(
        self, series: Series, rates: np.ndarray, cells: np.ndarray, factors: dict | None = None, noise: bool = False
    ) -> np.ndarray:
        """(time, cell, column), from the first snapshot's own time on."""
        values, times = dict(zip(self.candidate.parameters, rates, strict=True)), self.study.design.times
        found, status = self.candidate.model.solve(
            values, cells, times[[series.first, *series.tubes]], series.condition, factors, noise
        )
        if not np.isfinite(found).all():
            failed, remedy = (
                (~np.isfinite(found).all(axis=(0, 2))).sum(),
                Status(status.max() or Status.NOT_FINITE).remedy,
            )
            self.failure = self.failure or f"{failed:,} of {len(cells):,} cells failed. {remedy}"
        return found

    def _kinds_of_cell(
        self, series: Series, rates: np.ndarray, effects: Effects, start: tuple, known: dict
    ) -> Iterator[tuple[np.ndarray, float]]:
        """The amounts (time, cell, column) of responders and of each kind of non-responder, and their shares."""
        model, times = self.candidate.model, self.study.design.times[[series.first, *series.tubes]]
        rows = self.sample.rows[series.first][: len(cells := known[start])]
        tangent = self.tangents[self.study.design.series.index(series)] if self.tangents else None

        def without(lacking: int | None) -> dict[str, np.ndarray]:
            return {} if lacking is None else {model.hidden[lacking]: np.zeros(1)}

        def solved(sign: int, lacking: int | None) -> np.ndarray:
            turn = sign * bool(effects.variation)
            key = start, series.condition, times.tobytes(), rates.tobytes(), effects.variation, turn, lacking
            if key not in known:
                factors = dict[str, np.ndarray]()
                for names, variance in effects.variation:
                    shared = np.exp(sign * np.sqrt(variance) * _scores(" ".join(names), len(cells)) - variance / 2)
                    factors |= {name: factors.get(name, 1) * shared for name in names}
                factors |= without(lacking)
                found = tangent.amounts(rates, cells, rows) if tangent and not factors else None
                known[key] = self._solve(series, rates, cells, factors) if found is None else found
            return known[key]

        def with_noise(sign: int, lacking: int | None) -> np.ndarray:
            if not effects.molecule:
                return solved(sign, lacking)
            # They change little with the point, and cost many solves, so points near this one share them.
            if (key := (series.tubes[0], lacking)) not in known:
                near = tangent.fluctuations if tangent and lacking is None and tangent.reaches(rates) else None
                known[key] = near.of_cells(rows) if near else self._fluctuations(series, rates, cells, without(lacking))
            return known[key].added_to(solved(sign, lacking), effects.molecule, sign, self.study.scale)

        # With opposite draws for each cell, the moments are smooth in the variance, even at none.
        signs = (1, -1) if effects.variation or effects.molecule else (1,)
        shrink = (1 - _LEAST_RESPONDERS) / max(effects.still + effects.lacking.sum(), 1 - _LEAST_RESPONDERS)
        responders = 1 - shrink * (effects.still + effects.lacking.sum())
        for lacking, share in ((None, responders), *((i, shrink * s) for i, s in enumerate(effects.lacking) if s)):
            yield from ((with_noise(sign, lacking)[1:], share / len(signs)) for sign in signs)
        if effects.still:
            yield solved(1, None)[[0] * len(series.tubes)], shrink * effects.still


@lru_cache(32)
def _scores(name: str, count: int) -> np.ndarray:
    """The same in every candidate, so that chance does not tell them apart."""
    return np.random.default_rng(list(name.encode())).standard_normal(count)

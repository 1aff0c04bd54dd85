"""Cells that differ: value = mean exp(s z - s^2 / 2), with s^2 = log(1 + cv^2).

Each cell's z is frozen, so the likelihood is deterministic while the mean and the cv are sampled.
"""

from collections.abc import Mapping
from copy import copy

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.experiment.cell_values import factor_name, own_name
from hpcmm.experiment.conditions import Conditions
from hpcmm.measurement import Data, Parameter
from hpcmm.measurement.filters import matching
from hpcmm.network.formula import Formula, difference
from hpcmm.priors.parameters import Parameters
from hpcmm.scenario.names import target_of
from hpcmm.scenario.schema import MAX_POPULATION, PopulationSpec
from hpcmm.tables import Table

_PLAIN_CHANNEL = {"gain": 1.0, "background": 0.0}


class Population:
    """Each dictionary goes from a parameter or species to (cell,) numbers.

    Attributes:
        scores: z, for what varies with a cv; `cv_columns` says where each cv is among the values.
        factors: fixed multiples of the mean.
        amounts: values that replace the model's; `means` has the mean size of each, as a formula.
        measured: the same, by their columns in the table.
        channels: for those that are an instrument's readings, where its "gain" and "background" are among the values.
        drawn: the targets whose z is drawn, and so belongs to no real cell.
    """

    def __init__(
        self,
        name: str,
        spec: PopulationSpec,
        table: Table | None,
        conditions: Conditions,
        parameters: Parameters,
        place: str,
    ) -> None:
        needs_file = spec.relative or spec.absolute or spec.cell or spec.where
        if (table is None) == (spec.cells is None) or (table is None and needs_file):
            raise InputError(f"{place}: give either `cells` to draw, or a `file` with a row for each cell.")
        if table is not None and spec.where and not len(table := table.subset(matching(table, spec.where))):
            raise InputError(f"{place}.where picks no row of {table.name}. Check its columns and values.")
        self.name, self.table, self._place = name, table, place
        self.size = spec.cells or len(table or ())
        named = [*spec.vary, *spec.relative, *spec.absolute]
        targets = {name: target_of(conditions.network, name, place) for name in named}
        if not named or len(set(targets.values())) < len(named):
            raise InputError(f"{place}: name each thing that varies once, in `vary`, `relative` or `absolute`.")
        if not 1 <= self.size <= MAX_POPULATION:
            raise InputError(f"{place}: a population has from 1 to {MAX_POPULATION:,} cells, not {self.size:,}.")
        if spec.relative and (spec.cv is not None or spec.cv_of) and not (spec.table_cv or spec.vary):
            raise InputError(f"{place}: to rescale `relative` columns to a cv, give the `table_cv` that they have.")

        if spec.cv is not None and not (spec.vary or spec.relative):
            raise InputError(f"{place}: `absolute` columns take no `cv`. Drop it, or name what to `vary`.")

        scores = dict(zip(spec.vary, self._draw(spec), strict=True))
        factors = {name: self._column(column, positive=bool(spec.table_cv)) for name, column in spec.relative.items()}
        if spec.table_cv:
            s = _log_sd(spec.table_cv)
            scores |= {name: np.log(factors.pop(name)) / s + s / 2 for name in spec.relative}
        self.scores = {targets[name]: z for name, z in scores.items()}
        self.factors = {targets[name]: factor for name, factor in factors.items()}
        self.amounts = {targets[name]: self._column(column, positive=False) for name, column in spec.absolute.items()}
        self.measured = {column: self.amounts[targets[name]] for name, column in spec.absolute.items()}
        self._sizes = {target: float(np.abs(own).mean()) for target, own in self.amounts.items()}
        self._read_from = {targets[name]: column for name, column in spec.absolute.items()}
        self.channels, self._parameters = dict[str, Mapping[str, int]](), parameters
        self.targets, self.drawn = list(targets.values()), [targets[name] for name in spec.vary if not spec.synthetic]

        for key in sorted(spec.cv_of.keys() - scores.keys()):
            raise InputError(f"{place}.cv_of: '{key}' does not vary with a cv. {suggest(key, scores)}")
        default = Parameter(spec.table_cv, positive=True)
        shared = (
            parameters.declare(name, "cv", default, spec.cv, f"{place}.cv")
            if scores.keys() - spec.cv_of.keys()
            else np.empty(0)
        )
        self.cv_columns = {
            targets[key]: (
                parameters.declare(name, f"cv_{key}", default, spec.cv_of[key], f"{place}.cv_of.{key}")
                if key in spec.cv_of
                else shared
            )[0]
            for key in scores
        }
        self._ids = table.texts(spec.cell).tolist() if table and spec.cell else list(map(str, range(self.size)))
        if len(set(self._ids)) < self.size:
            raise InputError(f"{place}.cell: the column '{spec.cell}' names a cell twice. Give each its own name.")

    def read_through(self, column: str, channel: Mapping[str, int]) -> None:
        """A column is gain (amount + background). The first data set that gives either decides."""
        for target in (target for target, own in self._read_from.items() if own == column):
            self.channels[target] = self.channels.get(target) or channel

    @property
    def means(self) -> dict[str, Formula]:
        found, names = dict[str, Formula](self._sizes), list(self._parameters.columns)
        for target, channel in self.channels.items():
            gain, background = (names[channel[key]] if key in channel else none for key, none in _PLAIN_CHANNEL.items())
            found[target] = ("max", difference(("/", self._sizes[target], gain), background), 0.0)
        return found

    def at(self, scores: np.ndarray) -> "Population":
        """With these (drawn target, cell) independent scores in place of the drawn cells."""
        other = copy(self)
        other.size, other.scores = scores.shape[1], dict(zip(self.drawn, self._correlated(scores.T), strict=True))
        return other

    def own_values(
        self, target: str, values: np.ndarray, replica: np.ndarray, cell: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What `cell_values` needs to know of the target in some cells, each of some replica (a row of `values`)."""
        if target in self.scores:
            s = _log_sd(values[:, self.cv_columns[target]])[replica]
            return {factor_name(target): np.exp(s * (self.scores[target][cell] - s / 2))}
        if target in self.factors:
            return {factor_name(target): self.factors[target][cell]}
        own, mean = self.amounts[target][cell], self._sizes[target]
        if (channel := self.channels.get(target)) is not None:
            gain, background = (values[replica, channel[k]] if k in channel else x for k, x in _PLAIN_CHANNEL.items())
            own, mean = (np.maximum(readings / gain - background, 0) for readings in (own, mean))
        return {own_name(target): own, factor_name(target): np.divide(own, mean, np.ones(len(own)), where=mean != 0)}

    def trait(self, target: str) -> np.ndarray:
        """(cell,) how each cell differs in the target, on a scale on which its effect is about straight."""
        if target in self.scores:
            return self.scores[target]
        numbers = {**self.factors, **self.amounts}[target]
        return np.log(numbers) if (numbers > 0).all() else numbers

    def find(self, data: Data, column: str) -> np.ndarray:
        """The cell that each row of a data set names."""
        index = {name: cell for cell, name in enumerate(self._ids)}
        cells = np.array([index.get(name, -1) for name in data.rows.texts(column).tolist()], dtype=np.intp)
        known = f"{self._ids[0]} to {self._ids[-1]}"
        data.require(cells >= 0, column, f"The cells of the population '{self.name}' are {known}. Name one.")
        return cells

    def _draw(self, spec: PopulationSpec) -> np.ndarray:
        """(varied, cell). A larger population starts with the cells of a smaller one."""
        matrix = np.eye(len(spec.vary))
        for correlation in spec.correlations:
            if len(set(correlation.between) & set(spec.vary)) != 2:
                raise InputError(f"{self._place}.correlations: `between` must name two of those in `vary`.")
            i, j = map(spec.vary.index, correlation.between)
            matrix[i, j] = matrix[j, i] = correlation.value
        try:
            self._mixing = np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise InputError(f"{self._place}.correlations: these cannot all hold at once. Weaken some.") from None
        return self._correlated(np.random.default_rng(spec.seed).standard_normal((self.size, len(matrix))))

    def _correlated(self, draws: np.ndarray) -> np.ndarray:
        return (self._mixing[:, None, :] * draws).sum(axis=2)

    def _column(self, column: str, positive: bool) -> np.ndarray:
        assert self.table is not None
        numbers = self.table.numbers(column)
        for row in np.flatnonzero(~(numbers > 0) if positive else np.isnan(numbers))[:1]:
            wanted = "a number above zero" if positive else "a number"
            raise InputError(f"{self.table.where(row, column)}: each cell needs {wanted}. Give one, or drop the row.")
        return numbers


def _log_sd(cv: np.ndarray | float) -> np.ndarray:
    return np.sqrt(np.log1p(np.square(cv)))

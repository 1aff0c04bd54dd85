"""A data set of single cells whose own values were not measured. Each cell's are integrated out."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from hpcmm.errors import InputError
from hpcmm.experiment.rows import MAX_TRAJECTORIES, Planner, RowPlan
from hpcmm.measurement import Data, Measurement, Options, Values
from hpcmm.measurement.kinds.continuous import Continuous
from hpcmm.measurement.own_effects import SPACINGS, integrate_normal, lattice, scattered
from hpcmm.pool import thread_map
from hpcmm.posterior.dataset import Dataset, Details
from hpcmm.scenario.schema import DataSpec
from hpcmm.tables import Table

_BLOCK_VALUES = 1_000_000


def are_hidden(spec: DataSpec, kind: type[Measurement], table: Table, planner: Planner) -> bool:
    """A drawn cell is no observed cell, whatever its number; but in stores of format 2 it is."""
    population = planner.populations.get(spec.population or "")
    is_drawn = bool(population and population.drawn and population.table is None)
    return is_drawn and not (spec.average or kind.population or table.from_old_store)


class HiddenCells(Dataset):
    """Its readings `x` are (batch, group, node, feature)."""

    is_integrated = True

    def _ask(self, kind: type[Measurement], options: Options, whole: Table, data: Data, planner: Planner) -> None:
        spec, population = self.spec, planner.population(str(self.spec.population), data.place)
        if not (kind.factorises and kind.rows_stand_alone):
            raise InputError(
                f"{data.place}: the rows of this kind of data depend on each other, so cells' unmeasured values cannot "
                "be integrated out. Use another kind, or give each cell's own values in the population's `file`."
            )
        self.plan = RowPlan(spec, self.table, data, planner, kind.accepts_never)
        self._cells_of_rows = np.arange(len(self.table))
        if spec.cell:
            data.require(self.table.texts(spec.cell) != "", spec.cell, "Name a cell in every row.")
            # Names often begin again in each dish, and no cell is in two.
            names = [self.table.texts(column).tolist() for column in (spec.cell, *spec.varies_by.values())]
            keys = [
                np.unique(own, return_inverse=True)[1]
                for own in (*names, self.plan.conditions, *self.plan.settings.values())
            ]
            self._cells_of_rows = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
        self._has_traces = np.bincount(self._cells_of_rows).max() > 1
        self.labels += [spec.cell] if spec.cell and self._has_traces else []
        (first, self._group), trial = self.plan.groups(), kind(data, options)
        self._is_normal, effects = isinstance(trial, Continuous) and trial.is_plain_normal, len(population.drawn)
        if self._is_normal and effects not in SPACINGS:
            raise InputError(
                f"{data.place}: {effects} unmeasured values differ between cells; the limit is {max(SPACINGS)}. "
                f"Take some out of `vary` in the population '{population.name}'."
            )
        make, factor = lattice if self._is_normal else scattered, planner.nodes
        while (nodes := make(effects, factor)).scores.shape[1] * len(first) > MAX_TRAJECTORIES and factor > 1:
            factor //= 2
        self._nodes, count = nodes, len(nodes.log_weights)
        cells = planner.at_nodes(population, nodes.scores)
        self._parts = self.plan.ask(first, np.tile(np.arange(count), (len(first), 1)), not kind.tied_threshold, cells)
        self._shape = (len(first), count, len(self.features))

    @property
    def scoring_cost(self) -> int:
        rows = len(self.table) / 500 if self._is_normal else len(self._distinct[0]) / 20
        return int(rows * len(self._nodes.log_weights))

    def seen(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        """A trace's cell is drawn given its fitted rows. A cell of one row is any cell, lest its fit be circular."""
        nodes, cells, found = self._nodes, self._cells_of_rows, []
        known, count = self.measurement.data.fitted & self._has_traces, cells.max() + 1
        for member, own in enumerate(x):
            values = {key: value[member : member + 1] for key, value in p.items()}
            draws = np.column_stack([rng.random(count), rng.standard_normal((count, len(nodes.scores)))])
            if self._is_normal:
                self._normal(own, values, known, draws)
                at, slopes = draws[cells, 0].astype(np.intp), nodes.slopes(own[..., 0])
                moved = (slopes[self._group, :, at] * draws[cells, 1:]).sum(axis=1, keepdims=True)
                # The tangent must not leave the range that the model can give.
                least, most = own.min(axis=1)[self._group], own.max(axis=1)[self._group]
                found.append(np.clip(own[self._group, at] + moved, least, most))
            else:
                terms = np.zeros((len(draws), len(nodes.log_weights)))
                if known.any():
                    np.add.at(terms, cells[known], self._pointwise(own, values)[self._distinct[1][known]])
                chances = np.exp(terms - terms.max(axis=1, keepdims=True)).cumsum(axis=1)
                at = (chances < draws[:, :1] * chances[:, -1:]).sum(axis=1)
                found.append(own[self._group, at[cells]])
        return np.array(found)

    def _scored(self, x: np.ndarray, p: Values, details: Details | None) -> np.ndarray:
        def of_member(member: int) -> np.ndarray:
            values = {key: value[member : member + 1] for key, value in p.items()}
            with np.errstate(all="ignore"):  # Each thread has its own.
                if self._is_normal:
                    return self._normal(x[member], values, self.measurement.data.fitted, np.empty((0, 1)))
                rows, starts, alike = self._histories
                terms = np.add.reduceat(self._pointwise(x[member], values)[rows], starts)
                return logsumexp(terms + self._nodes.log_weights, axis=1)[alike]

        by_cell = np.array(list(thread_map(of_member, range(len(x)))))
        if details is not None:
            details.parts.append(by_cell)
            details.terms.append((by_cell, np.ones_like(by_cell)))
        return by_cell.sum(axis=1)

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows by cell and group, and where each cell's begin."""
        return np.lexsort((self._group, self._cells_of_rows)), np.append(0, np.bincount(self._cells_of_rows).cumsum())

    def _normal(self, x: np.ndarray, p: Values, known: np.ndarray, draws: np.ndarray) -> np.ndarray:
        assert isinstance(self.measurement, Continuous)
        (rows, starts), (centres, y, sd, peaks) = self._order, self.measurement.as_normal(x.reshape(1, -1, 1), p)
        centres, known = centres.reshape(x.shape[:2]), known[rows]
        y, weights, peaks = (np.where(known, some[rows], 0) for some in (y, 1 / sd, peaks))
        given = self._nodes.slopes(centres), self._nodes.log_weights, y, weights, self._group[rows], starts, draws
        return integrate_normal(centres, *given) + np.add.reduceat(peaks, starts[:-1])

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray, Measurement]:
        """Like rows, as fates at one dose, are scored once: the first of each, each row's, and a model of those."""
        whole, data = self.measurement, self.measurement.data
        if not type(whole).__module__.startswith("hpcmm."):  # A user's class may read anything.
            return np.arange(len(self.table)), np.arange(len(self.table)), whole
        texts = (self.table.texts(column).tolist() for column in whole.options.columns())
        keys = np.column_stack([self._group, data.fitted, *(np.unique(own, return_inverse=True)[1] for own in texts)])
        first = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        places = {tuple(key): place for place, key in enumerate(keys[first].tolist())}
        some = replace(data, rows=self.table.subset(first), fitted=data.fitted[first], predicted=data.every_row)
        alike = np.array([places[tuple(key)] for key in keys.tolist()])
        return first, alike, type(whole)(replace(some, group=data.group[first]), whole.options)

    @cached_property
    def _histories(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same for cells: the rows of each distinct one, end to end; where each begins; and each cell's."""
        (rows, starts), places = self._order, dict[tuple, int]()
        alike = [places.setdefault(tuple(own), len(places)) for own in np.split(self._distinct[1][rows], starts[1:-1])]
        return np.concatenate(list(places)), np.cumsum([0, *map(len, places)])[:-1], np.array(alike)

    def _pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(distinct row, node)"""
        (first, _, measurement), found = self._distinct, []
        for some in np.array_split(x.swapaxes(0, 1), -(-x.shape[1] * len(first) // _BLOCK_VALUES)):
            values = {key: value.repeat(len(some), axis=0) for key, value in p.items()}
            found.append(measurement.pointwise(some.take(self._group[first], axis=1), values))
        return np.concatenate(found).T

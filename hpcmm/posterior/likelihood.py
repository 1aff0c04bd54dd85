"""A reaction model's named parameters, their priors, and one likelihood over all data sets."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError, suggest
from hpcmm.experiment.conditions import Conditions, Setup
from hpcmm.experiment.experiment import Experiment
from hpcmm.experiment.populations import Population
from hpcmm.experiment.precision import Precision
from hpcmm.experiment.rows import ExperimentKey, Planner
from hpcmm.experiment.solving import side_by_side, solve_all
from hpcmm.experiment.trajectories import Trajectories, Units
from hpcmm.measurement.features.reader import Reader
from hpcmm.network import Formula
from hpcmm.ode import DEFAULT_RTOL, Status
from hpcmm.pool import Pool
from hpcmm.posterior.comparisons import Comparisons
from hpcmm.posterior.dataset import ALL, DESIGN, FITTED, Dataset, Details, require_one_clock
from hpcmm.posterior.hidden_cells import HiddenCells, are_hidden
from hpcmm.priors.densities import Priors
from hpcmm.priors.parameters import Parameters
from hpcmm.scenario.sources import Sources
from hpcmm.tables import Table, read_table

_SOLVER_CAUSES = len(Status)


class Likelihood:
    """Values are matrices in natural units, with a row for each parameter set and a column for each name in
    `nominal`, sampled or not. `solve` gives their readings, and `score` the log-likelihood of those.

    Attributes:
        names: the sampled parameters.
        causes: the name of each status code; 0 is "ok".
    """

    def __init__(
        self, sources: Sources, rows: str = FITTED, precision: Precision | None = None, last_time: float | None = None
    ) -> None:
        self.sources, self.scenario, self._rows = sources, sources.scenario, rows
        scenario, place = self.scenario, sources.name
        self.precision = precision or Precision(scenario.simulation.rtol or DEFAULT_RTOL)
        parameters = Parameters(sources.network.parameters, scenario.parameters, place)
        for name in sorted(sources.network.names.keys() & set(parameters.extras)):
            raise InputError(f"{place}, parameters: '{name}' is no parameter. Set it from one, in a condition.")
        self.network = replace(sources.network, parameters=dict(parameters.nominal))
        self.conditions = Conditions(scenario.conditions, self.network, parameters, place)
        self.populations = {
            name: Population(
                name,
                spec,
                sources.tables.get(f"populations.{name}"),
                self.conditions,
                parameters,
                f"{place}, populations.{name}",
            )
            for name, spec in scenario.populations.items()
        }
        given = self.network, parameters, self.conditions, self.populations
        planner, self.datasets = Planner(*given, scenario.simulation, self.precision.nodes), dict[str, Dataset]()
        for name, spec in scenario.data.items():
            kind, table = sources.kind(name), sources.tables[f"data.{name}"]
            # A design's rows are filled in from the drawn cells themselves.
            is_hidden = rows != DESIGN and are_hidden(spec, kind, table, planner)
            make = Comparisons if spec.compares else HiddenCells if is_hidden else Dataset
            self.datasets[name] = make(name, spec, kind, table, planner, rows, f"{place}, data.{name}")
        require_one_clock(self.datasets.values(), place)
        parameters.refuse_unused()
        # Rows that are only predicted must not stretch the grid, on which the fitted rows' features depend.
        self._last_time = self._find_last_time() if last_time is None else last_time
        self.nominal, self.columns = parameters.nominal, parameters.columns
        self.priors = Priors(parameters.priors)
        self.names = self.priors.names
        self._nominal_row = np.array([list(self.nominal.values())])
        self._placeholders = {name for name, value in self.nominal.items() if "__FREE" in name and np.isnan(value)}
        self._sampled = np.array([self.columns[name] for name in self.names], dtype=np.intp)
        self.scaled, self.experiments = planner.scaled, self._experiments(planner)
        self.cells = sum(experiment.units for experiment in self.experiments)
        self.causes = [status.name.lower() for status in Status]
        for name, dataset in self.datasets.items():
            self.causes += [f"{name}: undefined feature", f"{name}: {dataset.measurement.failure}"]

    @property
    def rtol(self) -> float:
        return self.precision.rtol

    @property
    def unknown_causes(self) -> np.ndarray:
        """The status codes that leave the likelihood unknown. The others say that the data are impossible."""
        return np.array([*range(1, _SOLVER_CAUSES), *range(_SOLVER_CAUSES, len(self.causes), 2)])

    @property
    def grid_is_approximate(self) -> bool:
        """Whether a finer grid would be better. Interpolation on stated points is a part of the model."""
        simulation = self.scenario.simulation
        if simulation.interpolate:
            return "points" not in simulation.model_fields_set
        return any(feature.needs_grid for experiment in self.experiments for feature in experiment.reader.features)

    @property
    def looks_further(self) -> bool:
        return any(feature.looks_further for experiment in self.experiments for feature in experiment.reader.features)

    def values(self, sampled: ArrayLike | Mapping[str, ArrayLike] | None = None) -> np.ndarray:
        """Values from (n, `names`) natural values, or from columns by name. The rest are nominal."""
        if sampled is None or isinstance(sampled, Mapping):
            given = {name: np.atleast_1d(column) for name, column in (sampled or {}).items()}
            values = self._nominal_row.repeat(max(map(len, given.values()), default=1), axis=0)
            for name, column in given.items():
                if name not in self.columns:
                    raise InputError(f"{self.sources.name} has no parameter '{name}'. {suggest(name, self.columns)}")
                values[:, self.columns[name]] = column
            for name in sorted(self._placeholders - given.keys()):
                raise InputError(f"{self.network.name} has no value for {name}. Give one, or a prior, in [parameters].")
            return values
        matrix = np.atleast_2d(sampled)
        values = self._nominal_row.repeat(len(matrix), axis=0)
        values[:, self._sampled] = matrix
        return values

    def values_at(self, points: np.ndarray) -> np.ndarray:
        """Values from (n, `names`) points in the priors' coordinates."""
        return self.priors.place(points, self._nominal_row[0], self._sampled)

    def solve(self, values: np.ndarray, pool: Pool | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Readings (n, any) and status (n,). One failed cell fails its whole row."""
        solved, status = side_by_side(*solve_all(self.experiments, values, pool))
        return self.scaled.appended(values, solved), status

    def score(
        self, values: np.ndarray, readings: np.ndarray, details: Details | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods (n,), and status (n,). Where the status is not 0 the log-likelihood is -inf."""
        if self._rows != FITTED:
            raise ValueError("a problem with rows to predict has no likelihood")
        total, status = np.zeros(len(values)), np.zeros(len(values), np.int64)
        with np.errstate(all="ignore"):
            for index, dataset in enumerate(self.datasets.values()):
                dataset.add_score(values, readings, total, status, _SOLVER_CAUSES + 2 * index, details)
        return total, status

    def log_likelihood(self, values: np.ndarray, pool: Pool | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`score` of `solve`."""
        return self.score_solved(values, *self.solve(values, pool))

    def score_solved(
        self, values: np.ndarray, readings: np.ndarray, status: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        total, scored = self.score(values, readings)
        return np.where(status, -np.inf, total), np.where(status, status, scored)

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        """(n,) the density of the sampled parameters, in natural units."""
        return self.priors.log_density_of_values(values[:, self._sampled])

    def derived(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """(n,) quantities that the measurement models work out from their parameters, such as thresholds."""
        return {
            f"{name}_{key}": column
            for name, dataset in self.datasets.items()
            for key, column in dataset.measurement.derived(dataset.p(values)).items()
        }

    def grid(self, start: float = 0.0, fineness: int = 1) -> np.ndarray:
        """The even times on which features are found and bands are drawn."""
        simulation = self.scenario.simulation
        start = simulation.grid_from(start)
        duration = simulation.duration or self._last_time - start
        if duration <= 0:
            raise InputError(f"{self.sources.name}: say how long to simulate: give `duration` under [simulation].")
        return np.linspace(start, start + duration, (simulation.points - 1) * fineness + 1)

    def trajectories(
        self,
        observables: Sequence[Formula],
        setup: Setup,
        population: str | None = None,
        units: Sequence[Units] | None = None,
    ) -> Trajectories:
        """A solver for one setup: of one cell, or of each cell of a population."""
        if population is not None and population not in self.populations:
            raise InputError(
                f"{self.sources.name} has no population '{population}'. {suggest(population, self.populations)}"
            )
        cells = self.populations[population] if population else None
        units = units or [Units(setup.layers, {}, np.arange(cells.size if cells else 1))]
        return Trajectories(self.network, self.columns, setup.protocol, cells, units, observables, self._solver)

    @property
    def _solver(self) -> dict[str, Any]:
        simulation, (rtol, patience, _, _, check, _) = self.scenario.simulation, self.precision
        # An absolute tolerance that the scenario gives tightens along with the relative one.
        atol = simulation.atol and simulation.atol * rtol / (simulation.rtol or DEFAULT_RTOL)
        return {"rtol": rtol, "atol": atol, "max_steps": simulation.max_steps, "check": check, "patience": patience}

    def prepare(self) -> None:
        """Compile now whatever a run will need."""
        self.log_likelihood(self.values())

    def with_precision(self, precision: Precision | None = None, /, **changes: Any) -> Self:
        """The same problem with another precision, or with some parts of its own changed."""
        if (precision := (precision or self.precision)._replace(**changes)) == self.precision:
            return self
        if precision.nodes != self.precision.nodes:
            return type(self)(self.sources, self._rows, precision, self._last_time)
        other = copy(self)
        other.precision, other.experiments = precision, []
        for experiment in self.experiments:
            trajectories, reader = experiment.trajectories.with_solver(other._solver), experiment.reader
            if reader.uses_grid and (precision.fineness, precision.horizon) != (
                self.precision.fineness,
                self.precision.horizon,
            ):
                reader = reader.on_grid(self.grid(trajectories.start, precision.fineness), precision.horizon)
            other.experiments.append(Experiment(trajectories, reader))
        return other

    def for_prediction(self, tables: Mapping[str, Any] | None = None) -> Self:
        """The same parameters, over all rows: also those missing or held out.

        `tables` replaces some data sets' tables; keep the fitted rows in them, and add rows without values.
        """
        replaced = {
            f"data.{name}": table if isinstance(table, Table) else read_table(table)
            for name, table in (tables or {}).items()
        }
        sources = replace(self.sources, tables={**self.sources.tables, **replaced})
        if (whole := type(self)(sources, ALL, self.precision, self._last_time)).names != self.names:
            raise InputError(
                f"{sources.name}: these tables need other parameters than were fitted, as a new gel or day does. "
                "Keep the fitted rows first, and give new rows the gels and days of those."
            )
        return whole

    def __reduce__(self) -> tuple:
        return type(self), (self.sources, self._rows, self.precision, self._last_time)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def _find_last_time(self) -> float:
        at = [f.at for spec in self.scenario.data.values() for f in spec.all_features if isinstance(f.at, float)]
        times = np.concatenate([at, *(dataset.plan.times for dataset in self.datasets.values())])
        return times[np.isfinite(times)].max(initial=-np.inf)

    def _experiments(self, planner: Planner) -> list[Experiment]:
        experiments: list[Experiment] = []
        columns: dict[ExperimentKey | None, np.ndarray] = {}
        interpolate = self.scenario.simulation.interpolate
        for key, requests in planner.requests.items():
            units, rows = requests.finish()
            on_grid = interpolate or any(feature.needs_grid for feature in requests.features)
            grid = self.grid(key.protocol.start, self.precision.fineness) if on_grid else np.empty(0)
            count = sum(len(some.cells) for some in units)
            reader = Reader(list(requests.features), rows, count, grid, interpolate, self.precision.horizon)
            columns[key] = reader.columns + sum(experiment.width for experiment in experiments)
            trajectories = self.trajectories(reader.observables, Setup((), key.protocol), key.population, units)
            experiments.append(Experiment(trajectories, reader))
        columns[None] = planner.scaled.locate(columns, sum(experiment.width for experiment in experiments))
        for dataset in self.datasets.values():
            dataset.locate(columns)
        return experiments

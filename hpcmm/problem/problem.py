"""A calibration problem: named parameters, their priors, and one likelihood over all data sets."""

import json
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError, suggest
from hpcmm.measurement.features import Reader
from hpcmm.ode import DEFAULT_RTOL, Status
from hpcmm.pool import LocalPool, Pool
from hpcmm.problem.conditions import Conditions, Setup
from hpcmm.problem.dataset import ALL, DESIGN, FITTED, Dataset, require_one_clock
from hpcmm.problem.experiment import Experiment, Trajectories, Units
from hpcmm.problem.parameters import Parameters
from hpcmm.problem.populations import Population
from hpcmm.problem.precision import Precision
from hpcmm.problem.priors import Priors
from hpcmm.problem.rows import ExperimentKey, Planner
from hpcmm.problem.solving import side_by_side, solve_all
from hpcmm.problem.sources import Sources, differences, stored_counts
from hpcmm.problem.tables import Table, read_table
from hpcmm.problem.target import PosteriorTarget
from hpcmm.problem.toml import read_toml
from hpcmm.problem.trimming import trimmed

_SOLVER_CAUSES = len(Status)


class Problem:
    """Make one with `load` or `build`.

    Values are matrices in natural units, with a row for each parameter set and a column for each name in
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
        planner = Planner(self.network, parameters, self.conditions, self.populations, scenario.simulation)
        self.datasets = {
            name: Dataset(
                name, spec, sources.kind(name), sources.tables[f"data.{name}"], planner, rows, f"{place}, data.{name}"
            )
            for name, spec in scenario.data.items()
        }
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
        self.experiments = self._experiments(planner)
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
        readings, status = solve_all(self.experiments, values, pool)
        return side_by_side(readings, len(values)), status

    def score(self, values: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods (n,), and status (n,). Where the status is not 0 the log-likelihood is -inf."""
        if self._rows != FITTED:
            raise ValueError("a problem with rows to predict has no likelihood")
        total, status = np.zeros(len(values)), np.zeros(len(values), np.int64)
        with np.errstate(all="ignore"):
            for index, dataset in enumerate(self.datasets.values()):
                dataset.add_score(values, readings, total, status, _SOLVER_CAUSES + 2 * index)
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

    def target(self, pool: Pool | None = None) -> PosteriorTarget:
        if not self.datasets:
            raise InputError(f"{self.sources.name} has no data to fit. Add a [data.NAME] table.")
        return PosteriorTarget(self, pool or LocalPool())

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
        observables: Sequence[str],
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
        simulation, (rtol, patience, _, _, check) = self.scenario.simulation, self.precision
        # An absolute tolerance that the scenario gives tightens along with the relative one.
        atol = simulation.atol and simulation.atol * rtol / (simulation.rtol or DEFAULT_RTOL)
        return {"rtol": rtol, "atol": atol, "max_steps": simulation.max_steps, "check": check, "patience": patience}

    def prepare(self) -> None:
        """Compile now whatever a run will need."""
        self.log_likelihood(self.values())

    def with_precision(self, precision: Precision | None = None, /, **changes: Any) -> "Problem":
        """The same problem with another precision, or with some parts of its own changed."""
        if (precision := (precision or self.precision)._replace(**changes)) == self.precision:
            return self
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

    def for_prediction(self, tables: Mapping[str, Any] | None = None) -> "Problem":
        """The same parameters, over all rows: also those missing or held out.

        `tables` replaces some data sets' tables; keep the fitted rows in them, and add rows without values.
        """
        replaced = {
            f"data.{name}": table if isinstance(table, Table) else read_table(table)
            for name, table in (tables or {}).items()
        }
        return Problem(
            replace(self.sources, tables={**self.sources.tables, **replaced}), ALL, self.precision, self._last_time
        )

    def bundle(self, trim: bool = True) -> dict[str, bytes]:
        """What is needed to make this problem again without its files. `priors.json` can be read alone."""
        return (trimmed(self) if trim else self.sources).bundle() | {"priors.json": self.priors.to_json().encode()}

    @classmethod
    def from_bundle(cls, files: Mapping[str, bytes], trust_code: bool = False) -> "Problem":
        """A store may come from anyone, so code in it runs only with `trust_code`."""
        if (code := json.loads(files["index.json"])["code"]) and not trust_code:
            raise InputError(
                f"This run holds Python code of its own, for {', '.join(code)}. If you trust where it came from, "
                "pass --trust-code (in Python, trust_code=True)."
            )
        return cls(Sources.from_bundle(files))

    def differences(self, files: Mapping[str, bytes]) -> list[str]:
        """How this problem's model, data or priors differ from a bundle's."""
        return differences(files, self.bundle(trim=stored_counts(files) is not None))

    def __reduce__(self) -> tuple:
        return Problem, (self.sources, self._rows, self.precision, self._last_time)

    def __copy__(self) -> "Problem":
        other = object.__new__(Problem)
        vars(other).update(vars(self))
        return other

    def _find_last_time(self) -> float:
        at = [f.at for spec in self.scenario.data.values() for f in spec.features if isinstance(f.at, float)]
        times = np.concatenate([at, *(dataset.plan.times for dataset in self.datasets.values())])
        return times[np.isfinite(times)].max(initial=-np.inf)

    def _experiments(self, planner: Planner) -> list[Experiment]:
        experiments: list[Experiment] = []
        columns: dict[ExperimentKey, np.ndarray] = {}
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
        for dataset in self.datasets.values():
            dataset.locate(columns)
        return experiments


def gather(scenario: "str | Path | Mapping[str, Any] | Problem", data_dir: str | Path | None = None) -> Sources:
    """The sources of a scenario file, a PEtab file, a scenario as a dictionary, or a problem."""
    folder = None if data_dir is None else Path(data_dir)
    if isinstance(scenario, Problem):
        return scenario.sources
    if isinstance(scenario, Mapping):
        return Sources.gather(dict(scenario), "the scenario", Path(), folder)
    path = Path(scenario)
    if path.suffix.lower() in (".yaml", ".yml"):
        from hpcmm.problem.petab import to_scenario

        return Sources.gather(to_scenario(path), str(path), path.parent, folder)
    return Sources.gather(read_toml(path), str(path), path.parent, folder)


def load(scenario: Any, data_dir: str | Path | None = None, rtol: float | None = None) -> Problem:
    """The problem in a scenario file or a PEtab YAML file. A problem is passed through.

    Args:
        data_dir: a folder that is searched first for each data file.
        rtol: a solver tolerance in place of the scenario's.
    """
    if not isinstance(problem := scenario, Problem):
        _require_matched_cells(problem := Problem(gather(scenario, data_dir)))
    return _with_rtol(problem, rtol)


def _with_rtol(problem: Problem, rtol: float | None) -> Problem:
    if rtol is not None and not rtol > 0:
        raise InputError(f"rtol is {rtol}. Give a tolerance above zero, such as 1e-6.")
    return problem.with_precision(rtol=rtol or problem.rtol)


def _require_matched_cells(problem: Problem) -> None:
    """A drawn cell is no observed cell, whatever its number."""
    for name, dataset in problem.datasets.items():
        if (cells := dataset.spec.population) and not (dataset.spec.average or dataset.measurement.population):
            read = {
                target for e in problem.experiments if e.trajectories.population for target in e.trajectories.varied
            }
            if drawn := [target for target in problem.populations[cells].drawn if target in read]:
                raise InputError(
                    f"{problem.sources.name}, data.{name}: each row is of one cell, but the population '{cells}' draws "
                    f"{', '.join(drawn)} at random, so its cells are not the ones that were observed. Give each cell's "
                    "own values in the population's `file`, or set `average = true` for the population's mean. If "
                    "`synthesize` made the data from these very cells, give the population `synthetic = true`."
                )


def build(scenario: Mapping[str, Any] | None = None, /, **tables: Any) -> Problem:
    """A problem from a scenario's keys in Python, where `model` may be an object and `file` a DataFrame."""
    return load({**(scenario or {}), **tables})


def design(scenario: Any, data_dir: str | Path | None = None, rtol: float | None = None) -> Problem:
    """The problem with every row's observation taken as unknown, so that its tables may have none."""
    precision = scenario.precision if isinstance(scenario, Problem) else None
    problem = Problem(gather(scenario, data_dir).with_outcome_columns(), DESIGN, precision)
    return _with_rtol(problem, rtol).with_precision(check="all")

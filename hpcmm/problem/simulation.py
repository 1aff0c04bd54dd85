"""Time courses and made-up data at given parameter values."""

from collections.abc import Sequence
from io import BytesIO, StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError
from hpcmm.ode.simulator import check_size, checked_times
from hpcmm.outputs import check_file, check_folder, check_place, replacing
from hpcmm.posterior.loading import design
from hpcmm.posterior.problem import Problem
from hpcmm.problem.evaluation import count_unsolved, defined_readings, one_set, read_values
from hpcmm.tables import write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

_SYNTHESIS_RTOL = 1e-8


def simulate(
    scenario: Any,
    parameters: Any = None,
    *,
    observables: Sequence[str] | None = None,
    times: ArrayLike | None = None,
    conditions: Sequence[str] | None = None,
    population: str | None = None,
    rtol: float | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
) -> "DataFrame":
    """A table with a row for each condition, parameter set, cell and time, and a column for each observable.

    A course that cannot be solved is NaN, with the cause in `status`. `attrs` counts those as `unsolved`.

    Args:
        scenario: a scenario's path, a problem, or the path of a model file.
        parameters: a table of parameter sets; by default the nominal one.
        times: by default the scenario's grid.
        conditions: by default all of the scenario's, or else the plain model.
        population: solve each of its cells, and not one mean cell.
        out: a CSV file to write the table to as well.
    """
    from pandas import DataFrame, concat

    is_model = isinstance(scenario, str | Path) and Path(scenario).suffix.lower() not in (".toml", ".yaml", ".yml")
    if is_model:
        if times is None:
            raise InputError(f"{scenario} is a model, with no times of its own. Give `--until` (in Python, `times`).")
        scenario = {"model": scenario}
    problem = design(scenario, data_dir, rtol)
    if out is not None:
        check_file(out, "simulation", inputs=_tables(problem, parameters))
    values, frames, statuses = read_values(problem, parameters), [], []
    for name in conditions or problem.conditions.names or [""]:
        setup = problem.conditions.named(name or None, problem.sources.name)
        start = setup.protocol.start
        at, _ = checked_times(
            problem.grid(start) if times is None else times, None if is_model and start > 0 else start
        )
        at = at[at >= start] if at[-1] >= start else checked_times(at, start)[0]  # a file's protocol may start late
        trajectories = problem.trajectories(observables or (), setup, population)
        pairs = np.arange(len(values) * trajectories.units)
        check_size(len(pairs), len(trajectories.simulator.observables), len(at))
        result = trajectories.solve(values, at, 0, len(pairs))
        row, cell = np.divmod(pairs.repeat(len(at)), trajectories.units)
        labels = {"condition": name, "parameter_set": row, "cell": cell}
        shown = {"condition": bool(name), "parameter_set": len(values) > 1, "cell": population is not None}
        frame = DataFrame({**{k: v for k, v in labels.items() if shown[k]}, "time": np.tile(at, len(pairs))})
        courses = DataFrame(result.values.swapaxes(1, 2).reshape(len(frame), -1), columns=list(result.observables))
        status = DataFrame({"status": np.array(problem.causes)[result.status.repeat(len(at))]})
        frames.append(concat([frame, courses, status], axis=1))
        statuses.append(result.status)
    table = concat(frames, ignore_index=True)
    table.attrs["unsolved"] = count_unsolved(problem, np.concatenate(statuses), "time courses")
    if out is not None:
        write_csv(table, out)
    return table


def synthesize(
    scenario: Any,
    out: str | Path | None = None,
    *,
    parameters: Any = None,
    seed: int = 0,
    data_dir: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, "DataFrame"]:
    """The scenario's tables, by file name, with each observation drawn anew from its measurement model.

    The tables give the design; their value columns may be empty or absent. With `out`, they are also written to
    that folder, which `data_dir` can then name. `overwrite` replaces tables there, but never the study's own.
    """
    problem = design(scenario, data_dir, _SYNTHESIS_RTOL)
    values, rng = one_set(problem, parameters), np.random.default_rng(seed)
    frames: dict[str, DataFrame] = {}
    origins: dict[str, str] = {}
    for name, x in defined_readings(problem, values).items():
        dataset, whole = problem.datasets[name], problem.sources.tables[f"data.{name}"]
        file = Path(whole.name).name if isinstance(dataset.spec.file, str | Path) else f"{name}.csv"
        if origins.setdefault(file, whole.name) != whole.name:
            raise InputError(f"{origins[file]} and {whole.name} would be written to one file. Rename one.")
        frame = frames.setdefault(file, whole.frame())
        with np.errstate(all="ignore"):
            simulated = dataset.measurement.simulate(x, dataset.p(values), rng)[0]
        if np.isnan(simulated).any():
            raise InputError(
                f"{problem.sources.name}, data.{name}: some rows cannot be simulated. Give each its noise."
            )
        for column, cells in dataset.measurement.write(simulated).items():
            heading = whole.columns[whole.index(column)]
            filled = np.array(frame.get(heading, [""] * len(frame)), dtype=object)
            filled[dataset.source_rows] = cells
            frame[heading] = filled
    if out is not None:
        _write(frames, check_folder(out), overwrite, problem, _tables(problem, parameters))
    return frames


def _tables(problem: Problem, parameters: Any) -> list[Any]:
    """The study's tables: those that were read, and those beside the scenario that `data_dir` stood in for."""
    scenario, folder = problem.scenario, Path(problem.sources.name).parent
    named = [spec.file for spec in (*scenario.data.values(), *scenario.populations.values())]
    beside = [folder / Path(file).expanduser() for file in named if isinstance(file, str | Path)]
    return [parameters, *beside, *(table.name for table in problem.sources.tables.values())]


def _write(frames: dict[str, "DataFrame"], folder: Path, overwrite: bool, problem: Problem, inputs: list[Any]) -> None:
    """Made-up tables look like real ones, so only the user can say that one may be replaced."""
    headers = {Path(table.name).name: table.has_header for table in problem.sources.tables.values()}
    contents = {}
    for file, frame in frames.items():
        if file.lower().endswith((".fcs", ".prop")) or not headers.get(file, True):
            raise InputError(f"{file} cannot be written in its own form. Give the design as a CSV file with a header.")
        path, content = folder / file, _workbook(frame) if file.lower().endswith(".xlsx") else _text(frame)
        if overwrite and path.is_file() and path.read_bytes() == content:
            continue
        contents[check_place(path, inputs)] = content
        if path.is_symlink() or path.is_dir():
            raise InputError(f"{path} is a link or a folder, so it is kept. Choose another folder.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another folder, or pass --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with replacing(path) as stream:
            stream.write(content)


def _text(frame: "DataFrame") -> bytes:
    write_csv(frame, text := StringIO())
    return text.getvalue().encode()


def _workbook(frame: "DataFrame") -> bytes:
    from openpyxl import Workbook

    book = Workbook()
    for row in [list(frame.columns), *frame.to_numpy().tolist()]:
        book.active.append(row)
    for cell in (cell for row in book.active.iter_rows() for cell in row if cell.data_type == "f"):
        cell.data_type = "s"  # text such as =1+1 stays text
    book.save(content := BytesIO())
    return content.getvalue()

"""`predict_data`: the data that the calibrated model and its measurement models expect."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcmm.analysis import censoring
from hpcmm.analysis.bands import BAND, band, describe, require_level
from hpcmm.analysis.blocks import FEWEST_DRAWS, affordable_draws, require_size, solved_blocks, values_a_draw
from hpcmm.analysis.courses import warn_if_left_out
from hpcmm.analysis.labels import is_per_cell, value_label
from hpcmm.analysis.layout import layout
from hpcmm.analysis.stored import RunLike, StoredRun, open_run
from hpcmm.errors import InputError, suggest
from hpcmm.pool import Pool
from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.problem import Problem

if TYPE_CHECKING:
    import xarray as xr

CENSORING = ("at_least", "at_most", "chance")


def predict_data(
    path: RunLike,
    *,
    tables: Mapping[str, Any] | None = None,
    prior: bool = False,
    draws: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> dict[str, "xr.Dataset"]:
    """Predictive data for every row of each data set, held-out and missing rows too.

    Each data set has `observed`, `fitted` and `simulated` (draw, row). Numbers also get `lower`, `median` and
    `upper`, with the noise included. Categories get `probability` (row, category), and are coded from 0.
    Censored rows get their bounds, `at_least` and `at_most`, and the predictive `chance` of reaching them.
    Comparisons get `holds`, the probability that each is true of the model.

    Args:
        tables: by data set, a table to use in its place: the fitted rows, and new ones without values.
        prior: draw the parameters from the prior.
        draws: by default 1,000, or fewer where a draw takes many cells.
    """
    run = open_run(path, trust_code)
    require_level(level)
    for name in tables or {}:
        find_dataset(run.problem, name)
    problem = run.problem.for_prediction(tables)
    count = affordable_draws(problem) if draws is None else draws
    points = run.sample_prior(count, seed) if prior else run.sample(count)
    results = data_at(problem, points, level, seed, pool)
    return {name: data.assign_attrs(describe(run, data.attrs["draws"], level)) for name, data in results.items()}


def data_at(
    problem: Problem, points: np.ndarray, level: float, seed: int, pool: Pool | None
) -> dict[str, "xr.Dataset"]:
    """What `predict_data` gives, for these (draw, parameter) values."""
    results = {}
    for name, found in replicate(problem, points, problem.datasets, seed, pool).items():
        kept = len(found["simulated"])
        results[name] = _labelled(problem, problem.datasets[name], found, level)
        results[name].attrs |= {"draws": kept, "level": level, "failed": len(points) - kept}
    return results


def fits_poorly(data: "xr.Dataset") -> bool:
    """Whether the fitted rows are stranger than each simulated data set, and by over 3 SD of their spread.

    Strangeness is minus the log probability of the categories, or the count outside the predictive intervals.
    """
    fitted = data["fitted"].values
    sets = np.concatenate([data["observed"].values[None], data["simulated"].values])[:, fitted]
    if "category" in data.dims:
        chances = data["probability"].values[fitted][np.arange(fitted.sum()), np.nan_to_num(sets).astype(int)]
        strangeness = -np.log(chances.clip(1e-300))
    else:
        lower, _, upper = band(sets)  # Of the data too, or few draws would favour the simulated ones.
        strangeness = (sets < lower) | (sets > upper)
        strangeness[0] = misses(data.isel(row=fitted), lower, upper)
    observed, *simulated = strangeness.reshape(len(sets), -1).sum(axis=1)
    if len(simulated) < FEWEST_DRAWS:
        return False
    return bool(observed > max(max(simulated), np.mean(simulated) + 3 * np.std(simulated)))


def misses(data: "xr.Dataset", lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Which rows lie outside their 95% predictive intervals. A censored row counts by its bounds alone."""
    outside = (data["observed"].values < lower) | (data["observed"].values > upper)
    if "chance" not in data:
        return outside
    return np.where(data["at_least"].notnull(), censoring.is_missed(data["chance"].values), outside)


def judge_censored(run: StoredRun) -> tuple[dict[str, int], list[str]]:
    """How many fitted rows are censored, by data set, and a sentence for each data set whose fit violates them.

    Nothing is solved for a run without such rows.
    """
    problem = run.problem
    counts = {name: int(censoring.is_censored(one.measurement).sum()) for name, one in problem.datasets.items()}
    if not (counts := {name: count for name, count in counts.items() if count}):
        return {}, []
    try:
        found = replicate(problem, run.sample(affordable_draws(problem)), counts, 0, None)
    except InputError as error:
        return counts, [f"The censored rows cannot be judged. {error}"]
    chances = {name: censoring.chances(problem.datasets[name].measurement, found[name]["tails"]) for name in counts}
    return counts, [line for name in counts if (line := censoring.misfit(name, chances[name]))]


def find_dataset(problem: Problem, name: str) -> Dataset:
    if name not in problem.datasets:
        raise InputError(f"{problem.sources.name} has no data set '{name}'. {suggest(name, problem.datasets)}")
    return problem.datasets[name]


def replicate(
    problem: Problem, points: np.ndarray, names: Collection[str], seed: int, pool: Pool | None
) -> dict[str, dict[str, np.ndarray]]:
    """For each data set, (draw, row, ...) `simulated`, `expected`, `features` and `tails`, without failed draws."""
    require_size(len(points) * values_a_draw(problem))
    rng = np.random.default_rng(seed)
    pieces: dict[str, list[dict[str, np.ndarray]]] = {name: [] for name in names}
    for values, readings, status in solved_blocks(problem, points, pool):
        for name in names:
            dataset, measurement = problem.datasets[name], problem.datasets[name].measurement
            x = dataset.x(readings)
            if not (good := (status == 0) & ~dataset.undefined(x)).any():
                continue
            x, p = x[good], dataset.p(values[good])
            with np.errstate(all="ignore"):
                x = dataset.seen(x, p, rng)
                try:
                    piece = {"simulated": measurement.simulate(x, p, rng)}
                except NotImplementedError:
                    raise InputError(f"data.{name} cannot predict: give its class a `simulate`.") from None
                expected = measurement.noise_free(x, p, rng)
                piece["expected"] = piece["simulated"] if expected is None else expected
                if (holds := measurement.holds(x, p)) is not None:
                    piece["holds"] = holds
                if censoring.is_censored(measurement).any():
                    piece["tails"] = measurement.censoring_tails(x, p)
            pieces[name].append(piece if measurement.population else piece | {"features": x})
    found = {}
    for name, some in pieces.items():
        if not some:
            raise InputError(
                f"data.{name}: each of {len(points):,} draws fails for some row. Check the rows that are not "
                "fitted, or give a feature an `otherwise`."
            )
        found[name] = {key: np.concatenate([piece[key] for piece in some]) for key in some[0]}
        warn_if_left_out(len(points) - len(found[name]["simulated"]), len(points), f"data.{name}")
    return found


def _labelled(problem: Problem, dataset: Dataset, found: dict[str, np.ndarray], level: float) -> "xr.Dataset":
    import xarray as xr

    measurement, laid = dataset.measurement, layout(problem, dataset)
    rows = ("row", "column")[: measurement.observed.ndim]
    variables = {
        "observed": (rows, measurement.observed),
        "fitted": (("row",), measurement.data.fitted),
        "simulated": (("draw", *rows), found["simulated"]),
    }
    axes: dict[str, Any] = {"row": dataset.source_rows + 1} | {key: ("row", own) for key, own in laid._asdict().items()}
    if "column" in rows:
        axes["column"] = measurement.options.outcomes()
    if measurement.category_names:
        axes["category"] = list(measurement.category_names)
        variables["probability"] = (("row", "category"), found["expected"].mean(axis=0))
    else:
        variables |= {name: (rows, v) for name, v in zip(BAND, band(found["simulated"], level), strict=True)}
    if "holds" in found:
        variables["holds"] = (("row",), found["holds"].mean(axis=0))
    if "tails" in found:
        columns = (*measurement.censoring_bounds, censoring.chances(measurement, found["tails"]))
        variables |= {name: (rows, values) for name, values in zip(CENSORING, columns, strict=True)}
    if "features" in found:
        axes["feature"] = list(measurement.data.features)
        variables["features"] = (("draw", "row", "feature"), found["features"])
    attributes = {"x_label": str(laid.x_label[0]), "along": str(laid.along[0]), "per_cell": is_per_cell(dataset)}
    return xr.Dataset(variables, axes, attributes | {"value": value_label(dataset)})

"""What the report on a calibration holds."""

from collections.abc import Iterator

import numpy as np
from xarray import Dataset

from hpcmm.analysis import censoring, courses
from hpcmm.analysis.bands import predict
from hpcmm.analysis.diagnosis import Summary, summary, table
from hpcmm.analysis.doses import predict_doses, with_doses
from hpcmm.analysis.figures import draws as draw_figures
from hpcmm.analysis.figures import fits, measurement, predictions
from hpcmm.analysis.figures.style import MOST_PANELS
from hpcmm.analysis.layout import is_sample_of_cells, series_names
from hpcmm.analysis.predictive import fits_poorly, misses, predict_data
from hpcmm.analysis.saving import count_failed
from hpcmm.analysis.stored import StoredRun
from hpcmm.diagnostics.verdict import judge
from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.posterior.dataset import Dataset as Rows
from hpcmm.reports.page import Block, Page

_TRACES, _OBSERVABLES, _CURVE_DRAWS, _MOST_HELD_OUT = 9, 6, 200, 50


def calibration_page(run: StoredRun, draws: int | None, pool: Pool | None) -> Page:
    found = summary(run)
    page = Page(run.name, judge(found, in_report=True), found.converged and not found.discrepancy, found.facts())
    if not found.draws:
        return page
    run.thinned(1000 if draws is None else draws)  # A bad count is an error, and no note on the page.
    if found.untrusted_code:
        page.sections["Data against fit"] = [Block("Fits and predictions need --trust-code.")]
    elif not run.function:
        page.title = run.problem.scenario.title or run.name
        _add_model_sections(page, run, draws, pool)
    if page.failed:
        _flag(page, f"{page.failed:,} solves of posterior draws failed, and are left out of the figures.")
    page.sections["What the data taught"] = list(_learned(run, found))
    worst = sorted(run.names, key=lambda name: -np.nan_to_num(found.parameters[name].rhat, nan=np.inf))
    caption = (
        "Traces after warm-up, and the ranks of each chain's judged draws, for the log density and the "
        "parameters with the highest R-hat. Chains that agree have flat ranks, level with the dashed lines."
    )
    page.sections["Convergence"] = [Block(caption, "traces", draw_figures.plot_traces(run, worst[:_TRACES]))]
    return page


def _add_model_sections(page: Page, run: StoredRun, draws: int | None, pool: Pool | None) -> None:
    fitted = page.sections["Data against fit"] = []
    page.sections["Time courses"] = _or_reason(_bands(page, run, draws, pool))
    learned = page.sections["Measurement models"] = []
    responses = page.sections["Dose-response"] = []
    try:
        data, problem = predict_data(run, draws=draws, pool=pool), run.problem.for_prediction()
    except InputError as error:
        fitted.append(Block(f"Not shown. {error}"))
        return
    page.failed += count_failed(data)
    values = problem.values(run.sample(_CURVE_DRAWS))
    for name, dataset in problem.datasets.items():
        fitted += _fit(dataset, data[name], problem.scenario.simulation.time_unit)
        learned += _measurement(dataset, data[name], values)
        if fits_poorly(data[name]):
            _flag(page, f"The fit to {name} is poorer than its noise explains.")
        if "chance" in data[name]:
            _flag(page, censoring.misfit(name, data[name]["chance"].values[data[name]["fitted"].values]))
    for name in with_doses(problem):
        responses += _or_reason(_doses(run, name, draws, pool))


def _flag(page: Page, finding: str | None) -> None:
    if finding:
        page.good = False
        page.verdict.findings.insert(0, finding)


def _or_reason(blocks: Iterator[Block]) -> list[Block]:
    """A prediction that this scenario cannot give must not cost the rest of the page."""
    try:
        return list(blocks)
    except InputError as error:
        return [Block(f"Not shown. {error}")]


def _fit(dataset: Rows, data: Dataset, time_unit: str | None) -> Iterator[Block]:
    name, observed = dataset.name, data["observed"].values
    basis = _basis(data)
    seen, fitted = ~np.isnan(observed), data["fitted"].values
    if "chance" in data:
        censored, missed = data["at_least"].notnull().values, censoring.is_missed(data["chance"].values)
        seen |= censored
        if count := (censored & fitted).sum():
            basis = f" Censored: {count:,} of the fitted rows, with {(missed & fitted).sum():,} out of reach.{basis}"
    if is_sample_of_cells(dataset):
        groups = series_names(dataset, time_unit=time_unit)
        caption = f"{name}: observed against predicted distributions.{basis}"
        yield Block(
            caption + _cut(len(set(groups)) * observed[0].size), f"fit-{name}", fits.plot_distributions(data, groups)
        )
        return
    if "column" in data.dims:
        for column in data["column"].values:
            one = data.sel(column=column).assign_attrs(value=column)
            yield Block(f"{name}, {column}.{basis}", f"fit-{name}-{column}", fits.plot_fit(one))
        return
    if "category" in data.dims:
        hits, claim = data["probability"].values.argmax(axis=1) == observed, "have the likeliest category"
    else:
        hits = seen & ~misses(data, data["lower"].values, data["upper"].values)
        claim = "lie in their 95% predictive intervals"
    caption = f"{name}: {(hits & fitted).sum():,} of {(seen & fitted).sum():,} fitted rows {claim}"
    held = np.flatnonzero(seen & ~fitted)
    caption += f", and {hits[held].sum():,} of {len(held):,} held-out rows." if len(held) else "."
    yield Block(caption + basis + _cut(len(set(data["series"].values))), f"fit-{name}", fits.plot_fit(data))
    if len(held):
        yield Block(f"{name}: held-out rows.", table=held_out_table(data, held[:_MOST_HELD_OUT]))


def held_out_table(data: Dataset, rows: np.ndarray) -> list[list[str]]:
    categorical = "category" in data.dims
    cells = [["series", data.attrs["x_label"], "observed"]]
    cells[0] += ["its probability"] if categorical else ["median", "2.5%", "97.5%"]
    for one in (data.isel(row=row) for row in rows):
        line = [one["series"].item() or "-", f"{one['x'].item():g}"]
        if categorical:
            code = int(one["observed"])
            line += [str(one["category"].values[code]), f"{one['probability'].values[code]:.3f}"]
        else:
            line += [_observation(one), *(f"{one[key].item():.4g}" for key in ("median", "lower", "upper"))]
        cells.append(line)
    return cells


def _observation(row: Dataset) -> str:
    bounds = {key.replace("_", " "): row[key].item() for key in ("at_least", "at_most") if key in row}
    known = [f"{side} {bound:.4g}" for side, bound in bounds.items() if np.isfinite(bound)]
    return ", ".join(known) or f"{row['observed'].item():.4g}"


def _bands(page: Page, run: StoredRun, draws: int | None, pool: Pool | None) -> Iterator[Block]:
    problem, seen = run.problem, courses.measured(run.problem)
    names = courses.as_names([*seen, *problem.network.observables])[: max(len(seen), _OBSERVABLES)]
    names = names[:MOST_PANELS]
    conditions = problem.conditions.names[: MOST_PANELS // len(names)]
    found = predict(run, names, conditions=conditions, draws=draws or 1000, pool=pool)
    page.failed += count_failed(found)
    caption = f"Medians and 95% bands for one cell, from {found.attrs['draws']:,} draws. "
    caption += "The area is that of the posterior band of courses scaled from 0 to 1, out of 100."
    if any(dataset.spec.set for dataset in problem.datasets.values()):
        caption += " Doses are the model's own, not those in the tables."
    for source, count in found["failed"].sum("condition").to_series().items():
        caption += f" {count:,} {source} solves failed and are left out." if count else ""
    if len(conditions) < len(problem.conditions.names) or len(names) < len(seen):
        caption += " `hpcmm predict` gives the other conditions and observables."
    yield Block(caption, "bands", predictions.plot_bands(found))
    specs: list = [spec for dataset in problem.datasets.values() for spec in (dataset.spec, *dataset.spec.features)]
    if any(spec.normalize for spec in specs):
        options: dict = {"conditions": conditions, "draws": draws or 1000, "normalize": True, "pool": pool}
        figure = predictions.plot_bands(predict(run, seen[:MOST_PANELS], **options))
        yield Block("What was measured, with each course scaled from 0 to 1.", "bands-normalized", figure)


def _measurement(dataset: Rows, data: Dataset, values: np.ndarray) -> Iterator[Block]:
    name, kind, p = dataset.name, dataset.measurement, dataset.p(values)
    if "categories" in kind.report_panels:
        caption = f"{name}: the probability of recording each category, as medians and 95% bands."
        yield Block(caption, f"categories-{name}", measurement.plot_category_curves(dataset, data, p))
    if "weights" in kind.report_panels:
        figure = measurement.plot_weights(*feature_weights(dataset, values))
        yield Block(f"{name}: the weight of each feature.", f"weights-{name}", figure)
    if "boundary" in kind.report_panels and data.sizes["feature"] > 1:
        caption = (
            f"{name}: the boundary where {kind.category_names[0]} has a probability of 50%, with other features at "
            "their means. Each marker is one row's features under one posterior draw."
        )
        yield Block(caption, f"boundary-{name}", measurement.plot_boundary(dataset, data, p, series_names(dataset)))


def feature_weights(dataset: Rows, values: np.ndarray) -> tuple[dict[str, np.ndarray], str]:
    """(draw,) each feature's weight, and what a weight is."""
    kind, unit = dataset.measurement, "SD" if "standardize" in dataset.steps else "unit"
    return kind.feature_weights(dataset.p(values)), kind.weight_meaning.format(unit=unit)


def _doses(run: StoredRun, name: str, draws: int | None, pool: Pool | None) -> Iterator[Block]:
    found = predict_doses(run, name, draws=draws, pool=pool)
    caption = f"{name}: medians and 95% bands without measurement noise.{_basis(found)}"
    yield Block(caption + _cut(found.sizes["series"]), f"doses-{name}", predictions.plot_doses(found))


def _learned(run: StoredRun, found: Summary) -> Iterator[Block]:
    most = draw_figures.MOST_MARGINALS
    narrowed = set(sorted(run.names, key=lambda name: -found.parameters[name].contraction)[:most])
    caption = "Prior against posterior" + (f", for the {most} most narrowed." if len(run.names) > most else ".")
    names = [name for name in run.names if name in narrowed]
    yield Block(caption, "marginals", draw_figures.plot_marginals({run.name: run}, names))
    if len(run.names) > 1:
        caption = "The strongest correlations. The data fix a combination of such a pair better than either."
        yield Block(caption, "correlations", draw_figures.plot_correlations(run))
    caption = "Estimates in natural units. Contraction is the share of the prior's variance that is gone."
    yield Block(caption, table=table(found.parameters, "parameter"))
    if found.derived:
        yield Block("Derived quantities.", table=[row[:-1] for row in table(found.derived, "quantity")])


def _basis(found: Dataset) -> str:
    failed = f"; {found.attrs['failed']:,} more failed" if found.attrs["failed"] else ""
    return f" From {found.attrs['draws']:,} draws{failed}."


def _cut(panels: int) -> str:
    return f" The first {MOST_PANELS} of {panels:,} panels are shown." if panels > MOST_PANELS else ""

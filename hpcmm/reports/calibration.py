"""What the report on a calibration holds."""

from collections.abc import Iterator

import numpy as np
from xarray import Dataset

from hpcmm.analysis import courses
from hpcmm.analysis.bands import predict
from hpcmm.analysis.diagnosis import Summary, summary, table
from hpcmm.analysis.doses import predict_doses, with_doses
from hpcmm.analysis.figures import draws as draw_figures
from hpcmm.analysis.figures import measurement, predictions
from hpcmm.analysis.figures.style import MOST_PANELS
from hpcmm.analysis.labels import dose_column, series_names
from hpcmm.analysis.missed_moments import DRAWS, missed_moments
from hpcmm.analysis.predictive import predict_data
from hpcmm.analysis.saving import count_failed
from hpcmm.analysis.stored import StoredRun
from hpcmm.diagnostics.verdict import judge
from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.posterior.dataset import Dataset as Rows
from hpcmm.reports.fits import add_fits, basis_of, cut_note, flag
from hpcmm.reports.methods import methods
from hpcmm.reports.page import Block, Page

_TRACES, _OBSERVABLES, _CURVE_DRAWS = 9, 6, 200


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
        flag(page, f"{page.failed:,} solves of posterior draws failed, and are left out of the figures.")
    page.sections["What the data taught"] = list(_learned(run, found))
    worst = sorted(run.names, key=lambda name: -np.nan_to_num(found.parameters[name].rhat, nan=np.inf))
    caption = (
        "Traces after warm-up, and the ranks of each chain's judged draws, for the log density and the "
        "parameters with the highest R-hat. Chains that agree have flat ranks, level with the dashed lines."
    )
    page.sections["Convergence"] = [Block(caption, "traces", draw_figures.plot_traces(run, worst[:_TRACES]))]
    if not found.untrusted_code:
        page.sections["Methods"] = [
            Block("For a paper. Check it, and add your reasons for the priors.", text=methods(run, found))
        ]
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
    add_fits(page, problem, data)
    for finding in missed_moments(problem, run.sample(DRAWS)):
        flag(page, finding)
    values = problem.values(run.sample(_CURVE_DRAWS))
    for name, dataset in problem.datasets.items():
        learned += _measurement(dataset, data[name], values)
    for name in with_doses(problem):
        responses += _or_reason(_doses(run, problem.datasets[name], data[name], draws, pool))


def _or_reason(blocks: Iterator[Block]) -> list[Block]:
    """A prediction that this scenario cannot give must not cost the rest of the page."""
    try:
        return list(blocks)
    except InputError as error:
        return [Block(f"Not shown. {error}")]


def _bands(page: Page, run: StoredRun, draws: int | None, pool: Pool | None) -> Iterator[Block]:
    problem, seen = run.problem, courses.measured(run.problem)
    names = courses.as_names([*seen, *problem.network.observables])[: max(len(seen), _OBSERVABLES)]
    names = names[:MOST_PANELS]
    conditions = problem.conditions.names[: MOST_PANELS // len(names)]
    found = predict(run, names, conditions=conditions, draws=draws or 1000, pool=pool)
    page.failed += count_failed(found)
    caption = f"Medians and 95% bands for one cell, from {found.attrs['draws']:,} draws."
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
    if "readout" in kind.report_panels:
        caption = f"{name}: the readout as a function of the model's reading."
        yield Block(caption, f"readout-{name}", measurement.plot_readout(dataset, data, p))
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


def _doses(run: StoredRun, dataset: Rows, data: Dataset, draws: int | None, pool: Pool | None) -> Iterator[Block]:
    found, column = predict_doses(run, name := dataset.name, draws=draws, pool=pool), str(dose_column(dataset))
    series = series_names(dataset, [column], run.problem.scenario.simulation.time_unit)
    data = data.assign_coords(dose=("row", dataset.plan.settings[column]), series=("row", series))
    data["observed"] = data["observed"].copy(data=dataset.measurement.in_noise_free_unit(data["observed"].values))
    caption = f"{name}: the data, with medians and 95% bands without measurement noise.{basis_of(found)}"
    yield Block(caption + cut_note(found.sizes["series"]), f"doses-{name}", predictions.plot_doses(found, data))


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

"""The section that sets the data against their fit."""

from collections.abc import Iterator

import numpy as np
from xarray import Dataset

from hpcmm.analysis import censoring
from hpcmm.analysis.figures import fits
from hpcmm.analysis.figures.style import MOST_PANELS
from hpcmm.analysis.labels import is_sample_of_cells, series_names
from hpcmm.analysis.predictive import fits_poorly, misses
from hpcmm.analysis.saving import count_failed
from hpcmm.posterior.dataset import Dataset as Rows
from hpcmm.posterior.problem import Problem
from hpcmm.reports.page import Block, Page

_MOST_HELD_OUT, _MOST_BARS = 50, 30


def add_fits(page: Page, problem: Problem, data: dict[str, Dataset]) -> None:
    """`data` is as from `predict_data`. A poor fit also enters the verdict."""
    blocks = page.sections["Data against fit"] = []
    page.failed += count_failed(data)
    for name, dataset in problem.datasets.items():
        blocks += _fit(dataset, data[name], problem.scenario.simulation.time_unit)
        if fits_poorly(data[name]):
            flag(page, f"The fit to {name} is poorer than its noise explains.")
        if "chance" in data[name]:
            flag(page, censoring.misfit(name, data[name]["chance"].values[data[name]["fitted"].values]))


def flag(page: Page, finding: str | None) -> None:
    if finding:
        page.good = False
        page.verdict.findings.insert(0, finding)


def _fit(dataset: Rows, data: Dataset, time_unit: str | None) -> Iterator[Block]:
    name, observed = dataset.name, data["observed"].values
    basis = basis_of(data)
    seen, fitted = ~np.isnan(observed), data["fitted"].values
    if "chance" in data:
        censored, missed = data["at_least"].notnull().values, censoring.is_missed(data["chance"].values)
        seen |= censored
        if count := (censored & fitted).sum():
            basis = f" Censored: {count:,} of the fitted rows, with {(missed & fitted).sum():,} out of reach.{basis}"
    if "holds" in data:
        yield from _comparisons(name, data)
        return
    if is_sample_of_cells(dataset):
        groups = series_names(dataset, time_unit=time_unit)
        caption = f"{name}: observed against predicted distributions.{basis}"
        yield Block(
            caption + cut_note(len(set(groups)) * observed[0].size),
            f"fit-{name}",
            fits.plot_distributions(data, groups),
        )
        return
    if "column" in data.dims:
        for column in data["column"].values:
            one = (
                data.sel(column=column)
                .assign_attrs(value=column)
                .assign_coords(y_label=("row", [column] * len(fitted)))
            )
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
    yield Block(caption + basis + cut_note(len(fits.panels_of(data))), f"fit-{name}", fits.plot_fit(data))
    if dataset.is_integrated and "median" in data and (count := len(fits.panels_of(data))) > MOST_PANELS:
        caption = (
            f"{name}: the median fit of {min(count, fits.MOST_TILES):,} of {count:,} traces, on one scale, worst first."
        )
        yield Block(caption, f"traces-{name}", fits.plot_traces(data))
    if len(held):
        yield Block(f"{name}: held-out rows.", table=held_out_table(data, held[:_MOST_HELD_OUT]))


def _comparisons(name: str, data: Dataset) -> Iterator[Block]:
    order = np.argsort(data["holds"].values, kind="stable")
    statements, chances = data["series"].values[order], data["holds"].values[order]
    statements = np.where(data["fitted"].values[order], statements, np.strings.add(statements, " (not fitted)"))
    caption = f"{name}: {(chances >= 0.5).sum():,} of {len(chances):,} comparisons probably hold. The worst come first."
    figure = fits.plot_comparisons(statements[:_MOST_BARS], chances[:_MOST_BARS])
    yield Block(caption + basis_of(data), f"fit-{name}", figure)
    if rest := [[text, f"{chance:.0%}"] for text, chance in zip(statements, chances, strict=True)][_MOST_BARS:]:
        yield Block(f"{name}: the other comparisons.", table=[["comparison", "holds"], *rest])


def held_out_table(data: Dataset, rows: np.ndarray) -> list[list[str]]:
    categorical = "category" in data.dims
    cells = [["series", data.attrs["x_label"], "observed"]]
    cells[0] += ["its probability"] if categorical else ["median", "2.5%", "97.5%"]
    for one in (data.isel(row=row) for row in rows):
        line = [one["series"].item() or "-", one["tick"].item() or f"{one['x'].item():g}"]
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


def basis_of(found: Dataset) -> str:
    failed = f"; {found.attrs['failed']:,} more failed" if found.attrs["failed"] else ""
    return f" From {found.attrs['draws']:,} draws{failed}."


def cut_note(panels: int) -> str:
    return f" The first {MOST_PANELS} of {panels:,} panels are shown." if panels > MOST_PANELS else ""

"""Bands of time courses and of dose-responses."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from xarray import Dataset

from hpcmm.analysis.bands import BAND
from hpcmm.analysis.courses import PLAIN
from hpcmm.analysis.figures import style
from hpcmm.analysis.figures.fits import draw_observed


def band_of(prediction: Dataset, **where: Any) -> list[np.ndarray]:
    return [prediction[name].sel(where).values for name in BAND]


@style.styled()
def plot_bands(prediction: Dataset) -> Figure:
    """What `predict` gave, with the prior's band behind the posterior's."""
    pairs = list(product(prediction["condition"].values, prediction["observable"].values))[: style.MOST_PANELS]
    figure, axes = style.panels(len(pairs), 2 if prediction.sizes["observable"] in (2, 4) else 3)
    times = prediction["time"].values
    for ax, (condition, observable) in zip(axes, pairs, strict=True):
        one = prediction.sel(condition=condition, observable=observable)
        style.draw_band(ax, times, posterior := band_of(one, source="posterior"), "posterior", alpha=0.35)
        if "prior" in one["source"]:
            limits = ax.get_ylim()
            prior = band_of(one, source="prior")
            style.draw_band(ax, times, prior, "prior", 0.15, color=style.GREY, linestyle="--", zorder=0.5)
            if np.fmax.reduce(prior[2]) > 3 * np.fmax.reduce(posterior[2]) > 0:  # It would hide the posterior.
                ax.set_ylim(limits[0], limits[1] + (limits[1] - limits[0]) / 2)
        label_course(ax, prediction, observable, "" if condition == PLAIN else condition)
    style.legend(figure)
    return figure


@style.styled()
def plot_bands_of_runs(predictions: Mapping[str, Dataset]) -> Figure:
    """Each run's posterior band, in one panel for each condition and observable."""
    pairs = {run: list(product(one["condition"].values, one["observable"].values)) for run, one in predictions.items()}
    shown = list(dict.fromkeys(pair for some in pairs.values() for pair in some))[: style.MOST_PANELS]
    figure, axes = style.panels(len(shown))
    for ax, (condition, observable) in zip(axes, shown, strict=True):
        for index, (run, one) in enumerate(predictions.items()):
            if (condition, observable) in pairs[run]:
                band = band_of(one, source="posterior", condition=condition, observable=observable)
                style.draw_band(ax, one["time"].values, band, run, 0.18, **style.line_style(index))
                label_course(ax, one, observable, "" if condition == PLAIN else condition)
    style.legend(figure)
    return figure


def label_course(ax: Axes, prediction: Dataset, observable: str, title: str = "") -> None:
    unit = "scaled 0 to 1" if prediction.attrs["normalized"] else "model units"
    if "ratio_to" in prediction.attrs:
        unit = f"over {prediction.attrs['ratio_to']}"
    elif "difference_from" in prediction.attrs:
        unit += f", less {prediction.attrs['difference_from']}"
    style.label(ax, f"time ({prediction.attrs['time_unit']})", f"{observable} ({unit})", title)


@style.styled()
def plot_doses(response: Dataset, data: Dataset | None = None) -> Figure:
    """What `predict_doses` gave, with a panel for each series; and rows of `data` by their `dose` and `series`."""
    series = response["series"].values[: style.MOST_PANELS]
    figure, axes = style.panels(len(series), 2 if len(series) == 4 else 3, sharey="category" in response.dims)
    doses = response["dose"].values
    for ax, name in zip(axes, series, strict=True):
        if "category" in response.dims:
            for index, category in enumerate(response["category"].values):
                band = band_of(response, series=name, category=category)
                style.draw_band(ax, doses, band, category, **style.line_style(index))
        else:
            style.draw_band(ax, doses, band_of(response, series=name), "median and 95% band")
        if data is not None:
            _draw_data(ax, data.drop_dims("draw").isel(row=data["series"].values == name))
        style.dose_axis(ax, doses)
        style.label(ax, response.attrs["x_label"], response.attrs["value"], name)
    style.legend(figure)
    return figure


def _draw_data(ax: Axes, rows: Dataset) -> None:
    """Categories show as their shares at each dose, and single cells as their mean."""
    if "category" not in rows.dims and not rows.attrs["per_cell"]:
        draw_observed(ax, rows, rows["dose"].values)
        return
    seen = rows.isel(row=rows["observed"].notnull())
    doses, places, counts = np.unique(seen["dose"].values, return_inverse=True, return_counts=True)
    if "category" not in rows.dims:
        ax.plot(
            doses, np.bincount(places, seen["observed"].values) / counts, "o", color="black", label="mean of the data"
        )
    for code in range(rows.sizes.get("category", 0)):
        shares = np.bincount(places, seen["observed"].values == code) / counts
        ax.plot(doses, shares, "o", color=style.line_style(code)["color"], markersize=5, markeredgecolor="black")

"""What a run learned of its measurement models: category curves, feature weights and the fate boundary."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from xarray import Dataset

from hpcmm.analysis.bands import band
from hpcmm.analysis.figures import style
from hpcmm.analysis.figures.fits import draw_observed
from hpcmm.measurement import Measurement, Values
from hpcmm.posterior import dataset as problem_dataset

_GRID, _CURVE_POINTS, _MOST_CELLS, _MOST_SERIES = 60, 120, 500, 6
_CONTOUR_MASS = 0.95


def feature_label(dataset: problem_dataset.Dataset, index: int = 0) -> str:
    spec = dataset.spec
    if "standardize" in dataset.steps:
        unit = "z-score"
    elif spec.normalize or spec.all_features[0].normalize or {"max", "min-max"} & set(dataset.steps):
        unit = "scaled 0 to 1"
    else:
        unit = "model units"
    return f"{dataset.measurement.data.features[index]} ({unit})"


def _probabilities(measurement: Measurement, p: Values, readings: np.ndarray) -> Any:
    """(draw, point, category) at the same readings (point, feature) for every draw."""
    x = np.broadcast_to(readings, (max(map(len, p.values()), default=1), *readings.shape))
    with np.errstate(all="ignore"):
        return measurement.noise_free(x, p, np.random.default_rng(0))


def category_curves(measurement: Measurement, p: Values, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Readings (point,), and the (3, point, category) band of the probability of recording each category."""
    x = np.linspace(low, high, _CURVE_POINTS)
    return x, band(_probabilities(measurement, p, x[:, None]))


@style.styled()
def plot_category_curves(dataset: problem_dataset.Dataset, data: Dataset, p: Values) -> Figure:
    """A panel for each category, over the readings that the posterior gives."""
    names = data["category"].values[: style.MOST_PANELS]
    figure, axes = style.panels(len(names), 5, (2.0, 1.9), sharey=True)
    ends, gels = np.quantile(data["features"].values, [0.001, 0.999]), dataset.measurement.by_gel(p)
    for number, (gel, own) in enumerate(list(gels.items())[:_MOST_SERIES]):
        x, curves = category_curves(dataset.measurement, own, *ends)
        for index, ax in enumerate(axes):
            style.draw_band(ax, x, curves[:, :, index], gel, 0.25 / len(gels) ** 0.5, **style.line_style(number))
    style.legend(figure)
    for index, (ax, name) in enumerate(zip(axes, names, strict=True)):
        ax.set(xlabel=style.wrapped(feature_label(dataset), 24), ylim=(-0.03, 1.03))
        ax.set(title=style.wrapped(f"category {name}", 24), ylabel="" if index % 5 else "probability")
    return figure


@style.styled()
def plot_readout(dataset: problem_dataset.Dataset, data: Dataset, p: Values) -> Figure:
    """The function that turns readings into values, with each row at its median reading."""
    figure, (ax,) = style.panels(1)
    features, grid = data["features"].values, np.linspace(0, 1, _CURVE_POINTS)
    places, values = dataset.measurement.readout(features[np.arange(len(next(iter(p.values())))) % len(features)], p)
    style.draw_band(ax, grid, band(values(grid)), "median and 95% band")
    draw_observed(ax, data, np.median(places, axis=0))
    style.label(ax, f"{dataset.plan.observables[0][0]} (scaled 0 to 1)", data.attrs["value"])
    style.legend(figure)
    return figure


def draw_weights(ax: Axes, weights: Mapping[str, np.ndarray]) -> None:
    """Each weight's median, with its central 50% and 95%."""
    quantiles = np.quantile(list(weights.values()), [0.025, 0.25, 0.5, 0.75, 0.975], axis=1)
    rows = np.arange(len(weights))
    ax.axvline(0, color=style.GREY, linestyle=":")
    ax.hlines(rows, quantiles[0], quantiles[4], color=style.BLUE, label="95% interval")
    ax.hlines(rows, quantiles[1], quantiles[3], color=style.BLUE, linewidth=5, label="50% interval")
    ax.plot(quantiles[2], rows, "o", color="white", markeredgecolor="black", markersize=5, label="median")
    ax.set_yticks(rows, [style.wrapped(name, 24) for name in weights])
    ax.set_ylim(len(rows) - 0.5, -0.5)


@style.styled()
def plot_weights(weights: Mapping[str, np.ndarray], meaning: str) -> Figure:
    figure, (ax,) = style.panels(1, size=(3.3, 0.8 + 0.25 * len(weights)))
    draw_weights(ax, weights)
    style.label(ax, meaning, "feature")
    style.legend(figure)
    return figure


def draw_boundary(
    ax: Axes,
    dataset: problem_dataset.Dataset,
    data: Dataset,
    p: Values,
    pair: tuple[int, int],
    groups: np.ndarray,
    truth: Values | None = None,
) -> None:
    """Rows in the plane of two features, the others at their means, with the line of even odds.

    Each row is placed by one posterior draw. A contour holds 95% of a group's rows, over all draws.
    """
    measurement, features = dataset.measurement, data["features"].values
    plane = features[..., list(pair)]
    low, high = np.quantile(plane, [0.002, 0.998], axis=(0, 1))
    margin = np.where(high > low, high - low, 1) / 6
    x, y = np.linspace(low - margin, high + margin, _GRID).T
    grid = np.tile(features.mean(axis=(0, 1)), (_GRID**2, 1))
    grid[:, list(pair)] = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)

    def odds(values: Values) -> np.ndarray:
        return _probabilities(measurement, values, grid)[..., 0].reshape(-1, _GRID, _GRID) - 0.5

    def contour(heights: np.ndarray, name: str, **look: Any) -> None:
        if heights.min() < 0 < heights.max():
            ax.contour(x, y, heights, [0], colors=look["color"], linestyles=look["linestyle"])
            ax.plot([], [], label=style.entry(name), **look)

    lower, median, upper = band(odds(p))
    if (unsure := np.minimum(-lower, upper)).max() > 0:
        ax.contourf(x, y, unsure, [0, 1], colors=style.GREY, alpha=0.25)
        ax.fill([], [], color=style.GREY, alpha=0.25, label="95% band of the boundary")
    contour(median, "median boundary", color="black", linestyle="-")
    if truth:
        contour(odds(truth)[0], "true boundary", color=style.RED, linestyle="-.")
    for index, group in enumerate(list(dict.fromkeys(groups))[:_MOST_SERIES]):
        cells = plane[:, groups == group].reshape(-1, 2)
        edges = [np.append(axis, 2 * axis[-1] - axis[-2]) - (axis[1] - axis[0]) / 2 for axis in (x, y)]
        density = gaussian_filter(np.histogram2d(cells[:, 0], cells[:, 1], bins=edges)[0].T, 1.5)
        ranked = np.sort(density, axis=None)
        level = ranked[np.searchsorted(ranked.cumsum(), (1 - _CONTOUR_MASS) * ranked.sum())]
        contour(density - level, f"95% of {group or 'all rows'}", **style.line_style(index))
    rows = np.arange(0, plane.shape[1], -(-plane.shape[1] // _MOST_CELLS))
    places, observed = plane[rows % len(plane), rows], data["observed"].values[rows]
    for code, (name, marker) in enumerate(zip(measurement.category_names, "ox^s+vD", strict=False)):
        look: dict = {"color": "0.1" if code % 2 else "0.45", "markerfacecolor": "none", "markeredgewidth": 0.6}
        ax.plot(*places[observed == code].T, marker, label=style.entry(name), **look)
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    style.label(ax, feature_label(dataset, pair[0]), feature_label(dataset, pair[1]))


@style.styled()
def plot_boundary(dataset: problem_dataset.Dataset, data: Dataset, p: Values, groups: np.ndarray) -> Figure:
    """`draw_boundary` for the feature of greatest effect against each of the next two."""
    effects = np.median(list(dataset.measurement.feature_weights(p).values()), axis=1)
    strength = np.abs(effects).reshape(-1, data.sizes["feature"]).max(axis=0) * data["features"].values.std(axis=(0, 1))
    first, *others = np.argsort(-strength)[:3].tolist()
    figure, axes = style.panels(len(others), size=(4.4, 3.6))
    for ax, other in zip(axes, others, strict=True):
        draw_boundary(ax, dataset, data, p, (other, first), groups)
    style.legend(figure)
    return figure

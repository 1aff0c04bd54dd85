"""Data against fit, from what `predict_data` gave."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from xarray import Dataset

from hpcmm.analysis.bands import BAND, band
from hpcmm.analysis.figures import style

MOST_TILES, _TILES_A_ROW = 600, 10
_FEWEST_FOR_A_BAND, _BINS, _POINTS, _MOST_TICKS = 15, 8, 80, 16
_PALE_BLUES = LinearSegmentedColormap.from_list("pale blues", ["white", style.SKY])  # Black shows on it.


@style.styled()
def plot_fit(data: Dataset) -> Figure:
    """Numbers against their predictive intervals, or categories against their probabilities."""
    if "category" in data.dims and (data.attrs["per_cell"] or (data["along"] == "row").all()):
        return _calibration(data)
    series = panels_of(data)[: style.MOST_PANELS]
    figure, axes = style.panels(len(series), 2 if len(series) == 4 else 3)
    for ax, (name, label) in zip(axes, series, strict=True):
        rows = data.drop_dims("draw").isel(row=(data["series"] == name) & (data["x_label"] == label)).sortby("x")
        (draw_categories if "category" in data.dims else draw_numbers)(ax, rows)
        along, value = rows["along"].values[0], rows["y_label"].values[0]
        if along == "dose" and "category" not in data.dims:
            style.dose_axis(ax, rows["x"].values)
        style.label(ax, "" if along == "condition" else label, value, name)
        if along == "condition":
            _name_conditions(ax, rows)
    if "category" in data.dims:
        figure.colorbar(axes[0].collections[0], ax=axes, label="predicted probability")
    style.legend(figure)
    return figure


@style.styled()
def plot_traces(data: Dataset) -> Figure:
    """A tile for each series, the worst fit first. All share one pair of axes, since hundreds of those are slow."""
    names, series = np.unique(data["series"].values, return_inverse=True)
    x, fit, seen = (data[key].values for key in ("x", "median", "observed"))
    misfits = np.bincount(series, np.nan_to_num(seen - fit) ** 2) / np.bincount(series)
    shown, low, high = np.argsort(-misfits)[:MOST_TILES], np.nanmin([fit, seen]), np.nanmax([fit, seen])
    height = -(-len(shown) // _TILES_A_ROW)
    figure, (ax,) = style.panels(1, size=(9.9, 0.7 * height))
    x, lines, points = 0.9 * (x - x.min()) / (np.ptp(x) or 1), list[np.ndarray](), list[np.ndarray]()
    for place, one in enumerate(shown):
        (down, across), rows = divmod(place, _TILES_A_ROW), np.flatnonzero(series == one)
        rows = rows[np.argsort(x[rows])]
        for marks, values in ((lines, fit), (points, seen)):
            marks.append(np.column_stack([across + x[rows], 0.75 * (values[rows] - low) / (high - low or 1) - down]))
        ax.text(across, 0.78 - down, style.wrapped(names[one], 18), fontsize=6)
    ax.add_collection(LineCollection(lines, colors=style.BLUE, linewidths=1))
    ax.plot(*np.vstack(points).T, ".", color="black", markersize=2, rasterized=True)
    ax.set(xlim=(-0.05, _TILES_A_ROW), ylim=(0.95 - height, 1), frame_on=False, xticks=[], yticks=[])
    return figure


def panels_of(data: Dataset) -> list[tuple[str, str]]:
    """Each one's series, and the label of its axis."""
    return list(dict.fromkeys(zip(data["series"].values, data["x_label"].values, strict=True)))


def _name_conditions(ax: Axes, rows: Dataset) -> None:
    places, first = np.unique(rows["x"].values, return_index=True)
    places, every = np.arange(len(places)) if "category" in rows.dims else places, -(-len(places) // _MOST_TICKS)
    names = [style.wrapped(name, 22) for name in rows["tick"].values[first]]
    slant: dict = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, names)) > 30 else {}
    ax.set_xticks(places[::every], names[::every], **slant)
    ax.set_xlim(places[0] - 0.5, places[-1] + 0.5)


@style.styled()
def plot_comparisons(statements: np.ndarray, chances: np.ndarray) -> Figure:
    """A bar for each, as long as its probability of holding."""
    figure, (ax,) = style.panels(1, size=(5.0, 0.5 + 0.24 * len(chances)))
    colours = [style.BLUE if chance >= 0.5 else style.RED for chance in chances]
    ax.bar_label(
        ax.barh(range(len(chances)), chances, color=colours), [f"{chance:.0%}" for chance in chances], padding=3
    )
    ax.set_yticks(range(len(chances)), [style.wrapped(text, 60) for text in statements])
    ax.set(xlim=(0, 1.1), ylim=(len(chances) - 0.5, -0.5), xticks=np.linspace(0, 1, 5))
    ax.set_xlabel("probability that it holds in the model")
    return figure


def draw_observed(ax: Axes, rows: Dataset, x: np.ndarray) -> None:
    fitted, observed = rows["fitted"].values, rows["observed"].values
    options: dict = {"rasterized": len(x) > 2000, "zorder": 3}
    if "chance" in rows:
        observed = np.where(rows["at_least"].isnull(), observed, np.nan)
        _draw_censored(ax, rows, x, options)
    if (exact := fitted & ~np.isnan(observed)).any():
        size = 3.5 if len(x) < 100 else 2
        ax.plot(x[exact], observed[exact], "o", color="black", label="data", markersize=size, **options)
    if (held := ~fitted & ~np.isnan(observed)).any():
        ax.plot(x[held], observed[held], "D", color=style.RED, markersize=5, label="held out", **options)


def _draw_censored(ax: Axes, rows: Dataset, x: np.ndarray, options: dict) -> None:
    """A triangle at each bound points to where the value lies, and a line joins the two of an interval."""
    low, high = rows["at_least"].values, rows["at_most"].values
    for fitted, colour, name in ((True, "black", "censored"), (False, style.RED, "held out")):
        chosen = rows["fitted"].values == fitted
        look: dict = options | {"color": colour}
        for bound, marker, side in ((low, "^", "at least"), (high, "v", "at most")):
            if (shown := chosen & np.isfinite(bound)).any():
                ax.plot(x[shown], bound[shown], marker, fillstyle="none", markersize=6, label=f"{name}: {side}", **look)
        if (shown := chosen & np.isfinite(low) & np.isfinite(high)).any():
            ax.vlines(x[shown], low[shown], high[shown], linewidth=0.8, **look)


def draw_numbers(ax: Axes, rows: Dataset) -> None:
    x, limits = rows["x"].values, np.array([rows[name].values for name in BAND])
    name = f"median and {rows.attrs['level']:.0%} predictive interval"
    if _FEWEST_FOR_A_BAND <= len(np.unique(x)) == len(x) and rows["along"].values[0] in ("time", "dose"):
        style.draw_band(ax, x, limits, name)
    else:
        ax.errorbar(x, limits[1], np.abs(limits[::2] - limits[1]), fmt="_", color=style.BLUE, label=name)
    draw_observed(ax, rows, x)


def draw_categories(ax: Axes, rows: Dataset) -> None:
    levels, places, counts = np.unique(rows["x"].values, return_inverse=True, return_counts=True)
    shares = np.zeros((len(levels), rows.sizes["category"]))
    np.add.at(shares, places, rows["probability"].values / counts[places, None])
    # Doses are spaced evenly, whatever their values.
    x = levels if rows["along"].values[0] == "time" and len(levels) > 1 else np.arange(len(levels))
    middles = (x[1:] + x[:-1]) / 2
    edges = np.r_[2 * x[0] - middles[0], middles, 2 * x[-1] - middles[-1]] if len(x) > 1 else [-0.5, 0.5]
    heights = np.arange(shares.shape[1] + 1) - 0.5
    ax.pcolormesh(edges, heights, shares.T, cmap=_PALE_BLUES, vmin=0, vmax=1, rasterized=True)
    # Replicates that agree are stacked, so that each shows.
    same = np.unique(np.column_stack([places, rows["observed"].fillna(-1)]), axis=0, return_inverse=True)[1]
    sizes, order = np.bincount(same), np.argsort(same, kind="stable").argsort()
    offsets = (order - (sizes.cumsum() - (sizes + 1) / 2)[same]) * min(0.12, 0.8 / sizes.max())
    draw_observed(ax, rows.assign(observed=rows["observed"] + offsets), x[places])
    ax.set_yticks(range(shares.shape[1]), [style.wrapped(name, 14) for name in rows["category"].values])
    if x is not levels:
        every = -(-len(x) // 6)
        ax.set_xticks(x[::every], [f"{level:g}" for level in levels[::every]])


def _calibration(data: Dataset) -> Figure:
    """Among the rows that were given a probability, how often was the category seen?"""
    data = data.drop_vars(["features"], errors="ignore").isel(row=~np.isnan(data["observed"].values))
    codes = range(data.sizes["category"] == 2, min(data.sizes["category"], style.MOST_PANELS))
    figure, axes = style.panels(len(codes))
    for ax, code in zip(axes, codes, strict=True):
        probability, name = data["probability"].values[:, code], data["category"].values[code]
        bins = np.array_split(np.argsort(probability), min(_BINS, len(probability)))
        x = [probability[rows].mean() for rows in bins]
        low, middle, high = band(
            np.column_stack([(data["simulated"].values[:, rows] == code).mean(axis=1) for rows in bins])
        )
        ax.plot([0, 1], [0, 1], ":", color=style.GREY)
        spans = [middle - low, high - middle]
        ax.errorbar(x, middle, spans, fmt="_", color=style.BLUE, label="95% predictive interval")
        seen = [(data["observed"].values[rows] == code).mean() for rows in bins]
        ax.plot(x, seen, "o", color="black", label="data", zorder=3)
        style.label(ax, f"predicted probability of {name}", f"share of rows with {name}")
    style.legend(figure)
    return figure


@style.styled()
def plot_distributions(data: Dataset, groups: np.ndarray) -> Figure:
    """For rows that are cells drawn from a population: observed against predicted distribution functions."""
    observed = data["observed"].values.reshape(len(groups), -1)
    simulated = data["simulated"].values.reshape(-1, *observed.shape)
    names = data["column"].values if "column" in data.dims else [data.attrs["value"]]
    shown = [(group, column) for group in dict.fromkeys(groups) for column in range(len(names))]
    figure, axes = style.panels(min(len(shown), style.MOST_PANELS), 2 if len(names) in (2, 4) else 3)
    for ax, (group, column) in zip(axes, shown, strict=False):
        made, seen = simulated[:, groups == group, column], observed[groups == group, column]
        seen = seen[~np.isnan(seen)]
        pooled = np.append(made[: 1 + 20_000 // made.shape[1]], seen)
        if (finite := pooled[np.isfinite(pooled)]).size:
            x = np.linspace(np.quantile(finite, 0.002), np.quantile(finite, 0.998), _POINTS)
            shares = np.array([np.searchsorted(np.sort(one), x) / len(one) for one in made])
            style.draw_band(ax, x, band(shares), "median and 95% predictive band")
            if len(seen):
                ax.plot(x, np.searchsorted(np.sort(seen), x) / len(seen), "--", color="black", label="data")
        if "chance" in data and len(ends := data["at_least"].values[groups == group]) and np.isfinite(ends).any():
            place = np.nanmin(ends), 1 - np.isfinite(ends).sum() / len(seen)
            ax.plot(*place, ">", color="black", fillstyle="none", markersize=6, label="the rest are censored")
        style.label(ax, names[column], "share of cells below", group)
    style.legend(figure)
    return figure

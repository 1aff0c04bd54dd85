"""The draws themselves: marginals, traces, ranks and correlations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from hpcmm.analysis.estimates import prior_quantiles
from hpcmm.analysis.figures import style
from hpcmm.analysis.stored import StoredRun
from hpcmm.priors.shapes import ASINH, LOG, Prior

MOST_MARGINALS = 60
POSTERIOR: dict[str, Any] = {"facecolor": style.BLUE + "AA", "edgecolor": style.BLUE}
_BINS, _RANK_BINS, _TRACE_POINTS, _MOST_CHAINS, _PAIRS = 30, 12, 400, 7, 6
_DRAWS, _SCATTERED = 8000, 1200


def shown(name: str, prior: Prior, values: np.ndarray) -> tuple[str, np.ndarray]:
    """An axis label and the values on that axis: logarithms where the prior is on them."""
    if prior.coordinate == LOG or (prior.coordinate == ASINH and prior.lower >= 0):
        with np.errstate(divide="ignore"):
            return f"log10 {name}", np.log10(values)
    return name, values


def draw_histogram(ax: Axes, values: np.ndarray, name: str, fill: bool = True, **look: Any) -> None:
    """With its peak at 1. Without `fill` it is a smoothed line, so that several can share a panel."""
    low, high = np.quantile(values, [0.001, 0.999])
    heights, edges = np.histogram(values, _BINS, (low, high))
    if fill:  # With an outline, so that a posterior narrower than a pixel still shows.
        ax.stairs(heights / heights.max(), edges, fill=True, label=style.entry(name), linewidth=1, **look)
    else:
        smooth = gaussian_filter1d(heights.astype(float), 1.5)
        ax.plot((edges[1:] + edges[:-1]) / 2, smooth / smooth.max(), label=style.entry(name), **look)


def draw_prior(ax: Axes, quantiles: np.ndarray) -> None:
    """Evenly spaced quantiles give the density as the inverse of their spacing. Its peak is drawn at 1."""
    if len(points := np.unique(quantiles[20:-20:20])) > 2:
        density = 1 / np.gradient(points)
        ax.fill_between(points, density / density.max(), color=style.GREY, alpha=0.3, lw=0, label="prior")


@style.styled()
def plot_marginals(runs: Mapping[str, StoredRun], names: Sequence[str]) -> Figure:
    """Each run's posterior, in front of the prior of the first run that samples the parameter."""
    figure, axes = style.panels(len(names), 5, (2.0, 1.45))
    samples = {label: run.sample(_DRAWS) for label, run in runs.items()}
    priors = {label: prior_quantiles(run.priors) for label, run in runs.items()}
    for ax, name in zip(axes, names, strict=True):
        columns = {label: run.names.index(name) for label, run in runs.items() if name in run.names}
        first = next(iter(columns))
        prior = runs[first].priors.by_name[name]
        title, before = shown(name, prior, priors[first][:, columns[first]])
        draw_prior(ax, before)
        for index, (label, sample) in enumerate(samples.items()):
            if label in columns:
                values = shown(name, prior, sample[:, columns[label]])[1]
                if len(runs) == 1:
                    draw_histogram(ax, values[np.isfinite(values)], "posterior", **POSTERIOR)
                else:
                    draw_histogram(ax, values[np.isfinite(values)], label, False, **style.line_style(index))
        ax.set(yticks=[], xlabel=style.wrapped(title, 24), ylim=(0, None))
    for ax in axes[::5]:
        ax.set_ylabel("relative density")
    style.legend(figure)
    return figure


@style.styled()
def plot_traces(run: StoredRun, names: Sequence[str]) -> Figure:
    """For the log density and each parameter: the whole trace, and the ranks of each chain's judged draws."""
    store, chains = run.store, min(run.store.chains, _MOST_CHAINS)
    figure, axes = style.panels(2 * (len(names) + 1), 4, (2.5, 1.5), width_ratios=[3, 2, 3, 2])
    along = np.unique(np.linspace(store.counted.start, store.draws - 1, _TRACE_POINTS).astype(int))
    chosen = np.concatenate([along, run.thinned(_DRAWS)])
    series = [("log density", store.read("sample_stats", "lp", chosen))]
    series += [shown(name, run.priors.by_name[name], store.read("posterior", name, chosen)) for name in names]
    for trace, rank, (title, values) in zip(axes[::2], axes[1::2], series, strict=True):
        judged = values[:, len(along) :]
        ordered = np.sort(judged, axis=None)
        ranks = (ordered.searchsorted(judged) + ordered.searchsorted(judged, "right")) / (2 * judged.size)
        trace.axvspan(along[0], store.judged.start, color="0.92", label="not judged")
        for chain in range(chains):
            colour = style.line_style(chain)["color"]
            trace.plot(along, values[chain, : len(along)], color=colour, linewidth=0.5, alpha=0.8)
            counts, edges = np.histogram(ranks[chain], _RANK_BINS, (0, 1), density=True)
            heights = chain + 0.4 * counts.clip(0, 2.4)
            rank.stairs(heights, edges, baseline=chain, fill=True, color=colour, label=f"chain {chain}")
        rank.hlines(np.arange(chains) + 0.4, 0, 1, color="black", linewidth=0.5, linestyle="--")
        rank.set(xticks=[0, 1], yticks=np.arange(chains) + 0.4, yticklabels=range(chains))
        trace.set(xlabel="draw", ylabel=style.wrapped(title, 18))
        trace.locator_params("x", nbins=3)
        rank.set(xlabel="rank (share of draws)", ylabel="chain")
    style.legend(figure)
    return figure


@style.styled()
def plot_correlations(run: StoredRun) -> Figure:
    """The pairs of parameters with the strongest rank correlations."""
    sample = run.sample(_DRAWS)
    ranks = np.column_stack([np.sort(column).searchsorted(column) for column in sample.T])
    with np.errstate(all="ignore"):
        matrix: Any = np.nan_to_num(np.corrcoef(ranks.T))
    pairs = sorted(zip(*np.triu_indices(len(matrix), 1), strict=True), key=lambda pair: -abs(matrix[pair]))
    figure, axes = style.panels(min(len(pairs), _PAIRS))
    some = sample[np.random.default_rng(0).permutation(len(sample))[:_SCATTERED]]
    for ax, pair in zip(axes, pairs, strict=False):
        (x_name, x), (y_name, y) = (shown(run.names[i], run.priors.by_name[run.names[i]], some[:, i]) for i in pair)
        ax.plot(x, y, ".", color=style.BLUE, alpha=0.3, markeredgewidth=0, markersize=5, rasterized=True)
        style.label(ax, x_name, y_name, f"rank correlation {matrix[pair]:.2f}")
    return figure

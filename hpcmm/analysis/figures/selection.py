"""A model selection's criteria, probabilities and marginals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hpcmm.analysis.figures import style
from hpcmm.scenario.selection import CRITERIA
from hpcmm.store import Tree

_MOST_CANDIDATES = 7


@style.styled()
def plot_criteria(result: Mapping[str, Any], key: str) -> Figure:
    """A panel for each criterion, of the candidates' "scores" above the best or of their "probabilities"."""
    names = list(result["candidates"])
    figure, axes = style.panels(len(result["criteria"]), 4, (2.5, 1.0 + 0.3 * len(names)), sharey=True)
    for ax, (criterion, found) in zip(axes, result["criteria"].items(), strict=True):
        values = np.array([found[key][name] for name in names], dtype=float)
        values -= np.fmin.reduce(values) if key == "scores" else 0
        colours = [style.BLUE if name == found["selected"] else style.GREY for name in names]
        bars = ax.barh(range(len(names)), np.nan_to_num(values), color=colours)
        form = "{:.3g}" if key == "scores" else "{:.0%}"
        ax.bar_label(bars, ["none" if np.isnan(value) else form.format(value) for value in values], padding=2)
        ax.set_yticks(range(len(names)), [style.wrapped(name, 20) for name in names])
        ax.set(xlim=(0, 1.35 * (np.nan_to_num(values).max() or 1)), ylim=(len(names) - 0.5, -0.5))
        if key != "scores":
            ax.set(xlim=(0, 1.25), xticks=[0, 0.5, 1])
        meaning = "score above the best" if key == "scores" else "share of resamples won"
        style.label(ax, meaning, "", CRITERIA[criterion] + " (decides)" * (criterion == result["criterion"]))
    axes[0].set_ylabel("candidate")
    return figure


@style.styled()
def plot_snapshots(store: Tree) -> Figure:
    """Each column's density at each time, observed and as the best candidates predict it."""
    result = store.attributes["result"]
    names, columns, times = (store.read("", name).tolist() for name in ("candidate", "column", "time"))
    titles = store.attributes.get("snapshots") or [f"time {time:g}" for time in times]
    grid, observed, predicted = (store.read("marginals", name) for name in ("grid", "observed", "predicted"))
    scores = result["criteria"][result["criterion"]]["scores"]
    best = sorted((name for name in names if scores[name] is not None), key=scores.get)[:_MOST_CANDIDATES]
    width = len(columns) if 3 <= len(columns) <= 4 else 3
    figure, axes = style.panels(min(len(times) * len(columns), style.MOST_PANELS), width, (9.9 / width, 2.2))
    for ax, place in zip(axes, np.ndindex(grid.shape[:2]), strict=False):
        ax.fill_between(grid[place], observed[place], color=style.GREY, alpha=0.35, linewidth=0, label="observed")
        for index, name in enumerate(best):
            curve = predicted[names.index(name)][place]
            ax.plot(grid[place], curve, label=style.entry(name), **style.line_style(index))
        style.label(ax, f"{columns[place[1]]} ({result['scale']} scale)", "density", titles[place[0]])
    style.legend(figure)
    return figure

"""Where an optimiser's searches ended, and profile likelihoods."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from hpcmm.analysis.figures.style import BLUE, GREY, ORANGE, label, panels, styled
from hpcmm.optimization.result import BestFit, Profiles

MOST_PROFILES = 60


@styled()
def plot_ends(fit: BestFit) -> Figure:
    figure, (ax,) = panels(1)
    gaps, ranks = fit.values[0] - np.array(fit.values), np.arange(1, len(fit.values) + 1)
    ax.scatter(ranks, gaps, s=9, color=np.where(ranks <= fit.times_found, BLUE, GREY))
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(-0.2, max(2, min(2 * gaps[-1], 1e6)))
    ax.yaxis.set_major_formatter("{x:g}")
    label(ax, "searches, sorted", "log posterior below the best")
    return figure


@styled()
def plot_profiles(profiles: Profiles) -> Figure:
    shown, priors = list(profiles.parameters.items())[:MOST_PROFILES], profiles.best_fit.problem.priors
    figure, axes = panels(len(shown), 4, (2.5, 1.9))
    for ax, (name, one) in zip(axes, shown, strict=True):
        colour = BLUE if one.bounded == "both sides" else ORANGE
        ax.plot(one.values, np.array(one.log_likelihood) - profiles.log_likelihood, ".-", color=colour)
        ax.axhline(-profiles.threshold, color=GREY, linestyle="--", linewidth=1)
        if priors.marginals.is_log[priors.names.index(name)] and one.values[-1] > 20 * one.values[0]:
            ax.set_xscale("log")
            ax.xaxis.set_major_locator(LogLocator(numticks=4))
            ax.xaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
        ax.set_ylim(-2 * profiles.threshold, 0.15 * profiles.threshold)
        label(ax, name, "log-likelihood" if ax.get_subplotspec().is_first_col() else "")  # type: ignore[union-attr]
    return figure

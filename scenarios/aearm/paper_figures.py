"""Figs 3 to 7 of Irvin et al. 2023, from our runs. A study without draws leaves its panels empty."""

import numpy as np
from paper_results import STUDIES, TWINS

from hpcmm.analysis import predict_doses
from hpcmm.analysis.estimates import prior_quantiles
from hpcmm.analysis.figures import draws, fits, measurement, style
from hpcmm.analysis.figures.predictions import band_of
from hpcmm.analysis.labels import series_names

TRUTH = {"color": style.RED, "linestyle": "--", "label": "ground truth"}
TBID = "tBID (scaled 0 to 1)"


def figures(results):
    """Each figure that has at least one study, by name. A synthetic twin stands in for a missing study."""
    found = {stem: result for stem, result in results.items() if result.summary.draws}
    found = {stem: found[twin] for stem, twin in TWINS.items() if twin in found} | found
    plans = {
        "fig3": (fig3, ["fluorescence_albeck2008", *(f"ordinal_{every}s" for every in (1500, 300, 180, 60))]),
        "fig4": (fig4, ["nominal", "ic_disc", "mixed"]),
        "fig5": (fig5, [stem for stem, study in STUDIES.items() if study.figure.startswith("5")]),
        "fig6": (fig6, ["nominal", "mixed"]),
        "fig7": (fig7, ["viability_wajant1998"]),
    }
    for name, (draw, stems) in plans.items():
        if found.keys() & set(stems):
            with style.styled():
                figure = draw({stem: found.get(stem) for stem in stems})
                style.legend(figure)
            yield name, figure


def present(results, groups):
    """Pairs each result with its panels, and marks the panels of a study that has none."""
    for (stem, result), axes in zip(results.items(), groups, strict=True):
        if result:
            yield result, axes
            continue
        axes[0].text(0.5, 0.5, f"{STUDIES[stem].title}:\nno draws yet", ha="center", color="0.4")
        for ax in axes:
            ax.set_axis_off()


def draw_tbid(ax, result, title=""):
    times = result.tbid["time"].values
    style.draw_band(ax, times, band_of(result.tbid), "median and 95% band")
    if not result.is_viability:
        ax.plot(times, result.truth, **TRUTH)
    paper = f" (paper {result.study.area:.1f})" if result.study.area else ""
    ax.set(xlabel="time (s)", ylabel=TBID, title=f"{title}area {float(result.tbid['area']):.1f}{paper}")


def draw_data(ax, result, name):
    data = result.data[name].drop_dims("draw")
    fits.draw_observed(ax, data, data["x"].values)
    if is_blot := "category" in data.dims:
        ax.set_yticks(range(data.sizes["category"]))
    unit = "category" if is_blot else "scaled 0 to 1"
    ax.set(xlabel="time (s)", ylabel=f"{name.replace('_', ' ')} ({unit})")


def draw_fates(ax, result):
    dataset = result.problem.datasets["fate"]
    doses, fates = dataset.plan.settings["dose_ng_per_ml"], dataset.measurement.observed
    cells, jitter = result.problem.populations["cells"], np.random.default_rng(0).random(len(doses))
    rate = cells.table.numbers("kc0_relative")[cells.find(dataset.measurement.data, "cell")]
    for index, dose in enumerate(np.unique(doses)):
        heights = fates - 0.32 + 0.36 * index + 0.28 * jitter
        look = {"color": (style.ORANGE, "0.35")[index], "markersize": 2.5, "label": f"{dose:g} ng/mL of TRAIL"}
        ax.plot(rate[doses == dose], heights[doses == dose], "^s"[index], **look)
    ax.set_yticks([0, 1], dataset.measurement.labels)
    ax.set(xlabel="rate of DISC formation (cell / mean)", ylabel="fate")


def fig3(results):
    figure, axes = style.panels(10, 5, (2.4, 2.2))
    for result, (above, below) in present(results, zip(axes[:5], axes[5:], strict=True)):
        draw_data(above, result, next(iter(result.data)))
        above.set_title(style.wrapped(result.title, 24))
        draw_tbid(below, result)
    return figure


def fig4(results):
    figure, axes = style.panels(6, 3)
    for result, (above, below) in present(results, zip(axes[:3], axes[3:], strict=True)):
        if len(result.problem.datasets) > 1:
            above.text(0.5, 0.5, "the data of A and B together", ha="center")
            above.set_axis_off()
        elif "fate" in result.problem.datasets:
            draw_fates(above, result)
        else:
            draw_data(above, result, "IC_DISC_blot")
        above.set_title(style.wrapped(f"{result.study.figure[1]}. {result.title}"))
        draw_tbid(below, result)
    return figure


def fig5(results):
    figure, axes = style.panels(30, 6, (2.1, 2.0), width_ratios=[1.7, 1.4, 1, 1, 1, 1])
    for result, (course, curves, *gaps) in present(results, np.reshape(axes, (5, 6))):
        draw_tbid(course, result, style.wrapped(f"{result.study.figure[1]}. {result.title}", 32) + "\n")
        dataset, run = result.problem.datasets["tBID_blot"], result.run
        x, bands = measurement.category_curves(dataset.measurement, dataset.p(result.values), 0, 1)
        for index in range(bands.shape[2]):
            colour = (style.GREY, style.ORANGE, style.GREEN, style.PINK, style.SKY)[index]
            curves.fill_betweenx(x, bands[0, :, index], bands[2, :, index], color=colour, alpha=0.25, lw=0)
            look = style.line_style(index) | {"color": colour}
            curves.plot(bands[1, :, index], x, label=f"category {index}", **look)
        curves.set(xlabel="probability of the category", ylabel=TBID)
        priors = prior_quantiles(run.priors)
        for number, ax in enumerate(gaps, start=1):
            if (name := f"tBID_blot_gap{number}") not in run.names:
                ax.set_axis_off()
                continue
            sample, truth = run.read(name).ravel(), result.problem.nominal[name]
            draws.draw_prior(ax, priors[:, run.names.index(name)])
            draws.draw_histogram(ax, sample, "posterior", **draws.POSTERIOR)
            ax.axvline(truth, **TRUTH)
            ax.set(xlim=(0, 1.1 * max(0.5, np.quantile(sample, 0.995))), ylim=(0, None), yticks=[])
            ax.set(xlabel=f"gap {number} (scaled tBID)", ylabel="relative density")
    return figure


def fig6(results):
    figure, axes = style.panels(6, 2, (4.4, 2.9), height_ratios=[3, 3, 1.5])
    for result, (*planes, last) in present(results, (axes[::2], axes[1::2])):
        dataset, nominal = result.problem.datasets["fate"], result.problem.values()
        groups = np.strings.replace(series_names(dataset), "dose_ng_per_ml", "cells at")
        for ax, other in zip(planes, (1, 2), strict=True):
            shown = (result.data["fate"], dataset.p(result.values[::5]), (0, other))
            measurement.draw_boundary(ax, dataset, *shown, np.strings.add(groups, " ng/mL"), dataset.p(nominal))
        planes[0].set_title(result.title)
        measurement.draw_weights(last, result.weights("fate"))
        truth = np.ravel(list(result.weights("fate", nominal).values()))
        last.plot(truth, range(len(truth)), "X", color=style.RED, markersize=7, label="true weight")
        style.label(last, "log odds of death per SD", "feature")
    return figure


def fig7(results):
    (result,) = results.values()
    figure, (observed, fitted, held, course, weights) = style.panels(5, 3, (3.5, 2.9))
    data, response = result.data["viability"].drop_dims("draw"), predict_doses(result.run)
    training = data.isel(row=data["fitted"].values).sortby("x")
    errors = result.problem.for_prediction().datasets["viability"].measurement.known_sd
    for index, genotype in enumerate(dict.fromkeys(data["series"].values[data["fitted"].values])):
        rows = np.flatnonzero((data["series"].values == genotype) & data["fitted"].values)
        rows, look = rows[np.argsort(data["x"].values[rows])], style.line_style(index + 1)
        x, y = data["x"].values[rows], data["observed"].values[rows]
        observed.errorbar(x, y, errors[rows], marker="os^"[index % 3], label=genotype, **look)
        style.draw_band(fitted, response["dose"].values, band_of(response, series=genotype), **look)
        fitted.plot(x, y, "os^"[index % 3], color=look["color"])
    for ax, title in ((observed, "A. data and their SD"), (fitted, "B. the Gaussian process's 95% band")):
        style.dose_axis(ax, training["x"].values)
        style.label(ax, "TRAIL (ng/mL)", "viability (%)", title)
    test = data.isel(row=~data["fitted"].values & ~np.isnan(data["observed"].values))
    places, (lower, median, upper) = np.arange(test.sizes["row"]), band_of(test)
    held.errorbar(places, median, [median - lower, upper - median], fmt="_", color=style.BLUE, markersize=10)
    held.plot(places, test["observed"].values, "D", color=style.RED, markersize=5, label="held out", zorder=3)
    held.set_xticks(places, [f"{g}\n{d:g}" for g, d in zip(test["series"].values, test["x"].values, strict=True)])
    held.set_xlim(-0.5, len(places) - 0.5)
    style.label(held, "genotype and TRAIL (ng/mL)", "viability (%)", "C. held out, with 95% intervals")
    draw_tbid(course, result, "D. wild type at 25 ng/mL, ")
    measurement.draw_weights(weights, result.weights("viability"))
    style.label(weights, "inverse length scale (per SD)", "feature", "E. weights")
    figure.supxlabel(result.title, fontsize=10)
    return figure

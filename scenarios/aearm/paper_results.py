"""What each study of Irvin et al. 2023 found, and the tables that set it beside the paper's result."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

import hpcmm
from hpcmm.analysis import predict_data
from hpcmm.analysis.bands import BAND
from hpcmm.reports.calibration import feature_weights
from hpcmm.reports.fits import held_out_table
from hpcmm.text import number


class Study(NamedTuple):
    """`area` and `holds_truth` are the paper's, where its text gives them."""

    figure: str
    title: str
    area: float | None = None
    holds_truth: bool | None = None


STUDIES = {
    "fluorescence_albeck2008": Study("3", "fluorescence", 2.7),
    "fluorescence": Study("3", "fluorescence, synthetic"),
    "ordinal_1500s": Study("3", "blots every 1500 s", None, True),
    "ordinal_300s": Study("3", "blots every 300 s", None, True),
    "ordinal_180s": Study("3", "blots every 180 s", None, True),
    "ordinal_60s": Study("3", "blots every 60 s", 6.2, True),
    "ordinal_fixed_a": Study("5A", "fixed thresholds, end to end", None, False),
    "ordinal_fixed_b": Study("5B", "fixed thresholds, even", None, False),
    "ordinal_uniform": Study("5C", "uniform priors", None, True),
    "ordinal_cauchy_wide": Study("5D", "Cauchy priors, scale 0.05", None, True),
    "ordinal_cauchy_narrow": Study("5E", "Cauchy priors, scale 0.005", None, True),
    "ic_disc": Study("4B", "IC-DISC blot", 55.0),
    "viability_wajant1998": Study("7", "viability"),
    "viability": Study("7", "viability, synthetic"),
    "nominal": Study("4A, 6", "cell fates", 56.4),
    "mixed": Study("4C, 6", "cell fates and IC-DISC blot", 26.5),
}
# The studies of published measurements, and their twins on made-up data.
TWINS = {"fluorescence_albeck2008": "fluorescence", "viability_wajant1998": "viability"}
COPIES_PER_NG_PER_ML = 60
# Of the range. Where tBID is all or nothing a band has no width, and solver error alone would decide.
SLACK = 0.005


class Result:
    """One study's store, and the predictions from it, each made once."""

    def __init__(self, store):
        self.run, self.study = hpcmm.open_run(store), STUDIES[store.stem]
        self.summary, self.problem = hpcmm.summary(self.run), self.run.problem
        self.title = self.study.title + ("" if self.summary.converged else " (not converged)")
        self.is_viability = "viability" in self.problem.datasets

    @cached_property
    def tbid(self):
        """The band of normalised tBID: at 50 ng/mL of TRAIL, or as in Fig 7D at 25."""
        setting = {"conditions": "WT", "set": {"L_0": 25 * COPIES_PER_NG_PER_ML}} if self.is_viability else {}
        return hpcmm.predict(self.run, "tBID", normalize=True, prior=False, **setting).squeeze()

    @cached_property
    def truth(self):
        """Normalised tBID at the nominal values, which are the ground truth."""
        course = hpcmm.simulate(self.problem, observables=["tBID"], rtol=1e-8)["tBID"].to_numpy()
        return (course - course.min()) / np.ptp(course)

    @cached_property
    def data(self):
        return predict_data(self.run)

    @cached_property
    def values(self):
        return self.problem.values(self.run.sample(1000))

    def weights(self, name, values=None):
        return feature_weights(self.problem.datasets[name], self.values if values is None else values)[0]

    def holds_truth(self):
        lower, _, upper = (self.tbid[name].values for name in BAND)
        misses = np.maximum(lower - self.truth, self.truth - upper)
        if misses.max() <= SLACK:
            return "yes"
        return f"no: out at {(misses > SLACK).sum()} of {len(misses)} times, by up to {misses.max():.3f}"


def gather(out):
    """The result of each study that has a store in `out`, live or not."""
    return {stem: Result(out / f"{stem}.zarr") for stem in STUDIES if (out / f"{stem}.zarr").exists()}


def tables(results):
    sampled = {stem: result for stem, result in results.items() if result.summary.draws}
    parts = [
        "## Areas of the 95% band of normalised tBID",
        markdown(list(_areas(results))),
        f"A band holds the true tBID if it is within {SLACK} of it at all 100 times. R-hat is the largest, "
        "and ESS the least bulk or tail value, over all parameters. A dash under the paper means that its "
        "text gives none. The viability band is at 25 ng/mL of TRAIL, and the others at 50.",
    ]
    if fates := [result for result in sampled.values() if "fate" in result.problem.datasets]:
        parts += ["## Weights of the fate model (Fig 6)", markdown(list(_fate_weights(fates)))]
        parts.append(
            "Each is the slope times the weight, as a median and a 95% interval. The paper's text gives "
            "their order alone: the peak time matters most, and the unrelated signal least."
        )
    for result in (result for result in sampled.values() if result.is_viability):
        parts += [f"## Fig 7: {result.title}", *_viability(result)]
    return "\n\n".join(parts) + "\n"


def markdown(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def interval(draws):
    return "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(draws, [0.5, 0.025, 0.975]))


def _areas(results):
    yield [
        *("Fig", "study", "area", "paper", "holds the truth", "paper", "converged"),
        *("R-hat", "Gelman-Rubin", "ESS", "evaluations", "seconds"),
    ]
    for stem, study in sorted(STUDIES.items(), key=lambda item: item[1].figure):
        area = holds = "-"
        if result := results.get(stem):
            found, status = result.summary, result.summary.status
            if found.draws:
                area = f"{float(result.tbid['area']):.1f}"
                holds = "-" if result.is_viability else result.holds_truth()
            rest = [
                f"yes, {status.rule} rule" if found.converged else f"**no**, {status.rule} rule",
                *(number(found.max_rhat, ".3f"), number(found.max_gelman_rubin, ".3f")),
                *(number(found.min_ess, ",.0f"), f"{status.evaluations:,}", f"{status.seconds:,.0f}"),
            ]
        elif stem in TWINS.values():
            continue
        else:
            rest = ["**not run**", *"-----"]
        in_paper = {True: "yes", False: "no", None: "-"}[study.holds_truth]
        yield [study.figure, f"`{stem}`", area, number(study.area, ".1f"), holds, in_paper, *rest]


def _fate_weights(results):
    truth = results[0].weights("fate", results[0].problem.values())
    yield ["study", *truth, "order of importance"]
    yield ["ground truth", *(f"{weight[0]:g}" for weight in truth.values()), _order(truth)]
    for result in results:
        weights = result.weights("fate")
        yield [result.title, *map(interval, weights.values()), _order(weights)]


def _order(weights):
    return ", ".join(sorted(weights, key=lambda name: -abs(np.median(weights[name]))))


def _viability(result):
    data = result.data["viability"]
    observed, fitted = data["observed"].values, data["fitted"].values
    inside = (data["lower"].values <= observed) & (observed <= data["upper"].values)
    error = np.sqrt(np.mean((data["median"].values - observed)[fitted] ** 2))
    held = np.flatnonzero(~fitted & ~np.isnan(observed))
    yield (
        f"{inside[fitted].sum()} of {fitted.sum()} fitted rows lie in their 95% predictive intervals, and "
        f"the rms error of the medians is {error:.1f} percentage points. {inside[held].sum()} of {len(held)} "
        "held-out rows do:"
    )
    yield markdown(held_out_table(data, held))
    weights = result.weights("viability")
    yield markdown([["feature", "inverse length scale"], *([name, interval(w)] for name, w in weights.items())])
    yield f"The order of importance is {_order(weights)}. The paper puts the peak rate first."

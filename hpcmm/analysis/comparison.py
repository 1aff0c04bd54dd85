"""`compare`: several runs side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcmm.analysis import bayes_factors, courses
from hpcmm.analysis.bands import predict
from hpcmm.analysis.blocks import affordable_draws
from hpcmm.analysis.diagnosis import summary
from hpcmm.analysis.leave_one_out import Loo, loo, sum_error
from hpcmm.analysis.marginal_likelihood import evidence
from hpcmm.analysis.observations import same_observations
from hpcmm.analysis.saving import count_failed
from hpcmm.analysis.stored import MAX_DRAWS, RunLike, StoredRun, open_run
from hpcmm.diagnostics.convergence import RULES, rhat
from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.posterior.function import function_differences
from hpcmm.posterior.problem import Problem
from hpcmm.text import aligned, listed, number, plain

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset


MAX_RUNS = 50
_DIAGNOSTICS = {
    "max_rhat": ("R-hat", ".3f"),
    "min_ess": ("ESS", ",.0f"),
    "seconds": ("seconds", ",.0f"),
}
_SCORES = {
    "log_evidence": ("log evidence", ".2f"),
    "evidence_error": ("its error", ".2f"),
    "elpd_loo": ("elpd LOO", ".1f"),
    "elpd_error": ("its error", ".1f"),
    "elpd_difference": ("from best", ".1f"),
    "difference_error": ("its error", ".1f"),
}


@dataclass
class Comparison:
    """Prints as tables.

    Attributes:
        runs: a row for each run. Evidence and LOO are comparable only among runs with the same `data` number.
        areas: a row for each condition and observable, and a column for each run.
        marginals: a row for each parameter and run.
        seeds: for each set of runs of one problem, the largest R-hat over all their chains together.
        bands: each run's prediction.
    """

    runs: "DataFrame"
    areas: "DataFrame"
    marginals: "DataFrame"
    seeds: list[dict[str, Any]]
    notes: list[str]
    bands: dict[str, "Dataset"]
    stored: dict[str, StoredRun] = field(repr=False)

    @property
    def failed(self) -> int:
        """The draws that could not be solved, and are left out of the bands."""
        return count_failed(self.bands)

    def tables(self) -> dict[str, list[list[str]]]:
        """Formatted cells by title, the header first. Only scores of the same data share a table."""
        runs = [["run", "converged", "data", *(title for title, _ in _DIAGNOSTICS.values())]]
        scores: dict[str, list[list[str]]] = {}
        for name, row in self.runs.iterrows():
            runs.append([name, "yes" if row["converged"] else "NO", str(row["data"]), *_cells(row, _DIAGNOSTICS)])
            header = ["run", *(title for title, _ in _SCORES.values())]
            scores.setdefault(f"Evidence and LOO on data {row['data']}", [header]).append([name, *_cells(row, _SCORES)])
        areas = [["observable", *self.areas.columns]]
        for (condition, observable), row in self.areas.iterrows():
            label = observable if condition == courses.PLAIN else f"{observable}, {condition}"
            areas.append([label, *(number(value, ".1f") for value in row)])
        cells = {
            key: f"{row['median']:.3g} ({row['lower']:.3g}, {row['upper']:.3g})"
            for key, row in self.marginals.iterrows()
        }
        names = dict.fromkeys(name for name, _ in cells)
        marginals = [[name, *(cells.get((name, run), "-") for run in self.stored)] for name in names]
        return {
            "Medians and 95% intervals": [["parameter", *self.stored], *marginals],
            **({"Areas of the 95% bands": areas} if self.bands else {}),
            "Runs": runs,
            **scores,
        }

    def to_dict(self) -> dict[str, Any]:
        frames = {"runs": self.runs, "areas": self.areas, "marginals": self.marginals}
        records = {name: frame.reset_index().to_dict("records") for name, frame in frames.items()}
        return plain(records | {"seeds": self.seeds, "notes": self.notes})

    def __str__(self) -> str:
        parts = [f"{title}\n{aligned(rows)}" for title, rows in self.tables().items()]
        return "\n\n".join([*parts, "\n".join(self.notes)]).rstrip()

    __repr__ = __str__


def compare(
    paths: Sequence[RunLike],
    observables: str | Sequence[str] | None = None,
    *,
    conditions: courses.Conditions = None,
    normalize: bool = False,
    draws: int = 1000,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> Comparison:
    """Diagnostics, evidence, LOO, bands and marginals of each run, and R-hat across seeds.

    By default the bands are of whatever any run measured and the model has. The rest is as for `predict`.
    """
    from pandas import DataFrame, concat

    stored = _open(paths, trust_code)
    notes: list[str] = []

    def attempt(work: Callable[[], Any]) -> Any:
        try:
            return work()
        except InputError as error:
            notes.append(str(error))

    wanted = courses.as_names(observables)
    problems = {label: run.problem for label, run in stored.items() if not run.function}
    seen = courses.as_names([name for problem in problems.values() for name in courses.measured(problem)])
    rows, bands, scores = {}, {}, {}
    data: list[Problem | None] = []
    marginals: dict[tuple[str, str], dict[str, float]] = {}
    for label, run in stored.items():
        found = summary(run)
        if problem := problems.get(label):
            names = wanted or [n for n in seen if n in problem.network.names or n in courses.measured(problem)]
            options: dict = {"conditions": conditions, "normalize": normalize, "draws": draws, "pool": pool}
            solve = partial(predict, run, names, prior=False, **options)
            if (prediction := solve() if wanted or conditions else attempt(solve)) is not None:
                bands[label] = prediction
                if failed := count_failed(prediction):
                    notes.append(f"{label}: {failed:,} solves failed, and are left out of its bands.")
        marginals |= {(name, label): asdict(e) for name, e in (found.parameters | found.derived).items()}
        alike = [same_observations(problem, other) if problem and other else problem is other for other in data]
        if (group := [*alike, True].index(True)) == len(data):
            data.append(problem)
        row = dict.fromkeys(_DIAGNOSTICS | _SCORES, np.nan) | {"max_rhat": found.max_rhat, "min_ess": found.min_ess}
        row |= {"converged": found.converged, "seconds": found.status.seconds, "data": group + 1}
        if weighed := attempt(partial(evidence, run)):
            row |= {"log_evidence": weighed.log_evidence, "evidence_error": weighed.error}
        if problem and (score := attempt(partial(loo, run, draws=max(400, 2 * affordable_draws(problem)), pool=pool))):
            scores[label] = score
            row |= {"elpd_loo": score.elpd, "elpd_error": score.error, "unreliable_rows": score.unreliable}
            notes += _loo_notes(label, score, run)
        rows[label] = row
    _rank(rows, scores)
    notes[:0] = _bayes_factors({label: row for label, row in rows.items() if label in problems}, stored)
    if unconverged := [label for label, row in rows.items() if not row["converged"]]:
        notes.insert(0, f"Not converged, so do not rely on: {listed(unconverged, MAX_RUNS)}.")
    if len(stored) - len(problems) > 1:
        notes.append("hpcmm cannot see a function's data. Compare their evidence only if they score the same data.")
    if len(data) > 1:
        notes.append(
            "The runs fit different data, or censor or score them differently. "
            "Compare evidence and LOO only within one `data` number."
        )
    seeds = _across_seeds(stored, notes)
    areas = {label: found["area"].isel(source=0).to_series() for label, found in bands.items()}
    return Comparison(
        DataFrame.from_dict(rows, orient="index").rename_axis("run"),
        concat(areas, axis=1) if areas else DataFrame(),
        DataFrame.from_dict(marginals, orient="index").rename_axis(["parameter", "run"]),
        seeds,
        notes,
        bands,
        stored,
    )


def _open(paths: Sequence[RunLike], trust_code: bool) -> dict[str, StoredRun]:
    paths = paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]
    if not 1 <= len(paths) <= MAX_RUNS:
        raise InputError(f"{len(paths)} runs were given. Compare 1 to {MAX_RUNS}.")
    runs = [open_run(path, trust_code) for path in paths]
    if len({run.path.resolve() for run in runs}) < len(runs):
        raise InputError("A run is given twice. Give each once.")
    for run in runs:
        run.store.require_draws()
    names = [run.name for run in runs]
    return {run.name if names.count(run.name) == 1 else str(run.path): run for run in runs}


def _cells(row: Any, forms: Mapping[str, tuple[str, str]]) -> list[str]:
    return [number(row[key], form) for key, (_, form) in forms.items()]


def _loo_notes(label: str, score: Loo, run: StoredRun) -> list[str]:
    notes = []
    if score.unreliable:
        notes.append(
            f"{label}: LOO is unreliable for {score.unreliable} of {len(score.pointwise)} rows, "
            "whose Pareto k is too large."
        )
    if others := [name for name in run.problem.datasets if name not in score.data]:
        notes.append(f"{label}: LOO leaves out {listed(others)}, which does not factorise into rows.")
    return notes


def _rank(rows: Mapping[str, dict[str, Any]], scores: Mapping[str, Loo]) -> None:
    """Each run's elpd against the best on the same data. Rows are paired, which cancels most of the error."""
    for label, score in scores.items():
        rivals = [other for name, other in scores.items() if rows[name]["data"] == rows[label]["data"]]
        if len(rivals) > 1:
            gaps = score.pointwise - max(rivals, key=lambda other: other.elpd).pointwise
            rows[label] |= {"elpd_difference": float(gaps.sum()), "difference_error": sum_error(gaps)}


def _bayes_factors(rows: Mapping[str, dict[str, Any]], stored: Mapping[str, StoredRun]) -> Iterator[str]:
    """Each other model against the best on the same data."""
    known = {label: row for label, row in rows.items() if row["converged"] and row["evidence_error"] >= 0}
    for label, row in known.items():
        best = max(
            (name for name in known if known[name]["data"] == row["data"]), key=lambda n: known[n]["log_evidence"]
        )
        if best != label and not _is_same_problem(stored[best], stored[label]):
            error = float(np.hypot(known[best]["evidence_error"], row["evidence_error"]))
            yield bayes_factors.in_words(best, label, known[best]["log_evidence"] - row["log_evidence"], error)


def _across_seeds(stored: Mapping[str, StoredRun], notes: list[str]) -> list[dict[str, Any]]:
    groups: list[dict[str, StoredRun]] = []
    for label, run in stored.items():
        alike = (group for group in groups if _is_same_problem(run, next(iter(group.values()))))
        if (group := next(alike, None)) is None:
            groups.append({label: run})
        elif run.store.seed is not None and run.store.seed in [other.store.seed for other in group.values()]:
            notes.append(f"{label} repeats the seed {run.store.seed}, so it is no independent check.")
        else:
            group[label] = run
            if any(other.store.attributes.get("started_from_earlier") for other in group.values()):
                notes.append(f"With --start-from, {listed(list(group))} may have missed the same mode.")
    results = []
    for group in (group for group in groups if len(group) > 1):
        runs = list(group.values())
        length = min(min(run.length, MAX_DRAWS // run.store.chains) for run in runs)
        chosen = [(run.store, run.thinned(length * run.store.chains)) for run in runs]
        rhats = {
            name: rhat(np.concatenate([store.read("posterior", name, draws) for store, draws in chosen]))
            for name in runs[0].names
        }
        worst = list(rhats)[int(np.argmax(list(rhats.values())))]
        agree = bool(rhats[worst] <= (RULES["default"].max_rhat or 0))
        results.append({"runs": list(group), "max_rhat": rhats[worst], "parameter": worst, "agree": agree})
        notes.append(
            f"The seeds {listed(list(group))} {'agree' if agree else 'do NOT agree yet'}: R-hat over all "
            f"their chains reaches {number(rhats[worst], '.3f')}, for {worst}."
        )
    return results


def _is_same_problem(first: StoredRun, second: StoredRun) -> bool:
    if first.function or second.function:
        return not function_differences(first.bundle, second.bundle)
    return not first.problem.differences(second.problem.bundle())

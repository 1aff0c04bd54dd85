"""`check`: what a run would make of a scenario, before any time is spent on it."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.ode import Status
from hpcmm.onboarding.influence import uninformed
from hpcmm.pool import allotted_threads
from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.loading import load
from hpcmm.posterior.problem import Problem
from hpcmm.run.capacity import capacity
from hpcmm.run.settings import settle
from hpcmm.sampler import Sampler
from hpcmm.scenario.document import Document
from hpcmm.text import aligned, listed

MAX_DRAWS = 100_000

_DRAWS, _LEAST_DRAWS, _SOLVES = 300, 24, 20_000
_SHOWN_ROWS, _SHOWN_NAMES = 4, 12


@dataclass(frozen=True)
class Check:
    """Print it to read it.

    Attributes:
        sections: the lines under each heading.
        uninformed: each parameter that the data cannot inform, and why.
        failures: how many of the `draws` from the prior failed, by cause.
        seconds: a rough range for a run to converge on this machine.
        cores, seconds_on_cores: how many cores a run can use well, and that range on them.
    """

    sections: dict[str, list[str]]
    warnings: list[str] = field(default_factory=list)
    uninformed: dict[str, str] = field(default_factory=dict)
    draws: int = 0
    failures: dict[str, int] = field(default_factory=dict)
    seconds: tuple[float, float] | None = None
    cores: int | None = None
    seconds_on_cores: tuple[float, float] | None = None

    def __str__(self) -> str:
        sections = {**self.sections, "Look over": self.warnings}
        blocks = ["\n  ".join([heading, *lines]) for heading, lines in sections.items() if lines]
        step = "\nNext: `hpcmm optimize` shows whether the model can fit these data at all." * bool(self.draws)
        return "\n\n".join([*blocks, f"The scenario is valid.{step}"])


def check(
    scenario: Any, *, data_dir: str | os.PathLike | None = None, draws: int | None = None, seed: int = 0
) -> Check:
    """Validate a scenario, show how it is read, try `draws` from its prior, and estimate a run's cost.

    Raises:
        InputError: if it is not valid, or no draw has a likelihood.
    """
    if draws is not None and not 1 <= draws <= MAX_DRAWS:
        raise InputError(f"--draws is {draws}. Give from 1 to {MAX_DRAWS:,}.")
    if not isinstance(scenario, Problem) and (scenario := Document.read(scenario, data_dir)).is_selection:
        return _check_selection(scenario)
    problem, rng = load(scenario), np.random.default_rng(seed)
    settings = settle(problem, {})
    sampler = Sampler(problem.target(), settings, seed)
    draws = draws or int(np.clip(_SOLVES // problem.cells, _LEAST_DRAWS, _DRAWS))
    trials, failures = _try_prior(problem, draws, rng)
    reasons = uninformed(problem, rng)
    found = capacity(sampler)
    here, there = found.seconds_on(allotted_threads()), found.seconds_on(found.cores)

    network = problem.network
    sections = {
        f"Model {network.name}": [
            f"{len(network.species)} species, {len(network.reactions)} reactions",
            f"observables: {listed(network.observables, _SHOWN_NAMES)}",
        ],
        **{
            f"Population {name}": [f"{cells.size:,} cells from {cells.table.name}", *cells.table.notes]
            for name, cells in problem.populations.items()
            if name in problem.scenario.populations
            if cells.table
        },
        **{f"Data set {name}": list(_describe(data, problem)) for name, data in problem.datasets.items()},
        f"Sampled parameters ({len(problem.names)})": _priors(problem),
        "The data cannot inform": [f"{name}: {reason}" for name, reason in reasons.items()],
        "Draws from the prior": trials,
        "Cost": [
            f"solves an evaluation: {problem.cells:,}",
            f"on {_cores(allotted_threads())} here: roughly {_range(here)} to meet the '{settings.stop}' rule",
            f"it can use {_cores(found.cores)} well, and would take {_range(there)} on that many",
        ],
    }
    warnings = list(_warnings(problem, sum(failures.values()) / draws))
    return Check(sections, warnings, reasons, draws, failures, here, found.cores, there)


def _check_selection(document: Document) -> Check:
    from hpcmm.selection import load_study

    study = load_study(document)
    snapshots = [
        f"{tube.name}: {len(cells):,} cells" for tube, cells in zip(study.design.tubes, study.cells, strict=True)
    ]
    candidates = [f"{item.name}: {listed(item.parameters, _SHOWN_NAMES)}" for item in study.candidates]
    columns = f"columns: {listed(study.columns, _SHOWN_NAMES)}"
    return Check({"Snapshots": [columns, *snapshots], "Candidates": candidates}, study.notes)


def _describe(data: Dataset, problem: Problem) -> Iterator[str]:
    table, plan, measurement = data.table, data.plan, data.measurement
    yield f"{getattr(data.spec.kind, '__name__', data.spec.kind)} data from {table.name}"
    yield from table.notes
    others = len(problem.sources.tables[f"data.{data.name}"]) - len(table) - data.missing - data.held_out
    fates = f"{len(table):,} rows fitted, {data.missing:,} without a value, {data.held_out:,} held out"
    yield fates + f", {others:,} left out by `where`" * bool(others)
    yield f"compared with {listed(np.unique(np.concatenate(plan.observables)).tolist(), _SHOWN_NAMES)}"
    if scaling := [step for step in (data.spec.normalize, *data.steps) if step]:
        yield f"after rescaling by {', then '.join(scaling)}"
    for column in data.labels:
        yield f"{column}: {listed(list(dict.fromkeys(table.texts(column).tolist())), _SHOWN_NAMES)}"
    if data.spec.compares:
        lines = zip(table.lines[:_SHOWN_NAMES], plan.findings, strict=False)
        yield from (f"{table.row_word} {line}: {finding}" for line, finding in lines)
        return
    columns: dict[str, Any] = {table.row_word: table.lines, **plan.settings}
    if data.spec.time:
        unit = problem.scenario.simulation.time_unit
        columns["time"] = plan.times
        yield f"times from {plan.times.min():g} to {plan.times.max():g} {unit or 'model units'}"
    if any(plan.conditions):
        columns["condition"] = plan.conditions
    if np.ndim(observed := measurement.observed) == 1:
        columns["value"] = observed
        if labels := measurement.category_names:
            columns["value"] = [labels[int(code)] for code in observed]
            counts = Counter(columns["value"])
            yield f"categories in order: {', '.join(f'{label} ({counts[label]})' for label in labels)}"
    rows = zip(*(column[:_SHOWN_ROWS] for column in columns.values()), strict=True)
    yield from aligned([columns, *rows], left=True).splitlines()


def _priors(problem: Problem) -> list[str]:
    priors = problem.priors
    ends = np.sort(priors.quantiles(np.array([0.025, 0.975])), axis=0)
    rows = [(n, problem.nominal[n], *ends[:, i], priors.by_name[n].description) for i, n in enumerate(priors.names)]
    return aligned([("name", "nominal", "2.5%", "97.5%", "prior"), *rows], left=True).splitlines()


def _try_prior(problem: Problem, draws: int, rng: np.random.Generator) -> tuple[list[str], dict[str, int]]:
    sets = problem.priors.to_natural(problem.priors.draw(rng.random((draws, len(problem.names)))))
    blocks = np.array_split(np.vstack([problem.values(), problem.values(sets)]), 1 + draws * problem.cells // _SOLVES)
    scores, status = map(np.concatenate, zip(*(problem.log_likelihood(b) for b in blocks if len(b)), strict=True))
    codes = Counter(status[1:][status[1:] != 0].tolist())
    remedies = {code: f" {Status(code).remedy}" if code < len(Status) else "" for code in codes}
    causes = [f"{count} failed: {problem.causes[code]}.{remedies[code]}" for code, count in codes.most_common()]
    if not len(good := scores[1:][status[1:] == 0]):
        raise InputError(
            f"{problem.sources.name}: none of {draws} draws from the prior has a likelihood. "
            f"{' '.join(causes)} `hpcmm simulate` shows the trajectories."
        )
    lines = [
        f"{len(good)} of {draws} have a likelihood",
        f"log-likelihood: median {np.median(good):.6g} and best {good.max():.6g}",
        *causes,
        f"at the nominal values: {problem.causes[status[0]] if status[0] else f'{scores[0]:.6g}'}",
    ]
    return lines, {problem.causes[code]: count for code, count in codes.items()}


def _warnings(problem: Problem, failing: float) -> Iterator[str]:
    if failing > 0.2:
        yield f"{failing:.0%} of the prior has no likelihood, and so is ruled out. Check that it should be."
    used = {name.casefold() for data in problem.datasets.values() for name in data.plan.named_conditions}
    alike: dict[str, list[str]] = {}
    for name, spec in problem.scenario.conditions.items():
        if name.casefold() in used:
            alike.setdefault(repr(spec), []).append(name)
    for names in alike.values():
        if len(names) > 1:
            yield f"The conditions {listed(names, _SHOWN_NAMES)} are all the same. Say what each one sets."
    for name, data in problem.datasets.items():
        is_alike = data.measurement.category_names and len(set(data.measurement.observed.tolist())) == 1
        if is_alike and not data.spec.compares:
            yield f"Every row of {name} has the same category, which says next to nothing."


def _cores(count: int) -> str:
    return f"{count} core{'s' * (count > 1)}"


def _range(seconds: tuple[float, float]) -> str:
    return " to ".join(map(_duration, seconds))


def _duration(seconds: float) -> str:
    unit, size = next(pair for pair in (("h", 3600), ("min", 60), ("s", 1)) if seconds >= 2 * pair[1] or pair[1] == 1)
    return f"{max(1, round(seconds / size)):,} {unit}"

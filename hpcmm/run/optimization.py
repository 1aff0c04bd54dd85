"""`optimize`: from a scenario to its best fit."""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcmm.cluster import fail_together, stop_signals, world
from hpcmm.diagnostics.solver_auditor import SolverAuditor
from hpcmm.errors import InputError, warn
from hpcmm.optimization.climber import Climber
from hpcmm.optimization.local import Searches
from hpcmm.optimization.optima import summits
from hpcmm.optimization.result import AGREEMENT, BestFit, Optimum
from hpcmm.optimization.search import LEAST_HITS, SAME_VALUE, SLOTS, GlobalSearch
from hpcmm.outputs import check_file
from hpcmm.pool import Interruption, interruptible
from hpcmm.posterior.loading import load
from hpcmm.posterior.problem import Problem
from hpcmm.posterior.refinement import accurate_readings
from hpcmm.priors.densities import Priors
from hpcmm.run.agreement import require_same_command, require_same_problem
from hpcmm.run.progress import StatusLine
from hpcmm.run.resources import Resources, resources
from hpcmm.sampler.plan import require_dimension
from hpcmm.sampler.target import evaluate
from hpcmm.tables import write_csv

if TYPE_CHECKING:
    from distributed import Client

MAX_STARTS = 100_000
TIGHTER = 100  # the factor between the tolerances that search, polish and check
_LOOSEST_RTOL = 1e-4
_POLISHED_PACE, _MOST_POLISHING = 1e-5, 60
_SURPRISE = 1.0  # nats; if polishing gains more, the searches saw too little
_NEXT_TO = 0.01  # of a prior's reach
_GRACE = 5.0  # seconds for the last check, once a search has been stopped
_MOST_FAILED_STARTS = 10 * SLOTS


@dataclass(frozen=True)
class Job:
    """What one rank has to work with. `wish` gives its reason to stop, if it has one."""

    problem: Problem
    given: Resources
    wish: Callable[[], str | None]
    line: StatusLine
    started: float

    def climber(self, problem: Problem, priors: Priors | None = None) -> Climber:
        return Climber(partial(problem.target, priors=priors), self.given.pool, self.given.exchange, self.wish)

    def auditor(self, problem: Problem) -> SolverAuditor:
        return SolverAuditor(problem, self.given.pool, self.given.exchange, bool)


def optimize(
    scenario: Any,
    out: str | os.PathLike | None = None,
    *,
    seed: int = 0,
    starts: int | None = None,
    max_time: float | None = None,
    report: str | os.PathLike | None = None,
    data_dir: str | Path | None = None,
    workers: int = 0,
    client: "Client | None" = None,
    scheduler_file: str | os.PathLike | None = None,
    progress: bool = True,
    started: float | None = None,
) -> BestFit:
    """The parameters with the highest posterior density.

    Under an MPI launcher every rank makes the same call, and gets the same result. SIGUSR1, SIGTERM and Ctrl-C return
    the best fit so far.

    Args:
        out, report: a CSV file for the best fit, and an HTML file for a page on it.
        starts: make so many local searches. By default they go on until the best value has been found repeatedly.
        max_time: seconds from `started`, a `time.monotonic()` reading; by default from this call.
        workers, client, scheduler_file: a Dask pool; see `resources`.
    """
    pool = workers, client, scheduler_file
    options: dict = {"seed": seed, "starts": starts, "max_time": max_time, "progress": progress, "started": started}
    return carry_out(
        "best fit", lambda job: best_fit(job, seed, starts), scenario, data_dir, out, report, pool, **options
    )


def carry_out(
    command: str,
    work: Callable[[Job], Any],
    scenario: Any,
    data_dir: str | Path | None,
    out: str | os.PathLike | None,
    report: str | os.PathLike | None,
    pool: tuple[int, Any, Any],
    *,
    max_time: float | None,
    progress: bool,
    started: float | None,
    **options: Any,
) -> Any:
    """Check the input, do the `work` on all ranks, and write its result."""
    started = started or time.monotonic()
    if out is not None and Path(out).suffix in (".html", ".htm") and report is None:
        out, report = None, out
    with ExitStack() as stack, fail_together():
        everyone, result = world(), None
        with everyone.refusing_together():
            if max_time is not None and not max_time > 0:
                raise InputError(f"--max-time is {max_time}. Give a number of seconds above 0.")
            if options["seed"] < 0 or not 1 <= (1 if options["starts"] is None else options["starts"]) <= MAX_STARTS:
                raise InputError(f"Give a --seed from 0, and --starts from 1 to {MAX_STARTS:,}.")
            problem = load(scenario, data_dir).loosened(_LOOSEST_RTOL)
            require_dimension(len(problem.target().solved))
            tables = [table.name for table in problem.sources.tables.values()]
            for path, kind, *suffixes in (
                (out, command, ".csv"),
                (report, "page", ".html", ".htm"),
            ):
                if path is not None:
                    check_file(path, str(kind), *map(str, suffixes), inputs=tables)
        signals, deadline = stack.enter_context(stop_signals()), started + (max_time or math.inf)
        require_same_command(everyone, command, out, **options, workers=pool[0])
        require_same_problem(everyone, problem)
        with resources(*pool, SLOTS) as given, StatusLine(progress and everyone.rank == 0) as line:
            if given:
                problem = problem.with_precision(SolverAuditor(problem, given.pool, given.exchange, bool).for_start())

                def wish() -> str | None:
                    return signals.received or ("max-time" if time.monotonic() >= deadline else None)

                with given.exchange.refusing_together():
                    result = work(Job(problem, given, wish, line, started))
        result = everyone.broadcast(result)
    if everyone.rank == 0 and result:
        if out is not None:
            write_csv(result.to_frame(), Path(out))
        if report is not None:
            from hpcmm.reports.reporting import report as write_page

            write_page(result, report)
        if not result.converged:
            warn(f"{problem.name}: the {command} has not converged. Its verdict says why.")
    return result


def best_fit(job: Job, seed: int, starts: int | None) -> BestFit:
    problem, simulation = job.problem, job.problem.scenario.simulation

    def tighter(loose: Problem) -> Problem:
        return loose.with_precision(loose.precision.tighter(TIGHTER))

    def begin() -> GlobalSearch:
        return GlobalSearch(job.climber(problem), tighter(problem).target(job.given.pool), seed, starts)

    search = begin()
    while True:
        _search(job, search)
        exact, best, point = tighter(problem), search.best, search.ends.points[search.ends.values.argmax()]
        if not search.climber.stopped_by:
            steps = _NEXT_TO * np.diag(problem.priors.reach(point[None])[0])
            around = np.clip(point + np.vstack([steps, -steps]), *problem.priors.bounds)
            needed = job.auditor(problem).for_fits(point[None], around, _SURPRISE)
            if needed != problem.precision:  # The searches saw another landscape.
                problem = problem.with_precision(needed)
                search = begin()
                search.searches.points[0], search.searches.values[0] = point, best
                continue
        polished = _polished(job, exact, point[None], search.climber.stopped_by)
        log_likelihood, check = _checked(exact, polished, _GRACE if search.climber.stopped_by else math.inf)
        finer = exact.precision.finer(simulation) if exact.grid_is_approximate else exact.precision
        if abs(check) > AGREEMENT and not search.climber.stopped_by:
            exact = tighter(exact.with_precision(finer))
            log_likelihood, check = _checked(exact, polished := _polished(job, exact, polished, None))
        value = log_likelihood + problem.priors.log_density(polished)[0]
        if value < best + _SURPRISE or starts or search.climber.stopped_by or problem.rtol <= 1e-7:
            break
        problem = problem.with_precision(problem.precision.tighter(10))
        search.climber = job.climber(problem)
        search.add(Searches.starting(polished)._replace(values=np.array([value])), np.array([best]))

    priors, ends, names = problem.priors, search.ends, np.array(problem.names)

    def optimum(point: np.ndarray, log_likelihood: float, count: int, loose: np.ndarray) -> Optimum:
        parameters = dict(zip(problem.names, _natural(priors, point), strict=True))
        log_posterior = float(log_likelihood + priors.log_density(point[None])[0])
        return Optimum(parameters, float(log_likelihood), log_posterior, count, names[loose].tolist())

    first, *others = summits(search)
    optima = [optimum(polished[0], log_likelihood, len(first.ends), first.loose)]
    for some, loose in others:
        point = ends.points[some[0]]
        optima.append(optimum(point, ends.values[some[0]] - priors.log_density(point[None])[0], len(some), loose))
    found, solved = int(search.at_best.sum()), np.isfinite(ends.values)
    return BestFit(
        **vars(optima[0]),
        times_found=found,
        from_elsewhere=search.independent_hits,
        starts=len(solved),
        failed=int((~solved).sum()),
        stopped_by=search.climber.stopped_by
        or ("starts" if starts else "repeats" if found >= LEAST_HITS else "patience"),
        seconds=time.monotonic() - job.started,
        at_bounds=names[(polished == priors.bounds).any(axis=0)].tolist(),
        rtol=exact.rtol,
        check=check,
        optima=optima,
        values=np.sort(ends.values[solved])[::-1].tolist(),
        problem=exact,
    )


def _search(job: Job, search: GlobalSearch) -> None:
    while not (search.is_done or search.climber.stopped_by):
        search.advance()
        count, best = len(search.ends.values), max(search.best, search.searches.values.max(initial=-np.inf))
        hits = search.at_best.sum() * (best <= search.best + SAME_VALUE)
        job.line.show("search", f"{count:,} searches ended  best log posterior {best:.2f}  found {hits:,} times")
        if count >= _MOST_FAILED_STARTS and np.isneginf(best):
            break
    if search.climber.stopped_by and search.searches.values.max(initial=-np.inf) > search.best:
        search.add(search.leader, np.array([search.best]))
    if np.isneginf(search.best):
        raise InputError(
            f"{job.problem.name}: none of {len(search.ends.values):,} searches found a finite likelihood. "
            "`hpcmm check` says why draws from the prior fail."
        )


def _polished(job: Job, problem: Problem, point: np.ndarray, stopped_by: str | None) -> np.ndarray:
    if not stopped_by:
        job.line.show("polish", f"at rtol {problem.rtol:g}")
        job.climber(problem).finish(searches := Searches.starting(point, damping=0.1), _POLISHED_PACE, _MOST_POLISHING)
        return searches.points
    return point


def _checked(problem: Problem, point: np.ndarray, seconds: float = math.inf) -> tuple[float, float]:
    """The log-likelihood by a tighter and checked solve, and its difference from the problem's own, or NaN."""
    exact, values = problem.with_precision(problem.precision.tighter(TIGHTER)), problem.values_at(point)
    usual, checked, deadline = evaluate(problem.target(), point)[0][0], math.nan, time.monotonic() + seconds
    with suppress(Interruption), interruptible(lambda: time.monotonic() > deadline):
        checked = exact.score_solved(values, *accurate_readings(exact, values))[0][0]
    return float(checked if np.isfinite(checked) else usual), float(checked - usual)


def _natural(priors: Priors, point: np.ndarray) -> list[float]:
    """Rounding must not put a value at a bound beyond it."""
    limits = np.transpose([(prior.lower, prior.upper) for prior in priors.by_name.values()])
    return np.clip(priors.to_natural(point), *limits).tolist()

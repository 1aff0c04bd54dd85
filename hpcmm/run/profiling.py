"""`profile`: from a scenario to the profile likelihood of each parameter."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from hpcmm.errors import InputError, suggest
from hpcmm.optimization.local import Searches
from hpcmm.optimization.profiles import Trace, envelope, interval, trace
from hpcmm.optimization.result import AGREEMENT, Profile, Profiles
from hpcmm.priors.densities import Priors
from hpcmm.priors.shapes import UNIFORM
from hpcmm.run.optimization import TIGHTER, Job, best_fit, carry_out

if TYPE_CHECKING:
    from distributed import Client

_TAIL = 1e-9  # of a prior without bounds, which a profile leaves out
_MOST_OPTIMA, _MOST_ATTEMPTS = 4, 4
_HIGHER = 0.02  # nats


def profile(
    scenario: Any,
    parameters: str | Sequence[str] | None = None,
    out: str | os.PathLike | None = None,
    *,
    level: float = 0.95,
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
) -> Profiles:
    """Profile likelihoods and their intervals, from the best fits. The priors only give the range of each parameter.

    Args:
        parameters: by default all that have priors.
        out, report: a CSV file for the profiles' points, and an HTML file for a page on them.
        level: of the intervals. The rest is as for `optimize`.
    """
    if not 0.5 <= level < 1:
        raise InputError(f"The level is {level}. Give a probability from 0.5 to below 1, such as 0.95.")
    names = list(dict.fromkeys([parameters] if isinstance(parameters, str) else parameters or ()))

    def work(job: Job) -> Profiles:
        for name in (name for name in names if name not in job.problem.names):
            raise InputError(
                f"{job.problem.name}: no parameter '{name}' has a prior. {suggest(name, job.problem.names)}"
            )
        return _profiles(job, names or job.problem.names, level, seed, starts)

    pool = workers, client, scheduler_file
    options: dict = {"seed": seed, "starts": starts, "max_time": max_time, "progress": progress, "started": started}
    return carry_out("profile", work, scenario, data_dir, out, report, pool, parameter=names, level=level, **options)


def _profiles(job: Job, names: Sequence[str], level: float, seed: int, starts: int | None) -> Profiles:
    fit, threshold = best_fit(job, seed, starts), float(chdtri(1, 1 - level) / 2)
    problem = fit.problem.with_precision(rtol=max(fit.rtol, job.problem.rtol / TIGHTER))
    marginals = problem.priors.marginals
    points = marginals.from_natural(np.array([list(optimum.parameters.values()) for optimum in fit.optima]))
    priors = _even(marginals, points)
    points, indices = points.clip(*priors.bounds), [problem.names.index(name) for name in names]
    constant, paths = priors.log_density(points[:1])[0], list[Trace]()

    def show(paths: list[Trace]) -> None:
        job.line.show("profile", f"{sum(path.state != 'going' for path in paths):,} of {len(paths):,} paths ended")

    for _ in range(_MOST_ATTEMPTS):
        climber = job.climber(problem, priors)
        climber.finish(optima := Searches.starting(points, damping=0.1), 1e-5, 200)
        optima = _distinct(optima, threshold, priors)
        paths = trace(climber, optima, indices, threshold, show)
        # Along a profile a better fit may turn up, from which they must all start again. So they must
        # if they need more precision.
        value, point = max((pair for p in paths for pair in zip(p.values, p.points, strict=True)), key=lambda x: x[0])
        if climber.stopped_by:
            break
        tips = np.array([point, *(path.points[-1] for path in paths if path.values[-1] < value - threshold)])
        unsolved = np.array([path.unsolved for path in paths if path.unsolved is not None]).reshape(-1, len(point))
        tips, unsolved = (problem.priors.from_natural(priors.to_natural(some)) for some in (tips, unsolved))
        needed = job.auditor(problem).for_fits(tips, unsolved, AGREEMENT)
        if value < optima.values.max() + _HIGHER and needed == problem.precision:
            break
        points, problem = np.vstack([point, optima.points]), problem.with_precision(needed)

    profiles = {}
    for name, index in zip(names, indices, strict=True):
        if all(path.state != "going" for path in paths if path.index == index) and np.isfinite(value):
            places, values = envelope([path for path in paths if path.index == index])
            one = marginals.only([index])
            ends = [point[index], *interval(places, value - values, threshold)]
            estimate, lower, upper = (None if x is None else one.to_natural(np.array([x])).item() for x in ends)
            curve = one.to_natural(places[:, None])[:, 0].tolist(), (values - constant).tolist()
            lost = {path.side for path in paths if path.state == "lost"}
            complete = not any(end is None and (index, up) in lost for end, up in ((lower, False), (upper, True)))
            profiles[name] = Profile(estimate or 0.0, lower, upper, complete, *curve)
    highest = float(value - constant) if np.isfinite(value) else fit.log_likelihood
    return Profiles(profiles, highest, level, threshold, climber.stopped_by, fit)


def _even(priors: Priors, points: np.ndarray) -> Priors:
    """Even in the same coordinates, over all of a prior's range that is of any account, and around these points."""
    tails = np.sort(priors.draw(np.outer([_TAIL, 1 - _TAIL], np.ones(len(priors.names)))), axis=0)
    low, high = np.minimum(tails[0], points.min(axis=0)), np.maximum(tails[1], points.max(axis=0))
    low, high = np.clip([low - priors.spread, high + priors.spread], *priors.bounds)
    lower, upper = priors.to_natural(np.array([low, high]))
    return Priors(
        {
            name: replace(prior, form=UNIFORM, shift=low[i], stretch=high[i] - low[i], lower=lower[i], upper=upper[i])
            for i, (name, prior) in enumerate(priors.by_name.items())
        }
    )


def _distinct(optima: Searches, threshold: float, priors: Priors) -> Searches:
    """The best few that are within the threshold, and not at one place."""
    kept: list[int] = []
    for row in np.argsort(-optima.values, kind="stable").tolist():
        offsets = np.abs(optima.points[kept] - optima.points[row]) / priors.reach(optima.points[row])
        if not kept or (optima.values[row] > optima.values.max() - threshold and (offsets.max(axis=1) > 0.01).all()):
            kept.append(row)
    return optima.only(kept[:_MOST_OPTIMA])

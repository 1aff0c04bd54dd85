"""`advise`: which measurement would narrow a prediction most?

If a measurement y is made, the prediction T keeps the variance Var(T | y). Before it is made, one expects

    E Var(T | y) = E (T - E[T | y])^2.

Each posterior draw in turn plays the truth and gives a noisy y. E[T | y] is the mean of T over the other
chains' draws, weighted by their likelihood of that y. Leaving the whole chain out keeps a draw's neighbours
from giving the answer away, so too few draws understate a gain and do not invent one.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.analysis import courses
from hpcmm.analysis.stored import RunLike, StoredRun, open_run
from hpcmm.errors import InputError
from hpcmm.pool import Pool

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_DRAWS, MAX_CANDIDATES = 4000, 5000
FEWEST_DRAWS, _TIMES = 100, 12


def advise(
    path: RunLike,
    target: str,
    *,
    condition: str | None = None,
    set: Mapping[str, float | str] | None = None,
    at: float | None = None,
    normalize: bool = False,
    candidates: str | Sequence[str] | None = None,
    times: ArrayLike | None = None,
    conditions: courses.Conditions = None,
    noise: float = 0.1,
    relative: bool = False,
    draws: int = 1000,
    seed: int = 0,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> "DataFrame":
    """Candidate measurements, the best first. `narrowing` is the expected fall in the target's rms spread.

    Args:
        target: an observable, a formula or a sampled parameter.
        condition, set, at, normalize: the target's condition, further settings, one time in place of the
            whole course, and whether the course is scaled from 0 to 1.
        candidates, times, conditions: what could be measured. By default each of the model's observables, at
            12 even times, under each of the scenario's conditions.
        noise: the standard deviation of a measurement, as a share of that observable's typical peak.
        relative: measurements give the course scaled from 0 to 1, as a reporter or a blot does.
    """
    from pandas import DataFrame

    run = open_run(path, trust_code)
    problem = run.problem
    if not 0 < noise < np.inf:
        raise InputError(f"The noise is {noise}. Give a share above zero, such as 0.1.")
    points = run.sample(draws)
    if not FEWEST_DRAWS <= len(points) <= MAX_DRAWS:
        raise InputError(
            f"Advice takes {FEWEST_DRAWS} to {MAX_DRAWS:,} draws, not {len(points):,}. "
            "Change --draws, or let the run go on."
        )
    names = courses.as_names(candidates) or list(problem.network.observables) or courses.measured(problem)
    chosen = courses.setups(problem, conditions)
    grid = courses.time_axis(problem, chosen, None)
    even = grid[np.linspace(0, len(grid) - 1, _TIMES + 1).round().astype(int)[1:]]
    when = courses.time_axis(problem, chosen, np.unique(even if times is None else np.asarray(times, float)))
    if (count := len(names) * len(chosen) * len(when)) > MAX_CANDIDATES:
        raise InputError(f"That makes {count:,} candidates; the limit is {MAX_CANDIDATES:,}. Name fewer.")

    wanted = _target(run, points, target, condition, set, at, normalize, pool)
    order = np.arange(len(points))
    chains = order % run.store.chains if run.store.chains > 1 else 4 * order // len(order)  # or a lone one's quarters
    errors = np.random.default_rng(seed).standard_normal(len(points))
    axis, rows = np.union1d(grid, when), []
    failed = int(np.isnan(wanted).all(axis=1).sum())
    courses.warn_if_left_out(failed, len(points), f"{run.name}, the target {target}")
    for label, setup in chosen.items():
        solved = courses.solve_courses(problem, points, names, setup, axis, pool=pool)
        failed += (lost := int(np.isnan(solved).all(axis=(1, 2)).sum()))
        courses.warn_if_left_out(lost, len(points), f"{run.name}, the candidates of {label}")
        solved = courses.min_max(solved) if relative else solved
        for name, course in zip(names, solved.swapaxes(0, 1), strict=True):
            peaks = np.fmax.reduce(np.abs(course), axis=1)
            sd = noise * float(np.median(peaks[peaks > 0])) if (peaks > 0).any() else np.nan
            for time in when[when >= setup.protocol.start]:
                values = course[:, np.searchsorted(axis, time)]
                gain = narrowing(wanted, values / sd, errors, chains) if sd > 0 or lost == len(points) else 0.0
                rows.append((name, label, time, gain, sd))
    table = DataFrame(rows, columns=["observable", "condition", "time", "narrowing", "sd"])
    table = table.sort_values("narrowing", ascending=False, kind="stable", ignore_index=True)
    table.attrs |= {"target": target, "converged": run.store.status.converged, "draws": len(points), "failed": failed}
    run.warn_if_unconverged()
    return table


def narrowing(target: np.ndarray, signal: np.ndarray, errors: np.ndarray, chains: np.ndarray) -> float:
    """1 - sqrt(E Var(T | y) / Var T), for T (draw, any) and y = signal + errors, in noise SDs."""
    good = np.isfinite(signal) & np.isfinite(target).all(axis=1)
    target, signal, errors, chains = target[good], signal[good], errors[good], chains[good]
    if len(np.unique(chains)) < 2:
        return np.nan
    before = after = 0.0
    for chain in np.unique(chains):
        own = chains == chain
        distances = ((signal + errors)[own, None] - signal[~own]) ** 2
        weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / 2)
        estimates = weights @ target[~own] / weights.sum(axis=1, keepdims=True)
        before += ((target[own] - target[~own].mean(axis=0)) ** 2).sum()
        after += ((target[own] - estimates) ** 2).sum()
    return max(0.0, float(1 - np.sqrt(after / before))) if before else np.nan


def _target(
    run: StoredRun,
    points: np.ndarray,
    target: str,
    condition: str | None,
    changes: Mapping[str, float | str] | None,
    at: float | None,
    normalize: bool,
    pool: Pool | None,
) -> np.ndarray:
    """(draw, any) values whose summed variance is to shrink. A parameter is in its prior's coordinate."""
    if target in run.names:
        values = run.priors.marginals.from_natural(points)[:, [run.names.index(target)]]
    else:
        chosen = courses.setups(run.problem, condition, changes)
        if len(chosen) > 1:
            raise InputError(f"Say under which condition to predict {target}: one of {', '.join(chosen)}.")
        axis = courses.time_axis(run.problem, chosen, None)
        if at is not None:
            axis = courses.time_axis(run.problem, chosen, np.union1d(axis, at))
        (setup,) = chosen.values()
        values = courses.solve_courses(run.problem, points, [target], setup, axis, pool=pool)[:, 0]
        values = courses.min_max(values) if normalize else values
        values = values if at is None else values[:, axis == at]
    known = values[np.isfinite(values).all(axis=1)]
    if len(known) < 2 or not np.ptp(known, axis=0).max() > 1e-12 * np.abs(known).max():
        raise InputError(f"{target} does not vary over the posterior, or is undefined. Choose another target.")
    return values

"""Each parameter's estimate and diagnostics. One parameter's draws are in memory at a time."""

import numpy as np

from hpcmm.analysis.stored import StoredRun
from hpcmm.diagnostics import convergence
from hpcmm.diagnostics.findings import Apart, Estimate
from hpcmm.priors.densities import Priors

_LEVELS = (np.arange(4001) + 0.5) / 4001
_DERIVED_DRAWS = 20_000
_LEAST_DRAWS_TO_BE_APART = 20


def estimate(draws: np.ndarray, prior: Priors | None = None) -> Estimate:
    """Of (chain, draw) values. `prior` holds that one parameter."""
    with np.errstate(all="ignore"):
        learned = []
        if prior:
            before, after = prior.draw(_LEVELS[:, None]), prior.from_natural(draws[..., None])
            learned = [1 - after.var() / before.var(), (after.mean() - before.mean()) / before.std()]
        tests = (convergence.worst_gelman_rubin, convergence.rhat, convergence.ess_bulk, convergence.ess_tail)
        spread = [draws.mean(), draws.std(), *np.quantile(draws, [0.5, 0.025, 0.975])]
        return Estimate(*map(float, [*spread, *(test(draws) for test in tests), *learned]))


def prior_quantiles(priors: Priors) -> np.ndarray:
    """(quantile, parameter) evenly spaced in probability, in natural units."""
    return priors.quantiles(_LEVELS)


def estimate_parameters(run: StoredRun) -> tuple[dict[str, Estimate], list[Apart]]:
    density = run.read("lp", "sample_stats")
    heights = np.median(density, axis=1)
    best, estimates = int(heights.argmax()), {}
    missing = {"log density": _misses(density, best)}
    for name in run.names:
        draws = run.read(name)
        estimates[name] = estimate(draws, Priors({name: run.priors.marginals.by_name[name]}))
        missing[name] = _misses(draws, best)
    apart = [
        Apart(chain, names, float(heights[best] - heights[chain]))
        for chain in range(len(heights))
        if (names := [name for name, misses in missing.items() if misses[chain]])
    ]
    return estimates, apart if run.length >= _LEAST_DRAWS_TO_BE_APART else []


def derived_draws(run: StoredRun) -> dict[str, np.ndarray]:
    """(chain, draw) each derived quantity that varies, on evenly thinned draws."""
    problem, chosen = run.problem, run.thinned(_DERIVED_DRAWS)
    if not problem.derived(problem.values()):
        return {}
    derived = problem.derived(problem.values(run.store.points(chosen).reshape(-1, len(run.names))))
    return {name: values.reshape(-1, len(chosen)) for name, values in derived.items() if np.ptp(values) > 0}


def _misses(draws: np.ndarray, best: int) -> np.ndarray:
    low, high = np.quantile(draws, [0.1, 0.9], axis=1)
    return (low > high[best]) | (high < low[best])

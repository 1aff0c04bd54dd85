"""Effective draws for each likelihood evaluation and each CPU second: our sampler, PyDREAM and emcee.

All three get the same likelihood and the same budget of evaluations, hot chains' included, and are judged on every
state of the latter half. The usual ESS is at least about the number of chains even if none moves, which flatters an
ensemble of stuck walkers. So each is also held against a separate, converged run: an error of z standard deviations
in a mean is what 1 / z^2 independent draws would usually give. PyDREAM is run if it is installed (the `pydream`
extra).
"""

import argparse
import contextlib
import io
import resource
import runpy
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import hpcmm
from benchmarks import peers
from hpcmm.analysis import Densities
from hpcmm.diagnostics.convergence import ess_bulk, rhat
from hpcmm.pool import limit_threads
from hpcmm.sampler import Sampler, Settings
from hpcmm.store import RunStore
from tests.support import aearm


def ours(problem, budget, seed):
    sampler, kept = Sampler(problem.target(), Settings(thin=1), seed), []
    while sampler.statistics()["evaluations"] < budget:
        kept.append(sampler.run_round().points)
    return np.concatenate(kept, axis=1), sampler.statistics()["evaluations"]


def starts(densities, count, rng):
    """Draws from the prior that have a finite likelihood, as our own chains start from."""
    points = densities.draw(10 * count, rng.integers(2**32))
    return points[np.isfinite(densities.log_likelihood(points))][:count]


def by_emcee(problem, budget, seed):
    """Its default stretch move, with the whole half-ensemble in one batch."""
    import emcee

    densities, size, used = Densities(problem), len(problem.names), 0

    def log_posterior(points):
        nonlocal used
        used += int(np.isfinite(densities.log_prior(points)).sum())
        return densities.log_posterior(points)

    sampler = emcee.EnsembleSampler(4 * size, size, log_posterior, vectorize=True)
    sampler.random_state = np.random.RandomState(seed).get_state()
    state = starts(densities, 4 * size, np.random.default_rng(seed))
    while used < budget:
        state = sampler.run_mcmc(state, 200, skip_initial_state_check=True)
    return sampler.get_chain().swapaxes(0, 1), used


def by_pydream(problem, budget, seed):
    """The paper's settings. It runs a process for each chain, and every step is one evaluation."""
    from pydream.core import run_dream

    densities, rng = Densities(problem), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        chains, _ = run_dream(
            densities.pydream_parameters(),
            densities.log_likelihood,
            nchains=4,
            niterations=budget // 4,
            start=list(starts(densities, 4, rng)),
            start_random=False,
            nCR=25,
            gamma_levels=8,
            adapt_gamma=True,
            p_gamma_unity=0.1,
            save_history=False,
            verbose=False,
        )
    return np.array(chains), budget


def cpu_seconds():
    """Of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def pysb_solve_seconds():
    """One solve at the paper's settings: the least that an evaluation costs PyDREAM on PySB."""
    model, draws = runpy.run_path(str(aearm.MODEL))["model"], {"L_0": np.full(20, 3000.0)}
    solve = peers.pysb_peer(model, aearm.OBSERVABLES, aearm.TIMES, draws)
    return peers.best_time(lambda: solve(1e-3, 1e-6), 2)[0] / 20


def reference(problem, store):
    """The posterior's means and standard deviations, in the sampler's coordinates. A finished store is reused."""
    run = RunStore(hpcmm.calibrate(problem, store, progress=False))
    points = problem.priors.from_natural(run.points(run.judged))
    return points.mean(axis=(0, 1)), points.std(axis=(0, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", type=Path, default=[aearm.FOLDER / "fluorescence.toml"])
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"), help="where the reference runs are kept")
    parser.add_argument("--evaluations", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1, help="not 0, which the reference run has")
    samplers = {"hpcmm": ours, "emcee": by_emcee} | ({"PyDREAM": by_pydream} if find_spec("pydream") else {})
    parser.add_argument("--only", nargs="+", choices=samplers, default=list(samplers))
    options = parser.parse_args()
    print("| posterior | sampler | evaluations | CPU s | R-hat | least ESS | worst error, SD | draws that is worth |")
    print("|---" * 8 + "|")
    for path in options.scenarios:
        problem = hpcmm.load(path, options.data_dir)
        means, deviations = reference(problem, options.out / f"{path.stem}-reference.zarr")
        for name in options.only:
            started = cpu_seconds()
            with limit_threads(1):
                draws, used = samplers[name](problem, options.evaluations, options.seed)
            seconds, latter = cpu_seconds() - started, np.moveaxis(draws[:, draws.shape[1] // 2 :], 2, 0)
            error = np.abs((latter.mean(axis=(1, 2)) - means) / deviations).max()
            quality = f"{max(map(rhat, latter)):.2f} | {min(map(ess_bulk, latter)):.0f} | {error:.2f} | {error**-2:.1f}"
            print(f"| {path.stem} | {name} | {used:,} | {seconds:.0f} | {quality} |", flush=True)
            if name == "PyDREAM" and path.parent.resolve() == aearm.FOLDER.resolve() and find_spec("Cython"):
                seconds += used * pysb_solve_seconds()
                print(f"| {path.stem} | PyDREAM on PySB | {used:,} | {seconds:,.0f}, projected | {quality} |")


if __name__ == "__main__":
    main()

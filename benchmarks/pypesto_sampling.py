"""The least ESS for each CPU second, against pyPESTO's adaptive parallel tempering on AMICI, on one core.

Both sides get the same CPU time, and are judged on the latter half of their draws by the same estimates. Ours includes
warm-up and the search for modes. pyPESTO starts from its own best fit, whose search is not counted.
It needs the environment of `against_pypesto`.
"""

import argparse
import logging
import tempfile
import time
from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pypesto.optimize
import pypesto.sample
from threadpoolctl import threadpool_limits

import hpcmm
from benchmarks.against_pypesto import cpu_seconds, fides, peer_of, set_rtol
from benchmarks.published import BEST, NEAR, add_arguments, yaml_of
from hpcmm.diagnostics.convergence import RULES, Rule, ess_bulk, ess_tail
from hpcmm.pool import limit_threads

RUNGS = 4


def least_ess(draws):
    """Of (chain, draw, parameter)."""
    return np.nanmin([estimate(one) for one in np.moveaxis(draws, 2, 0) for estimate in (ess_bulk, ess_tail)])


def ours(file, seconds):
    with tempfile.TemporaryDirectory() as folder, patch.dict(RULES, default=Rule(min_ess=np.inf)):
        spent, run = cpu_seconds(lambda: hpcmm.calibrate(file, f"{folder}/r.zarr", max_time=seconds, progress=False))
        store = hpcmm.open_run(run.path).store
        return least_ess(store.points(store.judged)), spent


def their_best_fit(peer, goal, seconds):
    set_rtol(peer, 1e-6, 1e-12)
    best, deadline = (np.inf, None), time.process_time() + seconds
    while -best[0] < goal and time.process_time() < deadline:
        with suppress(ValueError):
            (found,) = pypesto.optimize.minimize(peer, fides(), n_starts=1, progress_bar=False).optimize_result.list
            best = min(best, (found.fval, found.x), key=lambda pair: pair[0])
    return -best[0], peer.get_reduced_vector(best[1])


def theirs(peer, start, seconds):
    """At the tolerance with which our runs begin."""
    set_rtol(peer, 1e-3, 1e-12)
    quiet = {"show_progress": False}
    inner = pypesto.sample.AdaptiveMetropolisSampler(options=quiet)
    options = quiet | {"warm_start_parallel_chains": 1.0}
    sampler = pypesto.sample.AdaptiveParallelTemperingSampler(internal_sampler=inner, n_chains=RUNGS, options=options)
    # `sample` starts its ladder's adaptation anew in each call, so the time is kept from within one.
    began, adjust = time.process_time(), sampler.adjust_betas

    def watched(*arguments):
        adjust(*arguments)
        if time.process_time() - began > seconds:
            raise TimeoutError

    sampler.adjust_betas = watched
    sampler.initialize(peer, start)
    with suppress(TimeoutError):
        sampler.sample(10**9)
    draws = np.array(sampler.samplers[0].trace_x)
    return least_ess(draws[None, len(draws) // 2 :]), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, ["Bruno", "Crauste", "Sneyd"])
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--models", default=tempfile.gettempdir(), help="where AMICI keeps what it compiles")
    given = parser.parse_args()
    logging.disable(logging.CRITICAL)
    print("| problem | our least ESS | CPU s | pyPESTO's start | its least ESS | CPU s | ratio |")
    print("|---" * 7 + "|")
    for name in given.names:
        np.random.seed(0)
        peer = peer_of(file := yaml_of(given.folder, name), f"{given.models}/amici/{name}")
        height, start = their_best_fit(peer, BEST[name] - NEAR, given.seconds)
        (own, spent), (other, their_spent) = ours(file, given.seconds), theirs(peer, start, given.seconds)
        cells = f"{own:,.0f} | {spent:.0f} | {height:.1f} | {other:.1f} | {their_spent:.0f}"
        print(f"| {name} | {cells} | {own / spent / (other / their_spent):.0f}x |", flush=True)


if __name__ == "__main__":
    with limit_threads(1), threadpool_limits(1):
        main()

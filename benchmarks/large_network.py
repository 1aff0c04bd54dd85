"""A 356-species network: the cost of compiling it, and a batch against libRoadRunner at equal accuracy."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hpcmm
from benchmarks.peers import ACCURACY, best_time, roadrunner_peer
from hpcmm.network import load_network
from hpcmm.ode import DEFAULT_RTOL
from hpcmm.pool import limit_threads
from tests.support.lsoda import errors

MODEL = Path(__file__).parents[1] / "tests" / "support" / "receptor.bngl"
TIMES = np.linspace(0, 120, 61)
COLD_START = """
import resource, sys, time
began = time.perf_counter()
from hpcmm import Simulator
from hpcmm.network import load_network
network = load_network(sys.argv[1])
generated = time.perf_counter()
assert not Simulator(network).run([0, 1]).status.any()
peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
gigabytes = peak / (2**30 if sys.platform == "darwin" else 2**20)
print(generated - began, time.perf_counter() - generated, gigabytes)
"""
RTOLS = (3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7)
ATOLS = (1.0, 1e-2, 1e-4)


def cold_start():
    """Seconds to generate, seconds to compile and solve once, and peak GB, with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HPCMM_CACHE": cache, "NUMBA_CACHE_DIR": cache}
        output = subprocess.check_output([sys.executable, "-c", COLD_START, MODEL], env=environment)
    return map(float, output.split())


def sweep(solve, tight, accuracy, atols):
    """(seconds, error, settings) at ever tighter rtol for each atol, until `accuracy` is met."""
    runs = []
    for atol in atols:
        for rtol in RTOLS:
            try:
                seconds, values = best_time(lambda rtol=rtol, atol=atol: solve(rtol, atol), 1)
            except RuntimeError:
                continue
            runs.append((seconds, errors(values, tight).max(), f"rtol {rtol:g}, atol {atol:g}"))
            if runs[-1][1] <= accuracy:
                break
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few cells, and no cold start")
    quick = parser.parse_args().quick
    network, cells = load_network(MODEL), 8 if quick else 32
    rng = np.random.default_rng(0)
    parameters = {name: value * rng.lognormal(0, 0.5, cells) for name, value in network.parameters.items()}
    print(f"{len(network.species)} species, {len(network.reactions)} reactions, {cells} cells, one core\n")
    if not quick:
        print("| generate (s) | compile (s) | peak memory (GB) |\n|---|---|---|")
        print("| {:.1f} | {:.1f} | {:.2f} |\n".format(*cold_start()))

    def ours(rtol, atol):
        return hpcmm.Simulator(network, rtol=rtol, atol=atol).run(TIMES, parameters).values

    atols = ATOLS[:1] if quick else ATOLS
    with limit_threads(1):
        tight = ours(1e-6, None)
        seconds, values = best_time(lambda: ours(DEFAULT_RTOL, None), 1 if quick else 3)
        default = (seconds, errors(values, tight).max(), "default settings")
        tuned = min(run for run in sweep(ours, tight, ACCURACY, atols) if run[1] <= ACCURACY)
    peer = roadrunner_peer(network, network.observables, TIMES, parameters)
    runs = sweep(peer, tight, ACCURACY if quick else default[1], atols)

    print("| error at most | hpcmm | s | error | libRoadRunner, at its fastest | s | error | ratio |")
    print("|---" * 8 + "|")
    for accuracy, own in ((default[1], default), (ACCURACY, tuned), (ACCURACY, default)):
        if other := min((run for run in runs if run[1] <= accuracy), default=None):
            both = " | ".join(f"{name} | {time:.2f} | {error:.1e}" for time, error, name in (own, other))
            print(f"| {accuracy:.1e} | {both} | {other[0] / own[0]:.1f} |")


if __name__ == "__main__":
    main()

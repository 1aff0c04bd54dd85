"""A 356-species network: the cost of compiling it, and a batch against libRoadRunner at equal accuracy."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hpcmm
from benchmarks.peers import ACCURACY, best_time, errors, roadrunner_peer
from hpcmm.network import load_network
from hpcmm.pool import limit_threads

MODEL = Path(__file__).with_name("receptor.bngl")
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
print(generated - began, time.perf_counter() - generated, peak / (2**30 if sys.platform == "darwin" else 2**20))
"""
# libRoadRunner is too slow here for a full search, so its tolerances are chosen on a few cells.
TRIAL_CELLS = 4
RTOLS = (1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6)
ATOLS = (1.0, 1e-2, 1e-4)


def cold_start():
    """Seconds to generate, seconds to compile and solve once, and peak GB, with empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"HPCMM_CACHE": cache, "NUMBA_CACHE_DIR": cache}
        output = subprocess.check_output([sys.executable, "-c", COLD_START, MODEL], env=environment)
    return map(float, output.split())


def fastest_settings(solve, tight):
    """The peer's accurate tolerances, quickest first."""
    found = []
    for atol in ATOLS:
        for rtol in RTOLS:
            seconds, values = best_time(lambda rtol=rtol, atol=atol: solve(rtol, atol), 1)
            if errors(values, tight).max() <= ACCURACY:
                found.append((seconds, rtol, atol))
                break
    return [tolerances for _, *tolerances in sorted(found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few cells, and no cold start")
    quick = parser.parse_args().quick
    network, cells = load_network(MODEL), 8 if quick else 64
    rng = np.random.default_rng(0)
    parameters = {name: value * rng.lognormal(0, 0.5, cells) for name, value in network.parameters.items()}
    print(f"{len(network.species)} species, {len(network.reactions)} reactions, {cells} cells, one core\n")
    if not quick:
        print("| generate (s) | compile (s) | peak memory (GB) |\n|---|---|---|")
        print("| {:.1f} | {:.1f} | {:.2f} |\n".format(*cold_start()))

    with limit_threads(1):
        tight = hpcmm.Simulator(network, rtol=1e-6).run(TIMES, parameters).values
        simulator = hpcmm.Simulator(network)
        ours, result = best_time(lambda: simulator.run(TIMES, parameters), 1 if quick else 3)
    some = {name: column[:TRIAL_CELLS] for name, column in parameters.items()}
    peer, trial = (
        roadrunner_peer(network, network.observables, TIMES, given) for given in (parameters, some)
    )
    (rtol, atol), *_ = fastest_settings(trial, tight[:TRIAL_CELLS])
    # The tolerances stay, even if another cell is less accurate with them: that favours the peer.
    theirs, values = best_time(lambda: peer(rtol, atol), 1 if quick else 2)
    agreement = errors(trial(1e-8, 1e-6), tight[:TRIAL_CELLS]).max()

    print("| solver | seconds | worst error | time over hpcmm's |\n|---|---|---|---|")
    print(f"| hpcmm, default settings | {ours:.2f} | {errors(result.values, tight).max():.1e} | 1 |")
    name = f"libRoadRunner, rtol {rtol:g}, atol {atol:g}"
    print(f"| {name} | {theirs:.2f} | {errors(values, tight).max():.1e} | {theirs / ours:.1f} |")
    print(f"\nAt tight tolerances the two agree to {agreement:.0e}.")


if __name__ == "__main__":
    main()

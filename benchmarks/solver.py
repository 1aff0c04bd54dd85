"""Batches of cells on one core.

hpcmm at its quickest rtol from the default on, against each peer's quickest tolerances, all within 0.5%.
"""

import argparse
import ctypes
import runpy
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

import hpcmm
from benchmarks import peers
from hpcmm.ode.codegen.kernel import Kernel, compile_program, host_cpu, vector_bits
from hpcmm.ode.codegen.program import Program
from hpcmm.ode.layout import LANES, TRY_STEP
from hpcmm.pool import limit_threads
from tests.support import aearm

# Models of pysb.examples, with the time spans of their own scripts or papers.
EXAMPLES = {"earm_1_0": 21_600, "kinase_cascade": 300, "fricker_2010_apoptosis": 18_000, "tyson_oscillator": 100}
SLOW_PEER_CELLS = 20


def peak_flops():
    """The core's rate on independent multiply-adds, from our own code generator."""
    program = Program()
    *sums, a, b = program.variables(14)
    program.begin("stage")
    for slot in sums * 100:
        program.assign(slot, slot, a, b)
    program.begin("step")
    for _ in range(2000):
        program.call("stage")
    kernel = Kernel(compile_program(program, looped=False))
    memory = np.zeros((kernel.slots + 1) * LANES)
    address = memory.ctypes.data + -memory.ctypes.data % (8 * LANES)
    step = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(kernel.routines[TRY_STEP])
    return kernel.flops_per_step * LANES / peers.best_time(lambda: step(address, address), 50)[0]


def example(name, cells):
    """Every parameter varies between cells by 20%."""
    model = import_module(f"pysb.examples.{name}").model
    network, rng = hpcmm.Simulator(model).network, np.random.default_rng(0)
    varied = {key: value * rng.lognormal(0, 0.2, cells) for key, value in network.parameters.items()}
    observables = list(network.observables)[:3] or list(network.species)[:3]
    return model, observables, np.linspace(0, EXAMPLES[name], 100), varied


def every_species(model, times, parameters):
    """But for those that are spent before the first output, of which no relative error can be told."""
    species = list(hpcmm.Simulator(model).network.species)
    peaks = hpcmm.Simulator(model, species, rtol=1e-9).run(times, parameters).values.max(axis=2)
    return [name for name, peak in zip(species, peaks.T, strict=True) if peak.min() > 1e-12 * peaks.max()]


def compare(name, model, observables, times, parameters, peak, others):
    simulator = hpcmm.Simulator(model, observables)
    network, cells = simulator.network, len(next(iter(parameters.values())))
    tight = hpcmm.Simulator(network, observables, rtol=1e-9).run(times, parameters).values
    accurate = []
    for rtol in peers.RTOLS[1:]:  # A tighter one may be quicker, since it needs no second solve as a check.
        simulator = hpcmm.Simulator(network, observables, rtol=rtol)
        seconds, result = peers.best_time(partial(simulator.run, times, parameters))
        if peers.errors(result.values, tight).max() <= peers.ACCURACY:
            accurate.append((seconds, rtol, simulator))
    _, rtol, simulator = min(accurate)
    scale = peers.initial_amounts(network, parameters).max()
    for peer in others:
        # Slow peers are timed on every so many cells, which can only flatter their worst error.
        chosen = slice(None, None, 1 if peer is peers.roadrunner_peer else max(1, cells // SLOW_PEER_CELLS))
        some = {key: values[chosen] for key, values in parameters.items()}
        solve = peer(model if peer is peers.pysb_peer else network, observables, times, some)
        found = peers.fastest_within(solve, tight[chosen], scale)
        seconds, result = peers.best_time(lambda: simulator.run(times, parameters), 20)
        share = result.steps.sum() * simulator.flops_per_step / seconds / peak
        ours = f"{rtol:g} | {1e6 * seconds / cells:.1f} | {peers.errors(result.values, tight).max():.2%} | "
        ours += f"{share:.0%}" if len(simulator.parts) == 1 else "-"
        theirs = "- | not within 0.5% | -"
        if found:
            each = found[0] / len(tight[chosen])
            theirs = f"{1e6 * each:,.0f} | {found[1]:.2%} | {each * cells / seconds:,.0f}x"
        species = f"{len(simulator.species)} of {len(network.species)}"
        print(f"| {name} | {species} | {ours} | {NAMES[peer]} | {theirs} |", flush=True)


NAMES = {peers.roadrunner_peer: "libRoadRunner", peers.bngsim_peer: "bngsim", peers.pysb_peer: "PySB LSODA"}


def likelihood_overhead():
    problem = hpcmm.load(aearm.FOLDER / "nominal.toml")
    simulator, cells = hpcmm.Simulator(aearm.MODEL, ["tBID", "USM2_active"]), aearm.population()
    whole, bare = np.min(
        [
            [peers.best_time(call, 3)[0] for call in (problem.prepare, lambda: simulator.run(aearm.TIMES, cells))]
            for _ in range(10)
        ],
        axis=0,
    )
    print(f"\nOne 400-cell nominal likelihood: {1e3 * whole:.1f} ms, {whole / bare:.2f}x its bare solves.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    peak = peak_flops()
    print(f"{host_cpu()[0]}, {vector_bits()}-bit vectors, {peak / 1e9:.0f} GFLOP/s at peak on one core.\n")
    print("| model | solved | rtol | hpcmm, us a cell | error | share of peak | peer | us a cell | error | ratio |")
    print("|---" * 10 + "|")
    installed = [
        peer for peer, module in zip(NAMES, ("roadrunner", "bngsim", "Cython"), strict=True) if find_spec(module)
    ]
    cells = {name: values[:: 40 if quick else 1] for name, values in aearm.population().items()}
    with limit_threads(1):
        model = runpy.run_path(str(aearm.MODEL))["model"]
        studies = {"aEARM": (model, [*aearm.OBSERVABLES, "USM2_active"], aearm.TIMES, cells)}
        studies |= {name: example(name, 8 if quick else 200) for name in EXAMPLES}
        for name, (model, observables, *rest) in studies.items():
            compare(name, model, observables, *rest, peak, installed if name == "aEARM" else installed[:1])
            # hpcmm leaves out the species that the observables do not depend on, and the peers do not.
            compare(f"{name}, every species", model, every_species(model, *rest), *rest, peak, installed[:1])
        likelihood_overhead()


if __name__ == "__main__":
    main()

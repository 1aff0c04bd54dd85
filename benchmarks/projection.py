"""A PROJECTION of parallel efficiency at 64, 512 and 4,096 cores, from costs measured on this machine.

Efficiency is the share of the cores' time that goes into steps. Chains grow with the cores. A round costs

    serial part + (each solve spread over the chain's cores, by the pool's own plan) + synchronisation + storing.

The merge is measured at the full number of chains, and the pool's messages on loopback. Assumed: the network
below, threads that add 0.85 of a core each, and chains that are equally fast. Left out: start-up, and the
first rank's convergence checks, which grow rarer as a run goes on.
"""

import argparse
import math
import pickle
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

import hpcmm
from benchmarks.scaling import SCENARIOS
from hpcmm.cluster.dask_pool import DaskPool
from hpcmm.cluster.dispatch import HERE, Costs, Runner, plan
from hpcmm.cluster.exchange import from_records, to_records
from hpcmm.pool import limit_threads
from hpcmm.run.resources import resources
from hpcmm.sampler import Report, Sampler, Settings
from hpcmm.sampler.state import leaves, refilled
from hpcmm.store import RunStatus, RunWriter

LATENCY_SECONDS, BYTES_PER_SECOND = 5e-6, 10e9
CORES = (64, 512, 4096)
# For each number of cores: chains, and threads a rank.
LAYOUTS = {"ordinal_60s": ((64, 1), (512, 1), (4096, 1)), "nominal": ((4, 4), (32, 4), (256, 4))}


@dataclass
class Compute:
    """Seconds of one chain's round on one core: each call of the solver, and all the rest."""

    solves: list[float]
    serial: float


def median_seconds(action: Callable[[], object], repeats: int, clock: Callable = time.thread_time) -> float:
    times = []
    for _ in range(repeats):
        started = clock()
        action()
        times.append(clock() - started)
    return float(np.median(times))


def message_costs(repeats: int) -> dict[str, Costs]:
    """Empty work on two workers: alone for the round trip, and by its CPU time for what each call adds."""

    def costs(pool: DaskPool) -> Costs:
        def send() -> list:
            return list(pool.map(lambda shared, block: np.zeros(400), None, [(np.zeros((3, 40)),)] * 2))

        send()
        started = time.process_time()  # This process also holds the scheduler.
        round_trip = median_seconds(send, repeats, time.perf_counter)
        return Costs(round_trip, (time.process_time() - started) / repeats / 2)

    with resources(workers=2) as given:
        assert given and isinstance(given.pool, DaskPool)
        with closing(DaskPool(given.pool.client, direct=False, cores=2)) as by_tasks:
            return {"tasks": costs(by_tasks), "direct": costs(given.pool)}


def storing_seconds_per_byte(draws: int) -> float:
    points = np.random.default_rng(0).normal(size=(64, draws, 40))
    run = {"names": [f"k{index}" for index in range(40)], "chains": 64, "seed": 0, "status": RunStatus()}
    with (
        tempfile.TemporaryDirectory() as folder,
        RunWriter.start(f"{folder}/run.zarr", **run, settings={}, bundle={}, observed={}) as writer,
    ):
        started = time.perf_counter()
        writer.add_draws(points, {"lp": points[..., 0]})
        writer.checkpoint(RunStatus())
        return (time.perf_counter() - started) / points.nbytes


def measure_compute(sampler: Sampler) -> Compute:
    """Times one chain, as a rank would run it, after warm-up."""
    while sampler.step <= sampler.state.warmup.end:
        sampler.run_round()
    solving = []

    def timed(solve: Callable) -> Callable:
        def call(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            started = time.thread_time()
            result = solve(points)
            solving.append(time.thread_time() - started)
            return result

        return call

    sampler.advance(range(1), 1)
    for solver in filter(None, (sampler.target, sampler.target.surrogate)):
        solver.solve = timed(solver.solve)
    whole = median_seconds(lambda: sampler.advance(range(1), sampler.plan.round_steps), 1)
    return Compute(solving, whole - sum(solving))


def synchronisation_seconds(sampler: Sampler, report: Report, chains: int, repeats: int) -> dict[str, float]:
    """The exchange and the merge after warm-up, with a rank for each chain."""
    many = Sampler(sampler.target, Settings(chains=chains, warmup=0, temperatures=len(sampler.state.tuning.betas)), 0)
    start, records = many.state, np.repeat(to_records([array for _, array in leaves(report)]), chains)
    message = pickle.dumps(report, pickle.HIGHEST_PROTOCOL)
    wire = LATENCY_SECONDS * math.log2(chains) + records.nbytes / BYTES_PER_SECOND

    def merge(reports: list[Report]) -> None:
        many.state = start
        many.merge(reports, 7 * many.plan.round_steps)  # A usual round; the earlier ones also fit the mixture anew.

    merges = {
        "pickles": lambda: merge([pickle.loads(message) for _ in range(chains)]),  # noqa: S301
        "records": lambda: merge([refilled(report, iter(from_records(records)))]),
    }
    return {name: wire + median_seconds(merge, repeats) for name, merge in merges.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    messages = message_costs(10 if quick else 200)
    per_byte = storing_seconds_per_byte(1000 if quick else 25_000)
    notes = [
        f"A message, {name}: round trip {1e3 * cost.round_trip:.2f} ms, {1e3 * cost.each:.2f} ms of CPU each."
        for name, cost in messages.items()
    ]
    print("A projection. Naive: Dask tasks and pickled reports. Built: direct calls and records.\n")
    print("| scenario | cores | chains x cores | naive | built | steps, ms | synchronisation, ms | storing, ms |")
    print("|---|---|---|---|---|---|---|---|")
    for scenario, layouts in LAYOUTS.items():
        target = hpcmm.load(SCENARIOS / f"{scenario}.toml").target()
        warmup = 20 if quick else 24 if target.cells > 1 else 3000
        sampler = Sampler(target, Settings(chains=2, warmup=warmup), 0)
        with limit_threads(1):
            compute = measure_compute(sampler)
        notes.append(
            f"{scenario}: a chain's round is {1e3 * sum(compute.solves):.0f} ms in {len(compute.solves)} solves, "
            f"and {1e3 * compute.serial:.0f} ms besides."
        )
        (report,) = sampler.advance(range(1), sampler.plan.round_steps)
        for cores, (chains, threads) in zip(CORES, layouts, strict=True):
            workers = [Runner("worker", threads)] * (cores // chains // threads - 1)
            synchronisation = synchronisation_seconds(sampler, report, chains, 1 if quick else 5)
            storing = per_byte * chains * sum(array.nbytes for array in report.draws)
            # Every task of every chain passes through the one scheduler.
            tasks = Costs(messages["tasks"].round_trip, chains * messages["tasks"].each)
            naive, built = (
                compute.serial + sum(plan(solve, Runner(HERE, threads), workers, c)[1] for solve in compute.solves)
                for c in (tasks, messages["direct"])
            )
            ideal = (sum(compute.solves) + compute.serial) * chains / cores
            print(
                f"| {scenario} | {cores:,} | {chains:,} x {cores // chains} "
                f"| {ideal / (naive + synchronisation['pickles'] + storing):.0%} "
                f"| {ideal / (built + synchronisation['records'] + storing):.0%} "
                f"| {1e3 * built:.0f} | {1e3 * synchronisation['records']:.1f} | {1e3 * storing:.1f} |"
            )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()

"""Kills a run at random moments and resumes it, then compares its draws with those of an undisturbed run."""

import multiprocessing
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hpcmm
from hpcmm.store import RunStore, is_vacant
from tests.support.chain import contents, write_scenario


@dataclass
class Outcome:
    kills: int = 0
    in_warmup: int = 0
    in_a_commit: int = 0
    runs: int = 0
    identical: bool = True


def study(folder: Path, kills: int) -> Outcome:
    """Kill and resume runs until `kills` have landed. Checkpoints never pause, so many land inside one."""
    scenario, random, outcome = write_scenario(folder), np.random.default_rng(0), Outcome()
    problem = hpcmm.load(scenario)
    hpcmm.calibrate(problem, folder / "compiles.zarr", max_steps=1, progress=False)
    while outcome.kills < kills:
        outcome.runs += 1
        options = {"seed": outcome.runs, "stop": "strict", "progress": False}
        whole = hpcmm.calibrate(problem, folder / f"whole{outcome.runs}.zarr", **options)
        final, pace = contents(whole.path), whole.status.seconds / 3
        store = folder / f"killed{outcome.runs}.zarr"
        while outcome.kills < kills and kill(problem, store, options, random.uniform(0, 2 * pace)):
            outcome.kills += 1
            if is_vacant(store):
                outcome.in_warmup += 1
                continue
            committed = (store / "zarr.json").stat().st_mtime_ns
            outcome.in_warmup += RunStore(store).draws == 0
            outcome.in_a_commit += any(file.stat().st_mtime_ns > committed for file in store.rglob("c.*"))
            outcome.identical &= all(final[name].startswith(part) for name, part in contents(store).items())
        resumed = hpcmm.calibrate(problem, store, **options)
        outcome.identical &= resumed.converged and contents(store) == final
    return outcome


def kill(problem: hpcmm.Problem, store: Path, options: dict, delay: float) -> bool:
    """Whether the run was still going after `delay` seconds. It is forked, so no kill is spent on imports."""
    process = multiprocessing.get_context("fork").Process(
        target=hpcmm.calibrate, args=(problem, store), kwargs=options | {"checkpoint_seconds": 1e-3}
    )
    process.start()
    process.join(delay)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0

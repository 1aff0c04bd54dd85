"""Kills a run at random moments and resumes it, then compares its draws with those of an undisturbed run."""

import argparse
import multiprocessing
import signal
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

import hpcmm
from hpcmm.store import RunStore, is_vacant

MODEL = """
begin parameters
  k1 1.0
  k2 0.3
  A0 10
end parameters
begin seed species
  A() A0
end seed species
begin observables
  Molecules B B()
end observables
begin reaction rules
  A() -> B() k1
  B() -> 0 k2
end reaction rules
"""
SCENARIO = """
model = "chain.bngl"

[parameters]
"k1 k2" = { prior = "log-normal", sd_log10 = 0.5 }

[data.B]
file = "B.csv"
time = "time"
value = "B"
observable = "B"
variance_column = "variance"
"""
POPULATION = """population = "cells"
average = true

[populations.cells]
cells = {cells}
vary = ["A0"]
cv = 0.2
"""
TIMES = np.arange(1.0, 9.0)


def exact_b(k1: np.ndarray | float, k2: np.ndarray | float) -> np.ndarray:
    return 10 * k1 / (k2 - k1) * (np.exp(-k1 * TIMES) - np.exp(-k2 * TIMES))


def write_scenario(folder: Path, extra: str = "", cells: int = 0, sd: float = 0.3) -> Path:
    """A -> B -> nothing, with B measured without noise but with a stated `sd`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "chain.bngl").write_text(MODEL)
    rows = [f"{time},{value},{sd**2}" for time, value in zip(TIMES, exact_b(1.0, 0.3), strict=True)]
    (folder / "B.csv").write_text("\n".join(["time,B,variance", *rows]))
    (folder / "chain.toml").write_text(SCENARIO + (POPULATION.format(cells=cells) if cells else "") + extra)
    return folder / "chain.toml"


def in_draw_order(array: xr.DataArray) -> bytes:
    """Bytes to which further draws would only add."""
    return array.transpose("draw", ..., missing_dims="ignore").values.tobytes()


def contents(path: Path) -> dict[str, bytes]:
    """Every array of draws in a store, as xarray reads it without a warning."""
    with warnings.catch_warnings(action="error"), xr.open_datatree(path, engine="zarr") as tree:
        groups = [node for node in tree.subtree if "draw" in node.dims]
        arrays = {f"{node.path}/{name}": array for node in groups for name, array in node.ds.items()}
        return {name: in_draw_order(array) for name, array in arrays.items()}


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        outcome = study(Path(folder), 8 if parser.parse_args().quick else 50)
    print("| SIGKILLs | in warm-up | inside a commit | runs | opened each time, draws identical |")
    print("|---|---|---|---|---|")
    print("|", " | ".join(map(str, vars(outcome).values())), "|")
    sys.exit(not outcome.identical)


if __name__ == "__main__":
    main()

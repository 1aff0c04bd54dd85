"""`submit`: prepares scenarios on the login node, and hands them to Slurm."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hpcmm.cache import writable_cache
from hpcmm.cluster import slurm
from hpcmm.cluster.batch import Allocation, Job, render
from hpcmm.errors import InputError, warn
from hpcmm.outputs import check_folder
from hpcmm.posterior.loading import load
from hpcmm.posterior.problem import Problem
from hpcmm.run.capacity import Capacity, capacity
from hpcmm.run.memory import Footprint
from hpcmm.run.settings import settle
from hpcmm.sampler import Sampler, Settings
from hpcmm.scenario.document import Document
from hpcmm.store import RunStore, Tree, is_vacant
from hpcmm.store.lock import has_writer

MAX_JOBS = 1000  # Slurm's default limit on an array
_TIME_LIMITS = 900, 4 * 3600  # seconds of a default request. A longer run requeues itself.


@dataclass(frozen=True)
class Submission:
    """`job` is Slurm's id; None after a dry run. `stores` are ordered by scenario, then by seed."""

    job: str | None
    stores: list[Path]
    script: str = field(repr=False)

    def __str__(self) -> str:
        if self.job is None:
            return self.script.rstrip()
        return "\n".join([f"Submitted batch job {self.job}", *(f"  {store}" for store in self.stores)])


def submit(
    scenarios: str | os.PathLike | Sequence[str | os.PathLike],
    out: str | os.PathLike | None = None,
    *,
    seeds: Sequence[int | None] = (),
    chains: int | None = None,
    stop: str | None = None,
    max_steps: int | None = None,
    resamples: int | None = None,
    data_dir: str | os.PathLike | None = None,
    dry_run: bool = False,
    **allocation: Any,
) -> Submission:
    """Submit one job for each scenario and seed; several go as a job array. An existing store is resumed.

    A TOML file with a `candidates` table is a selection, and takes `resamples`. Any other is a calibration,
    and takes `chains`, `stop` and `max_steps`.

    Args:
        out: a folder for the stores, which are named SCENARIO.zarr, or SCENARIO-seedN.zarr with several
            seeds. For a single job, a path that ends in .zarr is the store itself.
        allocation: the fields of `hpcmm.cluster.batch.Allocation`, such as nodes, tasks, cpus and time.
            A calibration's cores and time are by default those that `check` would advise.
    """
    asked = {name: value for name, value in allocation.items() if value is not None}
    request, capacities, footprints = Allocation(**asked), list[Capacity](), list[Footprint]()
    is_open = "time" not in asked or not asked.keys() & {"tasks", "cpus"}
    files = [Path(scenarios)] if isinstance(scenarios, str | os.PathLike) else list(map(Path, scenarios))
    stores = _name_stores(files, seeds, Path(out or ".").absolute())
    try:
        writable_cache()
    except InputError as error:
        warn(f"{error} Until then each job prepares for itself, which may need Perl.")
    folder = Path(data_dir).absolute() if data_dir else None
    jobs = []
    for file in files:
        is_selection = (document := Document.read(file, folder)).is_selection
        wishes = {"resamples": resamples} if is_selection else {"chains": chains, "stop": stop, "max_steps": max_steps}
        runs = {
            stores[file, seed]: {name: value for name, value in (wishes | {"seed": seed}).items() if value is not None}
            for seed in seeds or [None]
        }
        if is_selection:
            _prepare_selection(document, runs)
        else:
            problem, settings, found = _prepare_calibration(document, runs, bool(request.memory))
            for footprint in found:  # before the timing, which would need that memory here
                footprint.require(footprint.peak(0, 1), request.memory_bytes, "by --memory")
            footprints += found
            capacities += [capacity(Sampler(problem.target(), settings[0], 0))] if is_open else []
        for store, options in runs.items():
            check_folder(store.parent)
            if has_writer(store):
                raise InputError(f"A job is writing to {store}. Wait for it, or choose another --out.")
            words = ["select" if is_selection else "run", str(file.absolute())]
            for name, value in (options | ({"data_dir": folder} if folder else {})).items():
                words += [f"--{name.replace('_', '-')}", str(value)]
            jobs.append(Job(tuple(words), store))
    partition = None if dry_run else slurm.Partition.chosen(request.partition)
    request = _completed(request, asked.keys(), capacities, partition)
    for footprint in footprints:
        ranks = request.task_count
        on_first_node = sum(footprint.peak(rank, ranks) for rank in range(0, ranks, request.nodes))
        footprint.require(on_first_node, request.memory_bytes, "by --memory")
    script = render(files[0].stem if len(files) == 1 else "hpcmm", jobs, request)
    if partition:
        partition.require_time(request.time)
    return Submission(None if dry_run else slurm.sbatch(script), list(stores.values()), script)


def _name_stores(files: list[Path], seeds: Sequence[int | None], out: Path) -> dict[tuple[Path, int | None], Path]:
    if not 0 < (count := len(files) * max(1, len(seeds))) <= MAX_JOBS:
        raise InputError(f"That makes {count:,} jobs. Submit 1 to {MAX_JOBS:,} at a time.")
    stores: dict[tuple[Path, int | None], Path] = {}
    for file in files:
        for seed in seeds or [None]:
            store = out / f"{file.stem}{f'-seed{seed}' if len(seeds) > 1 else ''}.zarr"
            if store in stores.values():
                raise InputError(f"Two jobs would write {store}. Give each scenario and seed once, by its own name.")
            stores[file, seed] = store
    if out.suffix != ".zarr":
        return stores
    if count > 1:
        raise InputError(f"--out {out} is one store, but there are {count} jobs. Give a folder.")
    return dict.fromkeys(stores, out)


def _completed(
    request: Allocation, given: Collection[str], capacities: list[Capacity], partition: slurm.Partition | None
) -> Allocation:
    """With the cores and the time that the calibrations call for, as far as the partition has them.

    On one node they go to a single task, which needs no MPI.
    """
    longest = 3600.0
    if capacities:
        if "tasks" not in given and "cpus" not in given:
            each = -(-max(one.cores for one in capacities) // request.nodes)
            each = min(each, partition.cores) if partition else each
            request = (
                replace(request, cpus=each) if request.nodes == 1 else replace(request, tasks=each * request.nodes)
            )
        longest = max(one.seconds_on(request.task_count * request.cpu_count)[1] for one in capacities)
    if "time" in given:
        return request
    limit = min(max(longest, _TIME_LIMITS[0]), _TIME_LIMITS[1], partition.seconds if partition else math.inf)
    return replace(request, time="{}:{:02}:00".format(*divmod(int(limit // 60), 60)))


def _prepare_calibration(
    document: Document, runs: dict[Path, dict[str, Any]], needs_footprints: bool
) -> tuple[Problem, list[Settings], list[Footprint]]:
    """Fill the cache, and refuse now what the job would refuse after its wait in the queue."""
    problem, settings, footprints = load(document), [], []
    for path, options in runs.items():
        store = None if is_vacant(path) else RunStore(path)
        settings.append(settle(problem, options, store))
        footprints += [Footprint.of(problem, settings[-1], store)] if needs_footprints else []
    problem.prepare()
    return problem, settings, footprints


def _prepare_selection(document: Document, runs: dict[Path, dict[str, Any]]) -> None:
    from hpcmm.selection.study import load_study

    for store in runs:
        if not is_vacant(store):
            Tree(store, "selection")
    for candidate in load_study(document).candidates:
        _ = candidate.model.trajectories.simulator.flops_per_step

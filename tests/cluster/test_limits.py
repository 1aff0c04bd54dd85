"""Cores and memory, under cgroups whose files are laid out as the kernel documents them."""

import os
import tracemalloc

import psutil
import pytest

import hpcmm
from hpcmm import machine
from hpcmm.cluster import placement
from hpcmm.cluster.placement import Place
from hpcmm.errors import InputError
from hpcmm.pool import allotted_threads
from hpcmm.run.memory import Footprint
from hpcmm.run.settings import settle
from tests.support.chain import write_scenario

GB = 2**30


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Lays out cgroups on a machine with 64 cores, and none of Slurm's limits."""
    for name in [name for name in os.environ if name.startswith(("SLURM_", "HPCMM_THREADS"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        machine._cores_within_quota.cache_clear()

    lay_out({})
    yield lay_out
    machine._cores_within_quota.cache_clear()


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 64),
        ({"membership": "0::/", "cpu.max": "250000 100000"}, 3),
        ({"membership": "0::/", "cpu.max": "5000 100000"}, 1),
        ({"membership": "0::/job/task", "job/cpu.max": "400000 100000", "job/task/cpu.max": "max 100000"}, 4),
        ({"membership": "0::/mine", "other/cpu.max": "100000 100000"}, 64),
        ({"membership": "3:cpu,cpuacct:/docker/1f", **version_1("cpu,cpuacct", 200_000)}, 2),
        ({"membership": "2:cpuset:/\n1:cpu:/a:b", **version_1("cpu", -1), **version_1("cpu/a:b", 600_000)}, 6),
    ],
)
def test_threads_follow_the_tightest_quota(cgroups, files, threads):
    cgroups(files)
    assert allotted_threads() == threads


@pytest.mark.parametrize(
    ("variables", "threads"),
    [({"SLURM_CPUS_ON_NODE": "6"}, 6), ({"SLURM_CPUS_PER_TASK": "3"}, 3), ({"HPCMM_THREADS": "9"}, 9)],
)
def test_threads_follow_slurm_unless_told_otherwise(cgroups, monkeypatch, variables, threads):
    for name, value in ({"SLURM_CPUS_ON_NODE": "8"} | variables).items():
        monkeypatch.setenv(name, value)
    assert allotted_threads() == threads


def test_ranks_on_a_node_divide_its_allocation(cgroups, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "12")
    places = [Place(host, frozenset(range(64))) for host in "aaab"]
    assert [placement.threads_of_rank(place, places) for place in places] == [4, 4, 4, 12]


def test_memory_follows_the_tightest_limit(cgroups, monkeypatch):
    assert machine.memory_limit() == psutil.virtual_memory().total
    cgroups({"membership": "0::/job/task", "job/memory.max": GB, "job/task/memory.max": "max"})
    assert machine.memory_limit() == GB
    cgroups({"membership": "4:memory:/job", "memory/job/memory.limit_in_bytes": GB // 2})
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert machine.memory_limit() == GB / 2
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "64")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert machine.memory_limit() == GB / 4


@pytest.mark.skipif(min(len(machine.affinity()), psutil.cpu_count(logical=False) or 1) < 2, reason="needs two cores")
@pytest.mark.parametrize(("binding", "reported"), [("core", True), ("none", False)])
def test_a_launchers_binding_to_one_core_is_reported(offline, tmp_path, binding, reported):
    command = ["hpcmm", "run", write_scenario(tmp_path), "--out", tmp_path / "run.zarr", "--max-steps", 1]
    done = offline.run("mpiexec", "-n", 1, "-bind-to", binding, *command, env={"HPCMM_THREADS": ""})
    assert (done.returncode, "bound to one core" in done.stderr) == (3, reported)


def wide_problem(folder, parameters, **sampler):
    """A decay, and any number of parameters with priors."""
    names = [f"k{index}" for index in range(parameters)]
    blocks = {
        "parameters": "\n".join(f"{name} 0.5" for name in names),
        "seed species": "A() 10",
        "observables": "Molecules A A()",
        "reaction rules": "A() -> 0 k0",
    }
    (folder / "wide.bngl").write_text("".join(f"begin {name}\n{text}\nend {name}\n" for name, text in blocks.items()))
    (folder / "A.csv").write_text("time,value\n1,5\n2,2.5\n")
    return hpcmm.build(
        model=folder / "wide.bngl",
        parameters={" ".join(names): {"prior": "log-normal", "sd_log10": 1}},
        data={"A": {"file": folder / "A.csv", "time": "time", "observable": "A", "sd": 0.1}},
        sampler=sampler,
    )


def test_a_run_that_cannot_fit_is_refused_before_it_starts(cgroups, tmp_path):
    cgroups({"membership": "0::/", "memory.max": 2 * GB})
    with pytest.raises(InputError, match=r"needs about \d+.\d GB of memory, but has 2.0 GB.*fewer --chains"):
        hpcmm.calibrate(wide_problem(tmp_path, 300), tmp_path / "run.zarr", chains=1024)
    assert not list(tmp_path.glob("run*"))


@pytest.mark.parametrize("sampler", [{"chains": 48, "temperatures": 8}, {"temperatures": 16, "archive_seeds": 1000}])
def test_the_estimate_is_near_the_measured_peak_of_warm_up(tmp_path, sampler):
    problem = wide_problem(tmp_path, 60, history_thin=2, max_steps=6, **sampler)
    hpcmm.calibrate(problem, tmp_path / "compiles.zarr", max_steps=2, progress=False)
    tracemalloc.start()
    try:
        hpcmm.calibrate(problem, tmp_path / "run.zarr", checkpoint_seconds=1e-9, progress=False)
        measured = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert Footprint.of(problem, settle(problem, {}), None).peak(0, 1) == pytest.approx(measured, rel=0.35)

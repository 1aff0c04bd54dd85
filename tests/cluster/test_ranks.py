"""Real mpiexec and Dask processes, in a private network."""

import json
import re
import signal
import sys

import pytest

import hpcmm
from hpcmm.store import RunStore, is_vacant
from tests.support.chain import contents, write_scenario

# The toy is too small for a pool to be worth its messages, so the test insists on using it.
PROGRAM = """
import os, sys, psutil, hpcmm
from hpcmm.cluster import world
from hpcmm.cluster.dask_pool import DaskPool
from hpcmm.sampler import Sampler

scenario, out, steps, workers, mishap = sys.argv[1:]
pools, advance = set(), Sampler.advance
DaskPool.blocks = lambda pool, seconds: pools.add(pool) or 3

def troubled(sampler, *arguments):
    if sampler.step == 20 and mishap == "kill a worker":
        psutil.Process().children()[0].kill()
    if sampler.step == 20 and mishap == "raise" and world().rank == 1:
        raise ZeroDivisionError("the cause")
    return advance(sampler, *arguments)

Sampler.advance = troubled
run = hpcmm.calibrate(hpcmm.load(scenario), out, max_steps=int(steps), workers=int(workers), progress=False)
assert run.steps == int(steps)
os.write(1, b"%d " % sum(pool.remote_calls for pool in pools))
"""
STEPS = 60


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    folder = tmp_path_factory.mktemp("population")
    scenario = write_scenario(folder, "[sampler]\nwarmup = 40", cells=25)
    hpcmm.calibrate(hpcmm.load(scenario), folder / "local.zarr", max_steps=STEPS, progress=False)
    return scenario


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.zarr"


@pytest.fixture
def launch(offline, population, out):
    def run(ranks, workers=0, steps=STEPS, mishap="none", threads="1", scenario=population):
        program = [sys.executable, "-c", PROGRAM, scenario, out, steps, workers, mishap]
        return offline.run("mpiexec", "-n", ranks, *program, env={"HPCMM_THREADS": threads})

    return run


def remote_calls(done):
    assert done.returncode == 0, done.stderr
    return sorted(map(int, done.stdout.split()))


@pytest.mark.parametrize(
    ("ranks", "workers", "threads"), [(1, 1, "3"), (2, 2, "1"), (3, 0, "2"), (4, 0, ""), (9, 0, "1")]
)
def test_ranks_workers_and_threads_change_no_draw(launch, population, out, ranks, workers, threads):
    assert [calls > 0 for calls in remote_calls(launch(ranks, workers, threads=threads))] == [workers > 0] * ranks
    assert contents(out) == contents(population.with_name("local.zarr"))


def test_a_spare_rank_serves_all_chains_of_a_resumed_run(launch, tmp_path, out):
    """Without a ladder, a chain has work for one rank."""
    scenario = write_scenario(tmp_path, "[sampler]\nchains = 2\ntempered = false", cells=25)
    local = hpcmm.calibrate(scenario, tmp_path / "local.zarr", max_steps=STEPS, progress=False)
    hpcmm.calibrate(scenario, out, max_steps=17, progress=False)
    done = launch(3, scenario=scenario)
    assert [calls > 0 for calls in remote_calls(done)] == [False, True, True]
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == ["Not converged"]
    assert contents(out) == contents(local.path)


def test_ranks_share_a_ladders_trajectories_and_jumps(launch, tmp_path, out):
    scenario = write_scenario(tmp_path, "[sampler]\nchains = 2\nwarmup = 400", sd=0.002)
    local = hpcmm.calibrate(scenario, tmp_path / "local.zarr", max_steps=300, progress=False)
    assert RunStore(local.path).sampler_state()["tuning.trajectories.next_jump"] > 200
    assert remote_calls(launch(5, steps=300, scenario=scenario)) == [0] * 5
    assert contents(out) == contents(local.path)


def test_a_killed_worker_changes_no_draw(launch, population, out):
    done = launch(1, workers=2, mishap="kill a worker")
    assert remote_calls(done)[0] > 0
    assert "Lost the pool worker" in done.stderr
    assert contents(out) == contents(population.with_name("local.zarr"))


def test_an_exception_on_one_rank_ends_all(launch):
    done = launch(3, mishap="raise")
    assert done.returncode == 1
    assert re.search(r"rank 1 .*ZeroDivisionError: the cause", done.stderr, re.DOTALL)


def test_all_ranks_stop_on_one_decision_after_one_audit(offline, tmp_path, out):
    scenario = write_scenario(tmp_path, "[simulation]\nrtol = 0.1", sd=0.002)
    local = hpcmm.calibrate(hpcmm.load(scenario), tmp_path / "local.zarr", stop="paper", progress=False)
    done = offline.run("mpiexec", "-n", 3, "hpcmm", "run", scenario, "--out", out, "--stop", "paper")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("stopped") == 1
    assert len(local.status.audits) > 1
    assert RunStore(out).status.audits == local.status.audits
    assert contents(out) == contents(local.path)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGINT])
def test_a_signal_to_the_launcher_checkpoints(offline, tmp_path, out, number):
    scenario = write_scenario(tmp_path, "[sampler]\nwarmup = 1_000_000")
    with offline.start("mpiexec", "-n", 2, "hpcmm", "run", scenario, "--out", out) as launcher:
        try:
            assert any("step" in line for line in launcher.stderr)
            launcher.send_signal(number)
            assert launcher.wait(60) == 3
        finally:
            launcher.kill()
    assert RunStore(out).status.stopped_by == number.name


def test_a_launcher_without_its_library_is_refused(offline, population, out):
    missing = {"MPI4PY_LIBMPI": "/no/such/library"}
    done = offline.run("mpiexec", "-n", 2, "hpcmm", "run", population, "--out", out, env=missing)
    assert (done.returncode, "no MPI library loads" in done.stderr, is_vacant(out)) == (2, True, True)


def test_ranks_find_the_same_best_fit_and_profiles(offline, tmp_path):
    scenario = write_scenario(tmp_path)
    done = offline.run("mpiexec", "-n", 3, "hpcmm", "profile", scenario, "--json", "--out", tmp_path / "p.csv")
    assert done.returncode == 0, done.stderr
    found, alone = json.loads(done.stdout), hpcmm.profile(scenario, progress=False).to_dict()
    assert (found["parameters"], found["best_fit"]["values"]) == (alone["parameters"], alone["best_fit"]["values"])

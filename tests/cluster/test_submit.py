"""The batch script, with a stand-in for srun that records its arguments."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcmm
from hpcmm.cluster.batch import Allocation, Job, render
from hpcmm.cluster.slurm import Partition, seconds
from hpcmm.errors import InputError
from hpcmm.run.capacity import Capacity
from hpcmm.run.submission import _completed
from tests.support.chain import write_scenario


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    (folder / "srun").write_text('#!/bin/sh\nprintf "%s\\0" "$@"\n')
    (folder / "srun").chmod(0o755)

    def words(script, element=0):
        environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_ARRAY_TASK_ID": str(element)}
        printed = subprocess.check_output(["bash", "-c", script], env=environment, cwd=folder)
        arguments = printed.decode().split("\0")[:-1]
        return arguments[arguments.index("hpcmm") + 1 :]

    return words


@given(text=st.text(" \n\t'\"\\$`;&|*(){}#%!~aé"))
def test_any_text_reaches_the_command_unchanged(execute, tmp_path_factory, text):
    out = tmp_path_factory.getbasetemp() / f"{text}.zarr"
    script = render(text, [Job(("run", text), out)], Allocation())
    assert execute(script) == ["run", text, "--out", str(out)]


def test_a_dry_run_prints_every_request(cli, tmp_path):
    options = "--nodes 2 --tasks 8 --cpus 3 --time 1-0 --partition long --account lab --memory 8G --mpi pmix"
    scenario = write_scenario(tmp_path)
    done = cli("submit", scenario, *options.split(), "--setup", "module load x", "--dry-run", cwd=tmp_path)
    wanted = "nodes=2 ntasks=8 cpus-per-task=3 time=1-0 partition=long account=lab mem=8G signal=USR1@300"
    assert {f"#SBATCH --{word}" for word in wanted.split()} | {"module load x"} <= {*done.stdout.splitlines()}
    assert "srun --mpi=pmix" in done.stdout
    assert not list(tmp_path.glob("*.zarr*"))


def test_scenarios_and_seeds_make_an_array(execute, scenarios, tmp_path):
    calibration, selection = write_scenario(tmp_path), scenarios / "snapshots" / "small.toml"
    job = hpcmm.submit([calibration, selection], tmp_path, seeds=[1, 2], stop="paper", resamples=9, dry_run=True)
    assert "#SBATCH --array=0-3" in job.script
    assert [store.stem for store in job.stores] == ["chain-seed1", "chain-seed2", "small-seed1", "small-seed2"]
    for element, words in ((1, ["run", calibration, "--stop", "paper"]), (3, ["select", selection, "--resamples", 9])):
        assert execute(job.script, element) == list(map(str, [*words, "--seed", 2, "--out", job.stores[element]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partition": "a\n#SBATCH --nodes=99"}, "--partition"),
        ({"time": "soon"}, "--time"),
        ({"nodes": 2, "tasks": 1}, "--tasks"),
        ({"stop": "never"}, "--stop"),
        ({"chains": 4096, "memory": "100M"}, "0.1 GB by --memory"),
        ({"seeds": [1, 1]}, "Two jobs"),
        ({"seeds": [1, 2], "out": "one.zarr"}, "Give a folder"),
        ({"seeds": range(10**6)}, "at a time"),
    ],
)
def test_a_bad_request_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        hpcmm.submit(write_scenario(tmp_path), dry_run=True, **options)


def test_times_are_read_as_slurm_reads_them():
    times = ["5", "5:30", "1:00:05", "2-3", "2-3:04", "2-03:04:05", "infinite"]
    assert list(map(seconds, times)) == [300, 330, 3605, 183_600, 183_840, 183_845, None]


@pytest.mark.parametrize(
    ("asked", "partition", "expected"),
    [
        ({}, None, (1, 16, "0:50:00")),
        ({}, Partition("short", "30:00", 4), (1, 4, "0:30:00")),
        ({"nodes": 4}, Partition("long", "infinite", 64), (16, 1, "0:50:00")),
        ({"tasks": 4}, None, (4, 1, "2:46:00")),
        ({"cpus": 1}, None, (1, 1, "4:00:00")),
        ({"time": "5"}, None, (1, 16, "5")),
    ],
)
def test_defaults_follow_what_the_problem_can_use(asked, partition, expected):
    found = Capacity({1: 1.0, 4: 3.0, 16: 10.0, 32: 12.0}, (300, 30_000))
    request = _completed(Allocation(**asked), asked, [found], partition)
    assert (request.task_count, request.cpu_count, request.time) == expected

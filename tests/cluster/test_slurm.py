"""A real two-node Slurm cluster."""

import json
import os
import pty
import re
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import hpcmm
from hpcmm.store import RunStore, is_vacant
from tests.support.chain import contents, exact_b, write_scenario

ENDLESS = "[sampler]\nwarmup = 1_000_000"
ON_BOTH_NODES = ["srun", "--mpi=pmi2", "--nodes=2", "--ntasks=2"]
PRINT_SIZE = "from hpcmm.cluster import world; print(f'<{world().size} ranks>')"


def wait_for(condition, slurm):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.2)
    pytest.fail("".join(log.read_text() for log in slurm.folder.glob("slurm-*.out")))


class Job:
    def __init__(self, slurm, *arguments, env=None):
        done = slurm.run("hpcmm", "submit", *arguments, env=env)
        assert done.returncode == 0, done.stderr
        self.slurm, self.id = slurm, done.stdout.split()[3]

    def ask(self, field, element=""):
        asked = ["squeue", "--noheader", "--states=all", f"--jobs={self.id}{element}", f"--Format={field}"]
        return self.slurm.run(*asked).stdout.strip()

    def log(self, element=""):
        file = self.slurm.folder / f"slurm-{self.id}{element}.out"
        return file.read_text() if file.exists() else ""

    def wait_for_state(self, *states, element=""):
        wait_for(lambda: self.ask("State", element) in states, self.slurm)

    def skip_the_pause_after_requeueing(self, element=""):
        self.wait_for_state("PENDING", element=element)
        # The pause lets the old step's daemons clean up, and the new step's PMI socket has the same name.
        wait_for(lambda: not self.slurm.run("pgrep", "slurmstepd").stdout, self.slurm)
        # Slurm dates credentials in whole seconds, and the new one must be later than the end of the old.
        self.slurm.run("scontrol", "update", f"JobId={self.id}{element}", "StartTime=now+2")


def test_a_two_node_job_is_signalled_requeues_and_gives_the_local_draws(slurm, scenarios, tmp_path):
    scenario, out, steps = scenarios / "aearm" / "nominal.toml", tmp_path / "run.zarr", 24
    options = ["--chains", 2, "--max-steps", steps, "--nodes", 2, "--tasks", 4]
    # Only the login node has Perl.
    job = Job(slurm, scenario, "--out", out, *options, "--setup", "export BNGPATH=/no/such/folder")
    wait_for(lambda: "ranks on" in job.log(), slurm)
    slurm.run("scancel", "--signal=USR1", job.id)
    job.skip_the_pause_after_requeueing()
    status = RunStore(out).status
    assert (status.stopped_by, status.slurm_job, 0 < status.steps < steps) == ("SIGUSR1", job.id, True)
    job.wait_for_state("FAILED", "COMPLETED")
    assert (job.ask("RestartCnt"), RunStore(out).status.stopped_by) == ("1", "max-steps"), job.log()
    assert job.log().count("4 ranks on alpha, beta;") == 2  # They are dealt in turn, so each ladder spans both.
    local = hpcmm.calibrate(hpcmm.load(scenario), tmp_path / "local.zarr", chains=2, max_steps=steps)
    assert contents(out) == contents(local.path)


def test_an_array_with_awkward_paths_and_bounded_requeues(slurm, tmp_path):
    folder = tmp_path / "it's $(touch made) `a` %j"
    endless = write_scenario(folder, ENDLESS).rename(folder / "endless; run.toml")
    job = Job(slurm, write_scenario(folder), endless, "--out", folder, "--cpus", 1, "--max-requeues", 1)
    for start in (1, 2):
        wait_for(lambda start=start: job.log("_1").count(" - evaluations/s") == start, slurm)
        slurm.run("scancel", "--batch", "--signal=USR1", f"{job.id}_1")
        if start == 1:
            job.skip_the_pause_after_requeueing("_1")
    job.wait_for_state("FAILED", element="_1")
    job.wait_for_state("COMPLETED", element="_0")
    assert "Submit it again" in job.log("_1")
    assert (job.ask("RestartCnt", "_0"), RunStore(folder / "chain.zarr").status.converged) == ("0", True)
    assert RunStore(folder / "endless; run.zarr").status.slurm_job == f"{job.id}_1"
    assert not (slurm.folder / "made").exists()


def test_a_launcher_that_makes_each_process_rank_0_of_1_is_refused(slurm, tmp_path):
    out = tmp_path / "run.zarr"
    done = slurm.run("srun", "--mpi=none", "-n", 2, "hpcmm", "run", write_scenario(tmp_path), "--out", out)
    assert (done.returncode, "but MPI sees 1" in done.stderr, is_vacant(out)) == (2, True, True)


@pytest.mark.parametrize(
    ("option", "site", "message"),
    [
        ("--time=3:00:00", {}, "limit"),
        ("--partition=no", {}, "partition"),
        ("--time=30", {"SBATCH_PARTITION": "urgent"}, "limit of the partition urgent"),
    ],
)
def test_a_job_that_could_never_start_is_refused(slurm, tmp_path, option, site, message):
    done = slurm.run("hpcmm", "submit", write_scenario(tmp_path), option, env=site)
    assert (done.returncode, message in done.stderr) == (2, True)


def test_a_job_outlasts_the_sites_defaults_preemption_and_its_time_limit(slurm, tmp_path):
    site = {
        "EXPORT": "NONE",
        "PARTITION": "urgent",
        "TIMELIMIT": "5",
        "NO_REQUEUE": "1",
        "ARRAY_INX": "0-3",
        "WAIT": "",
    }
    environment = {f"SBATCH_{name}": value for name, value in site.items()} | {"HPCMM_CACHE": str(tmp_path / "cache")}
    environment |= {"SLURM_JOB_ID": "999", "SLURM_CPU_BIND": "nonsense"}  # as if submitted from inside another job
    source, out = shlex.quote(str(Path(hpcmm.__file__).parent.parent)), tmp_path / "run.zarr"
    # Without BioNetGen, the network must come from the cache.
    setup = f"export PYTHONPATH={source} HPCMM_THREADS=3 BNGPATH=/no/such/folder"
    options = ["--out", out, "--nodes", 2, "--partition", "test", "--time", 30, "--setup", setup]
    scenario = write_scenario(tmp_path, ENDLESS)
    model = scenario.with_name("chain.bngl")
    model.write_text(model.read_text().replace("A0 10", "A0 10.5"))  # So that the usual cache lacks it.
    job = Job(slurm, scenario, *options, env=environment)
    assert [job.ask(field) for field in ("Partition", "TimeLimit", "ArrayTaskID")] == ["test", "30:00", "N/A"]

    def interrupt(start, *command):
        wait_for(lambda: job.log().count(" - evaluations/s") == start, slurm)
        assert slurm.run(*command).returncode == 0

    interrupt(1, "srun", "--partition=urgent", "--nodes=2", "--ntasks=16", "true")
    job.skip_the_pause_after_requeueing()
    assert (RunStore(out).status.stopped_by, "Preempted" in job.log()) == ("SIGTERM", True)
    interrupt(2, "scancel", "--signal=USR1", job.id)
    job.skip_the_pause_after_requeueing()
    interrupt(3, "scancel", "--signal=TERM", job.id)  # The same signal, but no preemption.
    job.wait_for_state("FAILED")
    assert (job.ask("RestartCnt"), job.log().count("on alpha, beta; threads on the first rank: 3")) == ("2", 3)


def test_ranks_find_each_other_whatever_their_memory_held(slurm):
    litter = "import os; kept = [os.urandom(600 + 3 * n) for n in range(3000)]; del kept[::2]"
    done = slurm.run("timeout", "-s", "KILL", 60, *ON_BOTH_NODES, sys.executable, "-c", f"{litter}; {PRINT_SIZE}")
    assert done.stdout.split() == ["<2", "ranks>"] * 2


def at_a_terminal(slurm, *command, typing=""):
    """What `srun --pty` shows. It disregards that option unless its own output is a terminal."""
    screen, terminal = pty.openpty()
    shown = b""
    with slurm.start(
        "timeout",
        "--foreground",
        90,
        "srun",
        "--mpi=pmi2",
        "--pty",
        *command,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    ):
        os.close(terminal)
        os.write(screen, typing.encode())
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):  # A terminal ends with an error.
            while piece := stream.read(4096):
                shown += piece
    return shown.decode()


def test_what_is_typed_in_an_interactive_job_runs_alone_unless_it_is_launched(slurm, tmp_path):
    probe = shlex.join([sys.executable, "-c", PRINT_SIZE])
    lines = [
        shlex.join(["hpcmm", "run", str(write_scenario(tmp_path)), "--out", str(tmp_path / "run.zarr")]),
        f"mpiexec -launcher fork -n 2 {probe} </dev/null",
        f"srun --overlap -n 2 {probe} </dev/null",
        f"sbatch --output={tmp_path}/batch --wrap {shlex.quote(probe)}",
    ]
    shown = at_a_terminal(slurm, "--ntasks=2", "bash", "--norc", typing="; ".join([*lines, "exit\n"]))
    assert RunStore(tmp_path / "run.zarr").status.converged
    assert re.findall(r"<(\d) ranks>", shown) == ["2"] * 4, shown
    wait_for(lambda: (tmp_path / "batch").exists() and (tmp_path / "batch").read_text(), slurm)
    assert (tmp_path / "batch").read_text() == "<1 ranks>\n"


def test_tasks_that_merely_have_a_terminal_work_together(slurm):
    script = f"{shlex.join([sys.executable, '-c', PRINT_SIZE])}; true"
    assert "<2 ranks>" in at_a_terminal(slurm, "--nodes=2", "bash", "-c", script)


def test_a_rank_that_waits_for_an_absent_one_obeys_sigterm(slurm):
    program = """
import os, subprocess
from hpcmm.cluster import stop_signals, world
if os.environ["SLURM_PROCID"] == "0":
    with stop_signals():
        subprocess.Popen(["sh", "-c", f"sleep 2; kill {os.getpid()}"])
        world()
"""
    assert slurm.run(*ON_BOTH_NODES, sys.executable, "-c", program, timeout=30).returncode == 128 + 15


def test_threads_follow_the_cores_that_the_job_has_on_the_node(slurm):
    probe = "from hpcmm.pool import allotted_threads; print(allotted_threads())"
    assert slurm.run("srun", sys.executable, "-c", probe, env={"HPCMM_THREADS": ""}).stdout == "1\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run $SLURM_PROCID/chain.toml --out run.zarr", "data.B.variance[1] was 1.0 and is now 4.0"),
        ("run 0/chain.toml --out run$SLURM_PROCID.zarr", "--out was"),
        ("run 0/chain.toml --out run.zarr --seed $SLURM_PROCID", "--seed was 0 and is now 1"),
        ("select $SLURM_PROCID/choice.toml --out run.zarr", "the cells changed"),
    ],
)
def test_ranks_with_different_work_are_refused(slurm, scenarios, tmp_path, command, message):
    choice = (
        (scenarios / "snapshots" / "small.toml").read_text().replace("vav", str(scenarios / "snapshots" / "vav"), 1)
    )
    for rank in (0, 1):
        scenario = write_scenario(tmp_path / str(rank), sd=1 + rank)
        scenario.with_name("choice.toml").write_text(choice.replace("10_000", str(100 + rank)))
    done = slurm.run(*ON_BOTH_NODES, f"--chdir={tmp_path}", "sh", "-c", f"exec hpcmm {command}")
    assert (done.returncode, done.stderr.count(message), list(tmp_path.glob("run*"))) == (2, 1, []), done.stderr


def test_a_fault_on_another_node_names_the_parameters(slurm, tmp_path):
    scenario = write_scenario(tmp_path, 'kind = "own.py:Touchy"')
    scenario.write_text(scenario.read_text().replace('variance_column = "variance"', ""))
    (tmp_path / "own.py").write_text("""
import socket, hpcmm
class Touchy(hpcmm.Measurement):
    def pointwise(self, x, p):
        if socket.gethostname() == "beta" and (x > 7).any():
            raise ZeroDivisionError("too much B")
        return -((x[:, :, 0] - self.observed) ** 2)
    def simulate(self, x, p, rng):
        return x[:, :, 0]
""")
    done = slurm.run(*ON_BOTH_NODES, "hpcmm", "run", scenario, "--out", tmp_path / "run.zarr")
    named = re.search(r"rank 1 \(beta\).*too much B\nThe parameters were: k1 = (\S+), k2 = (\S+)", done.stderr, re.S)
    assert named, done.stderr
    assert exact_b(*map(float, named.groups())).max() > 7


def test_a_lock_that_a_silent_node_holds_does_not_block_a_resume(slurm, tmp_path):
    """A stopped process keeps its flock and its silence, as a dead node does on NFSv3."""
    scenario, out = write_scenario(tmp_path, ENDLESS), tmp_path / "run.zarr"
    command = ["srun", "--nodelist=beta", "hpcmm", "run", scenario, "--out", out, "--checkpoint-seconds", 3]
    resume = "import sys, hpcmm.store.lock; hpcmm.store.lock.SILENCE_SECONDS = 2; "
    resume += "print(hpcmm.calibrate(*sys.argv[1:], max_time=0.1).status.stopped_by)"
    with slurm.start(*command) as first:
        wait_for(lambda: not is_vacant(out), slurm)
        writer = json.loads((out / "writer.json").read_text())["pid"]
        slurm.run("kill", "-STOP", writer)
        try:
            done = slurm.run(sys.executable, "-c", resume, scenario, out)
        finally:
            slurm.run("kill", "-CONT", writer)
        assert "has taken over" in first.communicate(timeout=60)[1]
    assert (done.stdout, RunStore(out).status.stopped_by) == ("max-time\n", "max-time"), done.stderr


def test_a_run_beyond_the_nodes_memory_is_refused(slurm, tmp_path):
    command = ["hpcmm", "run", write_scenario(tmp_path), "--out", tmp_path / "run.zarr", "--chains", 4096]
    done = slurm.run(*ON_BOTH_NODES, "env", "SLURM_MEM_PER_NODE=400", *command)
    assert (done.returncode, "but has 0.4 GB on alpha" in done.stderr, list(tmp_path.glob("run*"))) == (2, True, [])

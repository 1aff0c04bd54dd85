"""A real two-node Slurm cluster."""

import time

import pytest

import hpcmm
from benchmarks.kills import contents, write_scenario
from hpcmm.store import RunStore, is_vacant


def wait_for(condition, slurm):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.2)
    pytest.fail("".join(log.read_text() for log in slurm.folder.glob("slurm-*.out")))


class Job:
    def __init__(self, slurm, *arguments):
        done = slurm.run("hpcmm", "submit", *arguments)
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
        self.slurm.run("scontrol", "update", f"JobId={self.id}{element}", "StartTime=now")


def test_a_two_node_job_is_signalled_requeues_and_gives_the_local_draws(slurm, scenarios, tmp_path):
    scenario, out, steps = scenarios / "aearm" / "nominal.toml", tmp_path / "run.zarr", 24
    options = ["--chains", 2, "--max-steps", steps, "--nodes", 2, "--tasks", 4]
    # Only the login node has Perl.
    job = Job(slurm, scenario, "--out", out, *options, "--setup", "export BNGPATH=/no/such/folder")
    wait_for(lambda: "chain ranks" in job.log(), slurm)
    slurm.run("scancel", "--signal=USR1", job.id)
    job.skip_the_pause_after_requeueing()
    status = RunStore(out).status
    assert (status.stopped_by, status.slurm_job, 0 < status.steps < steps) == ("SIGUSR1", job.id, True)
    job.wait_for_state("FAILED", "COMPLETED")
    assert (job.ask("RestartCnt"), RunStore(out).status.stopped_by) == ("1", "max-steps"), job.log()
    assert job.log().count("2 chain ranks on alpha, beta; 2 pool workers on alpha, beta") == 2
    local = hpcmm.calibrate(hpcmm.load(scenario), tmp_path / "local.zarr", chains=2, max_steps=steps)
    assert contents(out) == contents(local.path)


def test_an_array_with_awkward_paths_and_bounded_requeues(slurm, tmp_path):
    folder = tmp_path / "it's $(touch made) `a` %j"
    endless = write_scenario(folder, "[sampler]\nwarmup = 1_000_000").rename(folder / "endless; run.toml")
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


@pytest.mark.parametrize(("option", "message"), [("--time=3:00:00", "limit"), ("--partition=no", "partition")])
def test_a_job_that_could_never_start_is_refused(slurm, tmp_path, option, message):
    done = slurm.run("hpcmm", "submit", write_scenario(tmp_path), option)
    assert (done.returncode, message in done.stderr) == (2, True)

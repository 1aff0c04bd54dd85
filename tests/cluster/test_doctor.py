import sys


def states(done):
    return {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()}


def test_a_working_cluster_passes(slurm):
    done = slurm.run("hpcmm", "doctor")
    assert states(done) == dict.fromkeys(["Perl", "BioNetGen", "CPU", "cache", "MPI", "Slurm"], "ok"), done.stdout
    assert "-bit vectors" in done.stdout
    assert done.returncode == 0


def test_each_fault_is_named(offline, tmp_path):
    launcher = tmp_path / "mpiexec"
    launcher.write_text('#!/bin/sh\nshift 2\n"$@"\n"$@"\n')  # Like a launcher of another MPI.
    launcher.chmod(0o755)
    broken = [f"PATH={tmp_path}", f"HPCMM_CACHE={launcher}/cache"]
    done = offline.run("env", *broken, sys.executable, "-m", "hpcmm", "doctor")
    failed = dict.fromkeys(["Perl", "BioNetGen", "cache", "MPI"], "FAILED")
    assert states(done) == failed | {"CPU": "ok", "Slurm": "absent"}
    assert "rank 0 of 1" in done.stdout
    assert done.returncode == 1

"""`doctor`: tries each outside thing that hpcmm relies on."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hpcmm.cache import writable_cache
from hpcmm.cluster import slurm, world
from hpcmm.cluster.batch import wheel_plugin
from hpcmm.cluster.launcher import launched_size
from hpcmm.cluster.placement import Place
from hpcmm.errors import HpcmmError
from hpcmm.pool import allotted_threads

State = Literal["ok", "absent", "warning", "FAILED"]

_PROBE_SECONDS = 30
_LIBRARY_PROBE = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
name, version = MPI.get_vendor()
print(name, ".".join(map(str, version)))
"""
_LAUNCH_PROBE = "import os; from mpi4py import MPI; os.write(1, b'%d ' % MPI.COMM_WORLD.allreduce(1))"
_MODEL = "begin seed species\nA() 1\nend seed species\nbegin reaction rules\nA() -> 0 1\nend reaction rules"
_NETWORK_PROBE = f"""
from hpcmm.network.bionetgen import generate
try:
    generate({_MODEL!r}, "A test model")
except ValueError as error:
    raise SystemExit(" ".join(str(error).split()))
"""


@dataclass(frozen=True)
class Finding:
    """The state is "absent" for what a run on one machine does not need."""

    subject: str
    state: State
    detail: str

    def __str__(self) -> str:
        return f"{self.subject:<10} {self.state:<8} {self.detail}"


def doctor() -> list[Finding]:
    """One finding each for Perl, BioNetGen, the CPU, the cache, MPI and Slurm."""
    checks: dict[str, Callable[[], tuple[State, str]]] = {
        "Perl": _perl,
        "BioNetGen": _bionetgen,
        "CPU": _cpu,
        "cache": lambda: ("ok", f"{writable_cache()} is writable. Compute nodes must see it too."),
        "MPI": _mpi,
        "Slurm": _slurm,
    }
    findings = []
    for subject, check in checks.items():
        try:
            findings.append(Finding(subject, *check()))
        except (HpcmmError, OSError) as error:
            findings.append(Finding(subject, "FAILED", str(error)))
    return findings


def _perl() -> tuple[State, str]:
    if not (perl := shutil.which("perl")):
        return "FAILED", "Not on PATH. Install it wherever a PySB or BNGL model is first loaded."
    return "ok", f"{_output(perl, '-e', 'print $^V')} at {perl}"


def _bionetgen() -> tuple[State, str]:
    from hpcmm.network.bionetgen import bionetgen_folder

    with tempfile.TemporaryDirectory() as empty_cache:
        _output(sys.executable, "-c", _NETWORK_PROBE, HPCMM_CACHE=empty_cache)
    return "ok", f"{bionetgen_folder()} generated a test network."


def _cpu() -> tuple[State, str]:
    from hpcmm.ode.codegen.kernel import host_cpu, vector_bits

    threads = f"{allotted_threads()} threads allotted{' (bound to one core)' * Place.here().is_one_core}"
    return "ok", f"{host_cpu()[0]}, {vector_bits()}-bit vectors, {threads}"


def _mpi() -> tuple[State, str]:
    if launched_size()[0] != 1:
        ranks = world()
        return "ok", f"Rank {ranks.rank} reaches all {len(ranks.gather(None))} ranks of this launcher."
    try:
        library = _output(sys.executable, "-c", _LIBRARY_PROBE)
    except HpcmmError:
        return "absent", "No library loads. For several ranks, load the site's MPI or `pip install mpich`."
    if not (launcher := shutil.which("mpiexec")):
        if (beside := Path(sys.executable).with_name("mpiexec")).exists():
            return "warning", f"{library} loads, but its mpiexec is not on PATH. Add {beside.parent}."
        return "warning", f"{library} loads, but there is no mpiexec. Try `srun -n 2 hpcmm doctor`."
    if _output(launcher, "-n", "2", sys.executable, "-c", _LAUNCH_PROBE).split() != ["2", "2"]:
        return ("FAILED", f"{launcher} does not match {library}: each process is rank 0 of 1. Use that MPI's own.")
    return "ok", f"{library}; two ranks of {launcher} reach each other."


def _slurm() -> tuple[State, str]:
    if not shutil.which("sbatch"):
        return "absent", "No sbatch on PATH. Only `hpcmm submit` needs it."
    try:
        partitions = slurm.ask("sinfo", "--noheader", "--format=%P", timeout=10).split()
        version, plugins = slurm.ask("sinfo", "--version"), slurm.ask("srun", "--mpi=list").split()
    except HpcmmError as error:
        return "warning", f"Installed, but {str(error).splitlines()[0]}"
    if (plugin := wheel_plugin()) and plugin not in plugins:
        return "FAILED", f"srun lacks the {plugin} plugin that pip's MPI needs. Use the site's MPI instead."
    return "ok", f"{version}; partitions: {', '.join(partitions)}"


def _output(*command: str, **environment: str) -> str:
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=_PROBE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise HpcmmError(f"{command[0]} hung for {_PROBE_SECONDS} s.") from None
    if process.returncode:
        raise HpcmmError(errors.strip()[-400:] or f"{command[0]} ended with status {process.returncode}.")
    return output.strip()

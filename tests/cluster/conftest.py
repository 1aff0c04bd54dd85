import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BIN = Path(sys.executable).parent
ENVIRONMENT = {"PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin", "HPCMM_THREADS": "1"}


class Machine:
    """Starts commands behind a prefix that puts them in private namespaces."""

    def __init__(self, prefix, **environment):
        self.prefix, self.environment = prefix, ENVIRONMENT | environment

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL} | options
        environment = os.environ | self.environment | (env or {})
        return subprocess.Popen([*self.prefix, *map(str, command)], text=True, env=environment, **options)

    def run(self, *command, timeout=180, **options):
        with self.start(*command, **options) as process:
            try:
                output = process.communicate(timeout=timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, *output)


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, env=ENVIRONMENT, capture_output=True).returncode


@pytest.fixture(scope="session")
def offline():
    """Gives each command a network with only loopback, since MPI launchers listen on every address."""
    for unshare in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        prefix = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if works(*prefix, "true"):
            return Machine(prefix)
    pytest.skip("needs a private network: root or user namespaces, and iproute2")


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """The login node of a real two-node Slurm cluster."""
    unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child"]
    if os.geteuid() or not works(*unshare, "true"):
        pytest.skip("needs root, to start Slurm in private namespaces")
    if not all(shutil.which(tool, path=ENVIRONMENT["PATH"]) for tool in ("slurmctld", "slurmd", "munged", "ip")):
        pytest.skip("needs the Debian packages slurm-wlm, munge and iproute2")
    folder = tmp_path_factory.mktemp("slurm")
    settings = {"SLURM_CONF": str(folder / "slurm.conf")}
    program = [sys.executable, Path(__file__).with_name("two_nodes.py"), folder, "alpha"]
    with (
        (folder / "log").open("w") as log,
        Machine(unshare, **settings).start(*program, stdin=subprocess.PIPE, stderr=log) as cluster,
    ):
        first = cluster.stdout.readline().strip()
        assert first, (folder / "log").read_text()
        enter = ["nsenter", f"--target={first}", "--net", "--mount", "--uts", "--pid", f"--wd={folder}"]
        machine = Machine(enter, **settings)
        machine.folder = folder
        yield machine

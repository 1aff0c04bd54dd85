"""Real read-only and full file systems, in a private mount namespace."""

import shlex
import sys
from pathlib import Path

import pytest

import hpcmm
from tests.support.chain import write_scenario

# A kernel, a model, a download and ArviZ each have a cache. The kernel is small, since it must be compiled anew.
PROGRAM = """
import hashlib, http.server, pathlib, threading
import kernels
from hpcmm.analysis.interchange import arviz
from hpcmm.network import load_network
from hpcmm.tables import locate

assert kernels.double(2) == 4
assert len(load_network("chain.bngl").species) == 2
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
content = pathlib.Path("B.csv").read_bytes()
url, digest = f"http://127.0.0.1:{server.server_port}/B.csv", hashlib.sha256(content).hexdigest()
assert locate("fetched.csv", ".", url=url, sha256=digest).read_bytes() == content
arviz()
"""
KERNELS = "from hpcmm.jit import compiled\n\n@compiled\ndef double(x):\n    return 2 * x\n"
READ_ONLY_INSTALL = "mount --bind -o ro install install"


@pytest.fixture
def confined(offline, tmp_path):
    write_scenario(tmp_path)
    for name in ("home", "install"):
        (tmp_path / name).mkdir()
    (tmp_path / "install" / "kernels.py").write_text(KERNELS)
    path = f"{tmp_path / 'install'}:{Path(hpcmm.__file__).parent.parent}"
    usual = {"HOME": str(tmp_path / "home"), "PYTHONPATH": path, "no_proxy": "127.0.0.1"}
    usual |= dict.fromkeys(("XDG_CACHE_HOME", "HPCMM_CACHE", "NUMBA_CACHE_DIR"), "")

    def run(mounts, program, **environment):
        script = f"{mounts} && {shlex.join([sys.executable, '-c', program])}"
        done = offline.run("unshare", "--mount", "sh", "-c", script, cwd=tmp_path, env=usual | environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize(
    "home",
    ["mount -t tmpfs -o ro none home", "mount -t tmpfs -o size=4k none home && echo > home/filler"],
    ids=["read-only", "full"],
)
def test_nothing_needs_a_writable_cache(confined, home):
    confined(f"{READ_ONLY_INSTALL} && {home}", PROGRAM)


def test_a_read_only_install_keeps_its_machine_code_in_the_cache(confined, tmp_path):
    program = "from kernels import double; double(2); print(sum(double.stats.cache_hits.values()))"
    cache = {"HPCMM_CACHE": str(tmp_path / "cache")}
    assert confined(READ_ONLY_INSTALL, program, **cache) == "0\n"
    assert confined(f"{READ_ONLY_INSTALL} && mount --bind -o ro cache cache", program, **cache) == "1\n"


def test_submit_goes_on_without_a_cache(tmp_path, monkeypatch, caplog):
    scenario = write_scenario(tmp_path)
    monkeypatch.setenv("HPCMM_CACHE", str(scenario / "cache"))
    assert "srun" in hpcmm.submit(scenario, tmp_path, dry_run=True).script
    assert "Cannot write to the cache" in caplog.text

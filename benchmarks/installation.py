"""Installs the committed hpcmm outside the checkout, from a wheel and from a git URL, and tries it as a user.

Needs git, and `uv` on PATH.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STEPS = {
    "init": ["init", "--example", "blot"],
    "run": ["run", "blot/scenario.toml", "--out", "run.zarr"],
    "report": ["report", "run.zarr", "--out", "report.html"],
    "submit": ["submit", "blot/scenario.toml", "--out", "job.zarr", "--dry-run"],
}


def call(command, folder, environment=None):
    """The seconds that a command took, and its output. A failure ends the benchmark."""
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return time.perf_counter() - began, done.stdout


def try_out(python, requirement, folder):
    """The table's cells for one fresh environment, with an empty cache."""
    folder.mkdir()
    call(["uv", "venv", "--no-project", "--python", python, "env"], folder)
    programs = folder / "env" / "bin"
    installing, _ = call(["uv", "pip", "install", "--python", programs / "python", requirement], folder)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment["HPCMM_CACHE"] = str(folder / "cache")
    probe = "import platform, hpcmm; print(platform.python_version(), hpcmm.__file__)"
    version, home = call([programs / "python", "-c", probe], folder, environment)[1].split(maxsplit=1)
    results = {name: call([programs / "hpcmm", *words], folder, environment) for name, words in STEPS.items()}
    assert Path(home).resolve().is_relative_to(folder.resolve()), home
    assert "#SBATCH" in results["submit"][1]
    assert "k_dp" in (folder / "report.html").read_text(encoding="utf-8")
    return [version, f"{installing:.0f}", *(f"{seconds:.0f}" for seconds, _ in results.values())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=["3.11", "3.13"], help="interpreters, or versions")
    parser.add_argument("--quick", action="store_true", help="only the wheel, on the first interpreter")
    options = parser.parse_args()
    pythons = [os.path.abspath(python) if os.sep in python else python for python in options.pythons]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        call(["git", "clone", ROOT, "source"], folder)
        call(["uv", "build", "--python", pythons[0], "--out-dir", "dist", "source"], folder)
        sources = {"wheel": next(folder.glob("dist/*.whl")), "git URL": f"hpcmm @ git+{ROOT.as_uri()}"}
        cases = [(python, source) for python in pythons for source in sources]
        print("Seconds for each step.\n")
        print(f"| from | Python | install | {' | '.join(STEPS)} |")
        print(f"{'|---' * (3 + len(STEPS))}|")
        for number, (python, source) in enumerate(cases[:1] if options.quick else cases):
            print(f"| {source} | {' | '.join(try_out(python, sources[source], folder / str(number)))} |", flush=True)


if __name__ == "__main__":
    main()

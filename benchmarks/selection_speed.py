"""Time and memory of `hpcmm select` with three candidates, and how they grow with the cells."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w

from hpcmm.scenario.toml import read_toml

FOLDER = Path(__file__).parent.parent / "scenarios" / "snapshots"


def measure(cells: int, resamples: int, method: str) -> tuple[float, float, float, dict]:
    """Wall and CPU seconds of the whole command, its peak memory in MB, and its result."""
    content = read_toml(FOLDER / "medium.toml")
    content["model"], content["generate"]["cells"] = str(FOLDER / content["model"]), cells
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        scenario = Path(folder, "scenario.toml")
        scenario.write_text(tomli_w.dumps(content))
        options = ["--out", f"{folder}/out.zarr", "--resamples", str(resamples), "--method", method, "--json"]
        started = time.perf_counter()
        command = [sys.executable, "-m", "hpcmm", "select", str(scenario), *options]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"hpcmm select ended with status {process.returncode}")
        output.seek(0)
        return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.load(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    cells, resamples = (1_000, 20) if parser.parse_args().quick else (10_000, 1_000)
    runs = [
        (cells, resamples, "default"),
        (cells, resamples, "paper"),
        (cells, resamples // 10, "default"),
        (10 * cells, resamples // 10, "default"),
    ]
    measure(cells, 0, "default")  # fills the cache of compiled models
    print("| Method | Cells | Resamples | Wall, s | CPU, s | Peak memory, MB | Selected |\n" + "|---" * 7 + "|")
    walls = []
    for count, repeats, method in runs:
        wall, cpu, memory, result = measure(count, repeats, method)
        walls.append(wall)
        choice = f"{result['selected']} ({result['probabilities'][result['selected']]:.0%})"
        print(f"| {method} | {count:,} | {repeats:,} | {wall:.1f} | {cpu:.1f} | {memory:.0f} | {choice} |", flush=True)
    print(f"\nTen times the cells takes {walls[3] / walls[2]:.1f} times as long.")


if __name__ == "__main__":
    main()

"""How much sooner a run ends on more ranks or workers, of one thread each. Every layout gives the same draws.

With more ranks than cores the wall clock says nothing, so the critical path is given too. Each rank keeps a clock that
runs with its CPU time. At a synchronisation, all that take part are set to the latest, plus the cost of the message.
That cost is measured between two ranks, and multiplied by the depth of a tree over all.
"""

import argparse
import json
import math
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hpcmm
from hpcmm.cluster import Exchange, exchange, world
from hpcmm.store import RunStore
from hpcmm.text import aligned

MPIEXEC = Path(sys.executable).with_name("mpiexec")
LARGE = 1 << 20  # bytes


class CriticalPath:
    """Takes over this process's collective calls."""

    def __init__(self, latency, seconds_a_byte):
        self._latency, self._seconds_a_byte, self._gather = latency, seconds_a_byte, Exchange.gather
        self._seconds, self._mark, wait = 0.0, time.process_time(), exchange._wait

        def unclocked(request):
            self.read()
            wait(request)
            self._mark = time.process_time()

        exchange._wait = unclocked
        for name in ("gather", "concatenate", "total"):
            setattr(Exchange, name, self._clocked(getattr(Exchange, name)))

    def read(self):
        now = time.process_time()
        self._seconds, self._mark = self._seconds + now - self._mark, now
        return self._seconds

    def _clocked(self, method):
        def call(group, *arguments):
            result = method(group, *arguments)
            if group.size > 1:
                latest = max(self._gather(group, self.read()))
                message = self._latency * math.log2(group.size) + self._seconds_a_byte * len(pickle.dumps(result))
                self._seconds, self._mark = latest + message, time.process_time()
            return result

        return call


def message_costs():
    ranks, seconds = world(), []
    for message, repeats in ((b"", 2000), (bytes(LARGE // 2), 50)):
        ranks.gather(message)
        began = time.perf_counter()
        for _ in range(repeats):
            ranks.gather(message)
        seconds.append((time.perf_counter() - began) / repeats)
    return None if ranks.rank else [seconds[0], (seconds[1] - seconds[0]) / LARGE]


def run(scenario, out, options, costs):
    """Seconds from the first report of progress to the last; by the critical path if there are `costs`."""
    clock, times = CriticalPath(*costs).read if costs else time.perf_counter, []
    found = hpcmm.calibrate(scenario, out, progress=lambda _: times.append(clock()), **options)
    return times and [times[-1] - times[0], found.steps]


def launched(ranks, *job):
    launcher = [str(MPIEXEC) if MPIEXEC.exists() else "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-m", "benchmarks.scaling", "--job", json.dumps(job)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"HPCMM_THREADS": "1"}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--max-steps", type=int, help="by default, runs go on until they converge")
    parser.add_argument("--resume", help="a store of the scenario, from whose end those steps are taken")
    parser.add_argument("--data-dir")
    parser.add_argument("--wall", type=int, nargs="*", default=[2], help="numbers of ranks, by the wall clock")
    parser.add_argument("--workers", type=int, nargs="*", default=[], help="numbers of workers, by the wall clock")
    parser.add_argument("--path", type=int, nargs="*", default=[2, 32], help="numbers of ranks, by the critical path")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job is not None:
        return (found := run(*given.job) if given.job else message_costs()) and print(json.dumps(found))
    costs = launched(2)
    print(f"A message: {1e6 * costs[0]:.0f} µs, and {1e-9 / costs[1]:.1f} GB/s.")
    layouts = [(1, 0, None), *((n, 0, None) for n in given.wall), *((1, n, None) for n in given.workers)]
    for scenario in given.scenarios:
        rows, seconds = [[Path(scenario).stem, "ranks", "workers", "steps", "seconds", "speed-up"]], []
        for ranks, workers, used in (*layouts, *((n, 0, costs) for n in given.path)):
            with tempfile.TemporaryDirectory() as folder:
                options = {"max_steps": given.max_steps, "workers": workers, "data_dir": given.data_dir}
                if given.resume:  # The strict rule keeps a finished run going.
                    before = RunStore(shutil.copytree(given.resume, f"{folder}/run.zarr")).status.steps
                    options |= {"max_steps": before + given.max_steps, "stop": "strict"}
                taken, steps = launched(ranks, scenario, f"{folder}/run.zarr", options, used)
            seconds.append(taken)
            method = "critical path" if used else "wall clock"
            rows.append([method, ranks, workers, steps, f"{taken:.1f}", np.round(seconds[0] / taken, 2)])
        print(aligned(rows), flush=True)


if __name__ == "__main__":
    main()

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
from itertools import pairwise
from pathlib import Path

import numpy as np

import hpcmm
from hpcmm.cluster import Exchange, exchange, world
from hpcmm.store import RunStore

MPIEXEC = Path(sys.executable).with_name("mpiexec")
LARGE = 1 << 20  # bytes
PHASES = ("warm-up", "search", "sampling", "audit")


class CriticalPath:
    """Takes over this process's collective calls."""

    def __init__(self, latency, seconds_a_byte):
        self._latency, self._seconds_a_byte, self._gather = latency, seconds_a_byte, Exchange.gather
        self._seconds, self._mark, wait = 0.0, time.process_time(), exchange._wait

        def unclocked(request):
            self.read()
            wait(request)
            self._mark = time.process_time()

        def split(group, index):
            """MPI spins in it, for as long as the others have no core."""
            group.gather(None)
            team = Exchange(group._communicator.Split(index, group.rank))
            self._mark = time.process_time()
            return team

        exchange._wait, Exchange._split = unclocked, split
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
    """The steps, and each phase's seconds from the first report of progress; by the critical path if given `costs`."""
    clock, reports, seconds = CriticalPath(*costs).read if costs else time.perf_counter, [], dict.fromkeys(PHASES, 0)
    found = hpcmm.calibrate(scenario, out, progress=lambda report: reports.append((report.phase, clock())), **options)
    for (phase, began), (_, ended) in pairwise(reports):
        seconds[phase] += ended - began
    return reports and [found.steps, *seconds.values()]


def launched(ranks, *job):
    launcher = [str(MPIEXEC) if MPIEXEC.exists() else "mpiexec", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, "-m", "benchmarks.scaling", "--job", json.dumps(job)]
    return json.loads(subprocess.check_output(command, env=os.environ | {"HPCMM_THREADS": "1"}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--max-steps", type=int, help="by default, runs go on until they converge")
    parser.add_argument("--resume", help="a store of the scenario, from whose end those steps are taken")
    parser.add_argument("--stop")
    parser.add_argument("--data-dir")
    parser.add_argument("--keep", help="a folder for the stores")
    parser.add_argument("--wall", type=int, nargs="*", default=[1, 2], help="numbers of ranks, by the wall clock")
    parser.add_argument("--workers", type=int, nargs="*", default=[], help="numbers of workers, by the wall clock")
    parser.add_argument("--path", type=int, nargs="*", default=[2, 32], help="numbers of ranks, by the critical path")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job is not None:
        return (found := run(*given.job) if given.job else message_costs()) and print(json.dumps(found))
    costs = launched(2)
    print(f"A message: {1e6 * costs[0]:.0f} µs, and {1e-9 / costs[1]:.1f} GB/s. Speed-ups are over the first row.")
    layouts = [*((n, 0, None) for n in given.wall), *((1, n, None) for n in given.workers)]
    for scenario in given.scenarios:
        name, totals = Path(scenario).stem, []
        print(f"\n| {name} | ranks | workers | steps | {' | '.join(PHASES)} | seconds | speed-up |")
        for ranks, workers, used in (*layouts, *((n, 0, costs) for n in given.path)):
            with tempfile.TemporaryDirectory() as folder:
                out = f"{given.keep or folder}/{name}-{ranks}-{workers}{'-path' * bool(used)}.zarr"
                options = {key: getattr(given, key) for key in ("max_steps", "stop", "data_dir")} | {"workers": workers}
                if given.resume:  # The strict rule keeps a finished run going.
                    before = RunStore(shutil.copytree(given.resume, out)).status.steps
                    options |= {"max_steps": before + given.max_steps, "stop": "strict"}
                steps, *seconds = launched(ranks, scenario, out, options, used)
            totals.append(sum(seconds))
            cells = ["critical path" if used else "wall clock", ranks, workers, steps]
            cells += [*np.round([*seconds, totals[-1]], 1), f"{totals[0] / totals[-1]:.2f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()

"""`hpcmm optimize` with default settings, as a whole command: how near to the best known fit, and how soon."""

import argparse
import json
import subprocess
import sys
import time

import hpcmm
from benchmarks.published import BEST, NEAR, add_arguments, yaml_of
from tests.support import aearm

LIMITS = dict(zip(BEST, [3] * 4 + [20] * 4 + [120] * 2 + [300] * 2, strict=True)) | {"ordinal_60s": 20}


def run(scenario, seed, limit, enough=None):
    """The result and its wall time. With `enough`, a signal ends the command once it shows that log posterior."""
    command = [sys.executable, "-m", "hpcmm", "optimize", scenario, "--json", f"--seed={seed}", f"--max-time={limit}"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        for words in map(str.split, process.stderr if enough else ()):
            if words[0] == "search" and float(words[words.index("posterior") + 1]) > enough:
                process.terminate()
                break
        return json.loads(process.communicate()[0]), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, list(LIMITS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--until-found", action="store_true", help="do not wait for the search to end by itself")
    given = parser.parse_args()
    print("| problem | limit, s | seeds within 2 | best, less the known | seconds | ended by itself |")
    print("|---" * 6 + "|")
    for name in given.names:
        scenario = yaml_of(given.folder, name) if name in BEST else aearm.FOLDER / f"{name}.toml"
        problem = hpcmm.load(scenario)
        run(scenario, 0, 0.01)  # compiles
        nominal = hpcmm.evaluate(problem, rtol=1e-6).log_likelihood[0]
        best = BEST.get(name, nominal)
        prior = problem.priors.log_density(problem.priors.from_natural(problem.values()[:, problem._sampled]))[0]
        enough = best + prior - 1 if given.until_found else None
        runs = [run(scenario, seed, LIMITS[name], enough) for seed in range(given.seeds)]
        gaps = [found["log_likelihood"] - best for found, _ in runs]
        print(
            f"| {name} | {LIMITS[name]} | {sum(gap > -NEAR for gap in gaps)} | {' '.join(f'{g:z.1f}' for g in gaps)} "
            f"| {' '.join(f'{seconds:.1f}' for _, seconds in runs)} "
            f"| {sum(found['stopped_by'] in ('repeats', 'patience') for found, _ in runs)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""The semantic cases of the SBML test suite (`sbmlteam/sbml-test-suite`), each judged by its own tolerances."""

import argparse
import time
from collections import Counter
from pathlib import Path

from tests.support.sbml_cases import RTOL, judge


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder for each case")
    parser.add_argument("cases", nargs="*", help="by default all")
    parser.add_argument("--defaults", action="store_true", help="use the default tolerance, and allow 1%% of the peak")
    arguments, counts, began = parser.parse_args(), Counter(), time.perf_counter()
    for folder in [arguments.folder / case for case in arguments.cases] or sorted(arguments.folder.iterdir()):
        outcome, why = judge(folder, None if arguments.defaults else RTOL)
        counts[outcome] += 1
        if why:
            print(folder.name, outcome, why, flush=True)
    print(dict(counts), f"in {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()

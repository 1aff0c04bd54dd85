"""Kills a run at random moments and resumes it, then compares its draws with those of an undisturbed run."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.support.kills import study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        outcome = study(Path(folder), 8 if parser.parse_args().quick else 50)
    print("| SIGKILLs | in warm-up | inside a commit | runs | opened each time, draws identical |")
    print("|---|---|---|---|---|")
    print("|", " | ".join(map(str, vars(outcome).values())), "|")
    sys.exit(not outcome.identical)


if __name__ == "__main__":
    main()

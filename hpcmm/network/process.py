"""Runs the programs that build a network, within a limit on CPU time, and shows that they are at work.

The wall clock would refuse on a busy node the model that loads on an idle one.
"""

import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from hpcmm.errors import InputError

GENERATION_SECONDS = 120
SHRINK = "Look for rules that build complexes without end, or set max_stoich in a BNGL file's generate_network."

_LOOK_SECONDS, _REPORT_SECONDS = 0.05, 3.0


def run_limited(
    command: list[str],
    folder: str | Path,
    task: str,
    environment: Mapping[str, str] | None = None,
    progress: Callable[[str], str] = lambda output: "",
) -> subprocess.CompletedProcess[str]:
    """`progress` words the output so far, and may end the program by raising an error."""
    limit = os.environ.get("HPCMM_GENERATION_SECONDS") or str(GENERATION_SECONDS)
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", limit):
        raise InputError(f"HPCMM_GENERATION_SECONDS is '{limit}'. Set it to a number of seconds, or unset it.")
    # The kernel keeps this limit, so it holds even if we are killed first.
    shell = ["/bin/sh", "-c", f'ulimit -c 0; ulimit -S -t {math.ceil(float(limit))}; exec "$@"', "sh"]
    with (
        NamedTemporaryFile("w+", errors="replace") as output,
        NamedTemporaryFile("w+", errors="replace") as errors,
        # Opened to append, so that our reading does not move the place where the program writes.
        open(output.name, "a") as stdout,
        open(errors.name, "a") as stderr,
        subprocess.Popen(
            shell + command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        ) as process,
    ):
        began, reports, printed = time.monotonic(), 1, ""
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_LOOK_SECONDS)
                printed += output.read()
                state, seconds = progress(printed), time.monotonic() - began
                if seconds > _REPORT_SECONDS * reports**1.5:
                    reports += 1
                    print(f"{task}: {seconds:.0f} s{state}", file=sys.stderr, flush=True)
        finally:
            process.kill()
        if process.returncode == -signal.SIGXCPU:
            raise InputError(
                f"{task} took over {limit} s of CPU time, which is the limit. {SHRINK} "
                "HPCMM_GENERATION_SECONDS changes the limit."
            )
        return subprocess.CompletedProcess(command, process.returncode, printed, errors.read())

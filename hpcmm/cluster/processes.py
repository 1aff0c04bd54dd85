"""Starts another Python process on this machine."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence

from hpcmm.cluster.signals import STOP_SIGNALS

# Slurm signals every process of a job, and the run needs these until it has checkpointed.
_PROGRAM = f"""
import importlib, signal, sys
for number in {[int(number) for number in STOP_SIGNALS]}:
    signal.signal(number, signal.SIG_IGN)
getattr(importlib.import_module(sys.argv[1]), sys.argv[2])(*sys.argv[3:])
"""


def start_python(function: Callable[..., None], *words: str, pass_fds: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """It calls a function of hpcmm's. Its standard input is a pipe, whose end tells it that this process is gone."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [sys.executable, "-P", "-c", _PROGRAM, function.__module__, function.__name__, *words]
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True, pass_fds=pass_fds)

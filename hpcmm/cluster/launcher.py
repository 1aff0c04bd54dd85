"""Whether a launcher started this process as one of several, or it only inherited a launcher's variables."""

import os
from contextlib import suppress

import psutil

# In order of trust. SLURM_NTASKS is left out: a batch script has it without having launched anything.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
# Every mpiexec changes one of these.
_LAUNCH_VARIABLES = (*_SIZE_VARIABLES, "PMI_FD", "MPI_LOCALRANKID", "PMIX_NAMESPACE")


def launched_size() -> tuple[int | None, str | None]:
    """How many processes the launcher says it started, and the variable that says so. PMIx gives no number."""
    if _is_started_by_a_lone_shell():
        return 1, None
    if name := next((name for name in _SIZE_VARIABLES if name in os.environ), None):
        return int(os.environ[name]), name
    return None if "PMIX_RANK" in os.environ else 1, None


def _is_started_by_a_lone_shell() -> bool:
    """In `srun -n 2 --pty bash`, and in a batch job submitted from there, no other task runs the same command.

    Variables cannot tell, since the tasks of a further srun inherit even SLURM_PTY_PORT. So the task is looked at.
    """
    with suppress(KeyError, ValueError, OSError, psutil.Error):
        task = psutil.Process(int(os.environ["SLURM_TASK_PID"]))
        # At a prompt, a shell gives each command a process group; and Python, say, was given no script.
        has_prompt = os.getpgrp() != os.getpgid(task.pid) or all(word.startswith("-") for word in task.cmdline()[1:])
        if (task.terminal() and has_prompt) or ".batch]" in " ".join(psutil.Process(task.ppid()).cmdline()):
            inherited = task.environ()
            return all(os.environ.get(name) == inherited.get(name) for name in _LAUNCH_VARIABLES)
    return False

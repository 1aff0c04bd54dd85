"""Asks Slurm, through its commands."""

import math
import os
import re
import subprocess
from contextlib import suppress
from typing import Any, NamedTuple

from hpcmm.errors import HpcmmError, InputError

_ANSWER_SECONDS = 60
# These would make one job an array of writers to one store, or make sbatch wait until the job has ended.
_HARMFUL = re.compile(r"SBATCH_(ARRAY_INX|WAIT)$")
# What describes a job that `submit` itself runs in. The new job's srun would take it as options.
_OF_THIS_JOB = re.compile(r"PMIX?_(?!MCA)|SLURM_(?!CONF|CLUSTERS|JWT|MPI_TYPE)")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")


def ask(*command: str, timeout: float = _ANSWER_SECONDS, **options: Any) -> str:
    """What a Slurm command prints. `options` go to `subprocess.run`."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    except FileNotFoundError:
        raise InputError(f"There is no {command[0]} here. Use a login node of the cluster.") from None
    except subprocess.TimeoutExpired:
        raise HpcmmError(f"{command[0]} gave no answer in {timeout} s. Is Slurm's controller up?") from None
    if done.returncode:
        raise InputError(f"{command[0]} refused: {done.stderr.strip()}")
    return (done.stdout or done.stderr).strip()


def sbatch(script: str) -> str:
    """Submit a script. Gives the job's id."""
    unwanted = [_HARMFUL, _OF_THIS_JOB] if current_job() else [_HARMFUL]
    environment = {name: text for name, text in os.environ.items() if not any(kind.match(name) for kind in unwanted)}
    # SBATCH_PARTITION and the like override a script's lines, and only the command line overrides them.
    header = script.partition("\n\n")[0]
    options = re.findall(r"^#SBATCH (\S+)$", header, re.MULTILINE)
    return ask("sbatch", "--parsable", *options, input=script, env=environment).split(";")[0]


def current_job() -> str | None:
    """The id of the job, or of the array's element, that this process runs in."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ.get('SLURM_ARRAY_JOB_ID')}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def job_state(job: str | None) -> str | None:
    """Such as "RUNNING" or "PENDING"; None if there is no Slurm here, or it no longer knows the job."""
    if job:
        with suppress(HpcmmError):
            return ask("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T", timeout=5) or None
    return None


def seconds(time: str) -> int | None:
    """Slurm's M, M:S, H:M:S, D-H, D-H:M or D-H:M:S in seconds; None for anything else."""
    if not (match := _TIME.fullmatch(time)):
        return None
    days, *parts = match.groups()
    numbers = [int(part) for part in parts if part]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(number * unit for number, unit in zip(numbers, units, strict=False))


class Partition(NamedTuple):
    """Its limit of time as Slurm writes it, and the cores of its largest node."""

    name: str
    limit: str
    cores: int

    @classmethod
    def chosen(cls, name: str | None) -> "Partition | None":
        """The one that is named, or else the default."""
        name, found = name or os.environ.get("SBATCH_PARTITION"), []
        for line in ask("sinfo", "--noheader", "--exact", "--format=%P %l %c").splitlines():
            own, limit, cores = line.split()
            if own.rstrip("*") == name if name else own.endswith("*"):
                found.append(cls(own.rstrip("*"), limit, int(cores.rstrip("+"))))
        return max(found, key=lambda partition: partition.cores, default=None)

    @property
    def seconds(self) -> float:
        return seconds(self.limit) or math.inf

    def require_time(self, time: str) -> None:
        """sbatch accepts a time above the limit, and the job then waits for ever."""
        if (seconds(time) or 0) > self.seconds:
            raise InputError(
                f"--time {time} is above the limit of the partition {self.name}. "
                f"Give {self.limit} or less; the job requeues itself."
            )

"""`calibrate` and `sample`: from a problem or a function to a stored posterior."""

import math
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcmm.analysis import open_run, summary
from hpcmm.cluster import Exchange, StopRequest, fail_together, stop_signals, world
from hpcmm.cluster.slurm import job_state
from hpcmm.errors import InputError, warn
from hpcmm.pool import LocalPool, limit_threads
from hpcmm.posterior.function import FunctionPosterior
from hpcmm.posterior.loading import load
from hpcmm.posterior.protocol import Posterior
from hpcmm.run.agreement import require_same_command, require_same_problem
from hpcmm.run.earlier import earlier_chains
from hpcmm.run.loop import Loop
from hpcmm.run.memory import Footprint, require_memory
from hpcmm.run.progress import Listener, display
from hpcmm.run.recorder import Recorder
from hpcmm.run.recruiting import Recruiter, can_be_shared
from hpcmm.run.resources import Resources, resources
from hpcmm.run.settings import is_finished, settle
from hpcmm.sampler import Settings
from hpcmm.store import RunStatus, RunStore, is_vacant

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


@dataclass(frozen=True)
class Run:
    """How a calibration ended. The draws stay in the store at `path` until they are asked for."""

    path: Path
    converged: bool
    steps: int
    status: RunStatus = field(repr=False)

    @property
    def posterior(self) -> "xr.Dataset":
        """One (chain, draw) variable for each parameter, in natural units: the draws that count."""
        return open_run(self.path).posterior

    def summary(self) -> Any:
        # Any code in the store is that of the problem that was just run.
        return summary(self.path, trust_code=True, job_state=job_state)

    def to_arviz(self) -> Any:
        return open_run(self.path, trust_code=True).to_arviz()

    def __fspath__(self) -> str:
        return str(self.path)


def calibrate(
    problem: Posterior | str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike,
    *,
    seed: int | None = None,
    chains: int | None = None,
    stop: str | None = None,
    max_steps: int | None = None,
    max_time: float | None = None,
    start_from: str | os.PathLike | None = None,
    data_dir: str | Path | None = None,
    workers: int = 0,
    client: "Client | None" = None,
    scheduler_file: str | os.PathLike | None = None,
    audit: bool = True,
    checkpoint_seconds: float | None = None,
    progress: bool | Listener = True,
    started: float | None = None,
) -> Run:
    """Sample the posterior into the store `out`, or resume the run that is there.

    Under an MPI launcher every rank makes the same call, and gets the same result. SIGUSR1, SIGTERM and Ctrl-C
    checkpoint and return an unconverged run.

    Args:
        problem, data_dir: a problem, or what `load` takes to make one.
        seed, chains, stop, max_steps: override the scenario's. `max_steps` counts from the start of the run.
        max_time: seconds from `started`, a `time.monotonic()` reading; by default from this call.
        start_from: an earlier run, from whose chains a new run begins its warm-up.
        workers, client, scheduler_file: a Dask pool for the integrations; see `resources`.
        audit: check the solver's accuracy, and search for missed modes, before calling the run converged.
        checkpoint_seconds: the time between checkpoints; by default it grows from 5 to 60 s.
        progress: whether to show progress on standard error, or a function to call with each `Progress`.
    """
    deadline = (started or time.monotonic()) + (math.inf if max_time is None else max_time)
    options = {"seed": seed, "chains": chains, "stop": stop, "max_steps": max_steps}
    options = {name: value for name, value in options.items() if value is not None}
    path = Path(out)
    with ExitStack() as stack, fail_together():
        everyone = world()
        with everyone.refusing_together():
            for name, seconds in (("max-time", max_time), ("checkpoint-seconds", checkpoint_seconds)):
                if seconds is not None and not seconds > 0:
                    raise InputError(f"--{name} is {seconds}. Give a number of seconds above 0.")
            posterior: Posterior = problem if isinstance(problem, FunctionPosterior) else load(problem, data_dir)
        signals = stack.enter_context(stop_signals())
        require_same_command(everyone, "run", path, **options, workers=workers, audit=audit)
        require_same_problem(everyone, posterior)
        settings = status = footprint = recorder = listener = None
        with everyone.refusing_together():
            if everyone.rank == 0:
                store = None if is_vacant(path) else RunStore(path)
                settings = settle(posterior, options, store)
                if store and is_finished(store, settings, audit):
                    status = store.status
                else:
                    footprint = Footprint.of(posterior, settings, store)
                    earlier = None
                    if start_from is not None and not (store and store.status.steps):
                        earlier = earlier_chains(open_run(start_from), posterior.priors)
                    recorder = Recorder(
                        path,
                        posterior,
                        settings,
                        resume=bool(store),
                        earlier=earlier,
                        overridden=options,
                        checkpoint_seconds=checkpoint_seconds,
                    )
                    stack.enter_context(closing(recorder))
                    listener = stack.enter_context(display()) if progress is True else progress or None
        settings, status, footprint = everyone.broadcast((settings, status, footprint))
        if settings and footprint:
            require_memory(everyone, footprint)
            with resources(workers, client, scheduler_file, footprint.ranks) as given:
                if given and recorder and progress is True and (workers or everyone.size > 1):
                    print(given.layout, file=sys.stderr, flush=True)
                if given:
                    recruiter = None
                    if everyone.size == 1 and isinstance(given.pool, LocalPool) and can_be_shared(posterior):
                        job = _run_as_sibling, posterior, settings, audit
                        recruiter = stack.enter_context(closing(Recruiter(footprint, *job)))
                    Loop(posterior, settings, given, recorder, listener, signals, deadline, recruiter).run(audit)
            status = everyone.broadcast(recorder.status if recorder else None)
    assert status
    if not status.converged and everyone.rank == 0:
        again = "the same call" if isinstance(problem, FunctionPosterior) else "`hpcmm run`"
        warn(
            f"Not converged: stopped by {status.stopped_by} at step {status.steps:,}. "
            f"{out} holds the checkpoint; {again} resumes it."
        )
    return Run(path, status.converged, status.steps, status)


def _run_as_sibling(
    exchange: Exchange, request: StopRequest, threads: int, posterior: Posterior, settings: Settings, audit: bool
) -> None:
    with limit_threads(threads):
        Loop(posterior, settings, Resources(exchange, LocalPool(), ""), None, None, request, math.inf).run(audit)


def sample(
    log_likelihood: Callable[[dict[str, Any]], Any],
    priors: Mapping[str, Any],
    out: str | os.PathLike,
    *,
    batched: bool = False,
    sampler: Mapping[str, Any] | None = None,
    **options: Any,
) -> Run:
    """Sample the posterior of your own function into the store `out`, or resume the run that is there.

    Args:
        log_likelihood: takes a value for each name, in natural units. It gives -inf where the data are impossible.
        priors: by name, as under a scenario's [parameters]. A number fixes a parameter.
        batched: the function takes an array for each name, and gives an array.
        sampler: the keys of a scenario's [sampler].
        options: those of `calibrate`.
    """
    return calibrate(FunctionPosterior(log_likelihood, priors, batched, sampler or {}), out, **options)

"""`select`: from a selection scenario to a stored ranking of its candidates."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcmm.cluster import fail_together, stop_signals, world
from hpcmm.cluster.signals import StopRequest
from hpcmm.errors import InputError, warn
from hpcmm.pool import LocalPool, Pool
from hpcmm.run.agreement import require_same_command, require_same_parts
from hpcmm.run.progress import StatusLine
from hpcmm.run.resampling import local_bootstrap
from hpcmm.run.resources import resources
from hpcmm.selection import Fitter, Outcome, Selection, Study, bootstrap, conclude, first_fits, load_study
from hpcmm.selection.comparison import coordinates, marginals, moment_table
from hpcmm.store import Tree, is_vacant
from hpcmm.store.selection import KIND, SelectionWriter, read_resamples
from hpcmm.text import listed

if TYPE_CHECKING:
    from distributed import Client

_CHECKPOINT_SECONDS = 2.0


def select(
    scenario: str | os.PathLike | Mapping[str, Any],
    out: str | os.PathLike | None = None,
    *,
    resamples: int | None = None,
    seed: int | None = None,
    method: str | None = None,
    data_dir: str | Path | None = None,
    workers: int = 0,
    client: "Client | None" = None,
    scheduler_file: str | os.PathLike | None = None,
    progress: bool = True,
) -> Selection:
    """Rank the candidates of a scenario file, or of a dictionary with its keys.

    Under an MPI launcher every rank makes this call, and gets the same result. SIGUSR1, SIGTERM and Ctrl-C
    checkpoint and return a result that is not `complete`.

    Args:
        out: the store. If it exists, the bootstrap goes on from it. Without one, nothing is kept.
        resamples, seed, method: override the scenario's. A store remembers them.
        workers, client, scheduler_file: a Dask pool for the resamples; see `resources`.
    """
    options = {"resamples": resamples, "seed": seed, "method": method}
    options = {name: value for name, value in options.items() if value is not None}
    path = None if out is None else Path(out)
    with ExitStack() as stack, fail_together():
        signals, everyone = stack.enter_context(stop_signals()), world()
        require_same_command(everyone, "select", path, **options, workers=workers)
        job = result = writer = stored = None
        with everyone.refusing_together():
            if everyone.rank == 0 and path and not is_vacant(path):
                writer = stack.enter_context(SelectionWriter.resume(path, KIND))
                stored = Tree(path, KIND)
                # A bootstrap goes on by the method that began it.
                began: dict = {} if "allow_for" in stored.attributes["settings"] else {"allow_for": []}
                options = began | stored.attributes["options"] | options
        options = everyone.broadcast(options)
        with everyone.refusing_together():
            study = load_study(scenario, data_dir, **options)
        require_same_parts(everyone, study.description)
        with everyone.refusing_together():
            if everyone.rank == 0:
                job = _Job(study, path, options, writer, stack)
                result = job.resume(stored) if stored else None
        if not everyone.broadcast(result):
            with resources(workers, client, scheduler_file) as given:
                if given and job:
                    result = job.run(given.pool, signals, progress)
        result = everyone.broadcast(result)
    assert result
    if not result.complete and everyone.rank == 0:
        warn(f"Stopped after {result.resamples:,} resamples.{' The same command resumes.' if path else ''}")
    return result


class _Job:
    def __init__(
        self, study: Study, path: Path | None, options: dict, writer: SelectionWriter | None, stack: ExitStack
    ) -> None:
        self.study, self.path, self.options, self.writer, self._stack = study, path, options, writer, stack
        self.done: list[Outcome] = []
        self.earlier: Selection | None = None

    def resume(self, stored: Tree) -> Selection | None:
        """Take up the stored resamples. Returns the stored result if they are all that is wanted."""
        before, settings = stored.bundle(), self.study.settings
        changed = [name for name, content in self.study.description.items() if before.get(name) != content]
        if changed := changed + ["seed"] * (stored.attributes["settings"]["seed"] != settings.seed):
            raise InputError(
                f"{self.path} holds a selection that differs in its {' and '.join(changed)}. "
                "Undo the change, or choose another --out."
            )
        self.done = [Outcome(**fields) for fields in read_resamples(stored)]
        result = self.earlier = Selection(**stored.attributes["result"])
        return result if result.complete and result.resamples >= settings.resamples else None

    def run(self, pool: Pool, signals: StopRequest, progress: bool) -> Selection:
        total = self.study.settings.resamples
        with StatusLine(progress) as line:
            line.show("fitting", listed([candidate.name for candidate in self.study.candidates]))
            fitter = first_fits(self.study, pool)
            if self.path and not self.writer:
                self._checkpoint(fitter)
            saved = time.monotonic()
            numbers, is_local = range(len(self.done), total), isinstance(pool, LocalPool)
            outcomes = local_bootstrap(fitter, numbers) if is_local else bootstrap(fitter, pool, numbers)
            with closing(outcomes):
                for item in outcomes:
                    self.done.append(item)
                    if self.writer:
                        self.writer.add_resample(vars(item))
                    count = len(self.done)
                    line.show("refit" if count < total else "done", f"{count:,} of {total:,} resamples")
                    if signals.received:
                        break
                    # Summing up takes longer as the resamples grow in number.
                    if self.writer and time.monotonic() > saved + _CHECKPOINT_SECONDS * (1 + count / 2000):
                        self._checkpoint(fitter)
                        saved = time.monotonic()
        return self._checkpoint(fitter)

    def _checkpoint(self, fitter: Fitter) -> Selection:
        """The first one makes the store."""
        study, result = self.study, conclude(fitter, self.done, self.earlier)
        attributes = {
            "result": result.to_dict(),
            "options": self.options,
            "settings": study.settings.model_dump(),
            "start_time": float(study.design.times[0]),
            "snapshots": [tube.name for tube in study.design.later],
            "cells": [len(cells) for cells in study.cells],
        }
        if self.writer:
            self.writer.summarise(attributes, fitter.parameters)
            self.writer.commit()
        elif self.path:
            groups = {"": coordinates(fitter), "marginals": marginals(fitter), "moments": moment_table(fitter)}
            writer = SelectionWriter.start(self.path, study.description, attributes, vars(fitter.outcome()), groups)
            self.writer = self._stack.enter_context(writer)
        return result

"""What is said aloud when numbers leave an analysis, since a table of them cannot say it."""

from weakref import WeakSet

from hpcmm.analysis.stored import StoredRun
from hpcmm.errors import warn

_warned: WeakSet[StoredRun] = WeakSet()


def warn_if_unconverged(run: StoredRun) -> None:
    """Once for each opened run, since one analysis calls others."""
    if not run.store.status.converged and run not in _warned:
        _warned.add(run)
        warn(f"{run.path} has not converged. Do not rely on these numbers; `hpcmm summary` says what to do.")


def warn_if_left_out(failed: int, draws: int, what: str) -> None:
    if failed:
        warn(f"{what}: {failed:,} of {draws:,} draws could not be solved or read, and are left out.")

"""A stored run's log evidence."""

from hpcmm.analysis.stored import RunLike, StoredRun, open_run
from hpcmm.cluster.crew import Crew
from hpcmm.diagnostics.convergence import LEAST_DRAWS
from hpcmm.diagnostics.evidence import DRAWS, Evidence, estimate, halves_of
from hpcmm.errors import InputError

_CELLS = 1_000_000  # that are solved for a run which has no evidence of its own


def evidence(path: RunLike) -> Evidence:
    """The log marginal likelihood. A run works it out as it converges; for any other, that is done now."""
    run = open_run(path)
    if (found := stored_evidence(run)) is None:
        run.store.require_draws()
        if run.function or run.length < LEAST_DRAWS:
            raise InputError(f"{run.path} has no evidence yet. Resume it until it converges.")
        run.warn_if_unconverged()
        problem = run.problem.with_precision(**run.store.status.precision)
        draws = problem.priors.from_natural(run.store.points(run.thinned(DRAWS), problem.names))
        found = estimate(target := problem.target(), halves_of(target, draws, 0), _CELLS / target.cells, Crew())
    if not found.error >= 0:
        raise InputError(f"{run.path} gives no evidence, since {found.doubt}. Resume it with --stop strict.")
    return found


def stored_evidence(run: StoredRun) -> Evidence | None:
    status = run.store.status
    return Evidence.from_record(status.evidence) if status.evidence and status.converged else None

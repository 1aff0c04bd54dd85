"""An earlier run's chains, as the start of another warm-up."""

import numpy as np

from hpcmm.analysis.stored import StoredRun
from hpcmm.errors import InputError
from hpcmm.priors.densities import Priors
from hpcmm.sampler.checkpoint import ladder_and_states
from hpcmm.sampler.starting import Earlier

_IMPORTED_DRAWS = 1000


def earlier_chains(run: StoredRun, priors: Priors) -> Earlier:
    """In the coordinates of these priors. Parameters go by name; a new one, or a value now ruled out, is NaN."""
    if not set(priors.names) & set(run.names):
        raise InputError(f"{run.path} has none of this run's parameters. Give another --start-from, or none.")
    if arrays := run.store.sampler_state():
        betas, points = ladder_and_states(arrays)
        values = run.priors.to_natural(points)
    else:
        betas, values = np.ones(1), run.sample(_IMPORTED_DRAWS)[None]
    known = np.full((*values.shape[:2], len(priors.names)), np.nan)
    for index, (name, prior) in enumerate(priors.by_name.items()):
        if name in run.names:
            column = values[..., run.names.index(name)]
            known[..., index] = np.where((column >= prior.lower) & (column <= prior.upper), column, np.nan)
    points = priors.from_natural(known)
    return Earlier(betas, np.where(np.isfinite(points), points, np.nan))

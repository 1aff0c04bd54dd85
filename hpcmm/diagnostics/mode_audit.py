"""The mode audit: has an independent search found mass that the chains have not seen?

Where the chains have been, a mixture that is fitted to their draws is nearly as dense as the posterior. So a point is
unseen if the posterior outweighs the mixture there by more than at any draw.

The search weighs only a part of each basin, and the least part of a narrow, winding one. So unseen mass is set against
the search's own weights for the rest, and not against the evidence. Once the chains have gone on with what an audit
found, they have weighed it better. From then on, only a basin that is higher than they have ever been is judged so.
"""

from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from hpcmm.diagnostics.convergence import RESOLVED_SHARE
from hpcmm.diagnostics.evidence import Evidence, Half
from hpcmm.optimization.modes import Survey

_BEYOND = 2.0  # nats
_SUSPECT_SHARE = 0.01  # The search's weights err low, so at first this much is enough to go and look.


def judge(
    found: Survey, halves: list[Half], heights: np.ndarray, highest: float | None, evidence: Evidence
) -> dict[str, Any]:
    """The audit's record. `heights` is the log posterior at the halves' draws.

    `highest` is that of any replica's start, if an earlier audit has failed.
    """
    points, log_weights = found.points.reshape(-1, found.points.shape[2]), found.log_weights.ravel()
    is_unseen, ends = np.isfinite(log_weights), np.cumsum([half.draws[..., 0].size for half in halves])
    for half, own in zip(halves, np.split(heights.ravel(), ends[:-1]), strict=True):
        most = (own - half.landscape.log_mixture(half.draws.reshape(len(own), -1))).max()
        is_unseen &= found.log_posterior.ravel() - half.landscape.log_mixture(points) > most + _BEYOND
    unseen, seen = (logsumexp(np.where(chosen, log_weights, -np.inf)) for chosen in (is_unseen, ~is_unseen))
    share = float(expit(unseen - np.fmax(seen, np.mean(evidence.estimates)))) if is_unseen.any() else 0.0
    is_new = is_unseen & (highest is None or found.log_posterior.ravel() > max(heights.max(), highest) + _BEYOND)
    if is_new.any():
        share = max(share, float(expit(logsumexp(log_weights[is_new]) - seen)))
    passed = share < (_SUSPECT_SHARE if highest is None else RESOLVED_SHARE)
    return {"searches": found.searches, "basins": len(found.points), "unseen": share, "passed": passed}

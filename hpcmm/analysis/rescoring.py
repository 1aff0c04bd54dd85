"""Does a posterior still give a store's log-likelihoods? A later hpcmm or library may read a scenario otherwise."""

import numpy as np

from hpcmm.posterior.protocol import Posterior
from hpcmm.sampler.target import evaluate
from hpcmm.store import RunStore

_DRAWS = 4
_NEGLIGIBLE = 0.1  # nats
_SAFETY = 3.0
_LOOSEST_RTOL, _TIGHTEST_RTOL = 0.1, 1e-11


def discrepancy(posterior: Posterior, store: RunStore) -> str | None:
    """A sentence, if the last draws of a few chains score otherwise than solver error explains.

    The solver that wrote the store may not be this one. Its error is taken to be no more than a few times that of
    this one at a tenfold tolerance, together with what the audit measured.
    """
    prefix = "" if store.draws > store.status.first_draw else "warmup_"
    if not (store.warmup_draws if prefix else store.draws):
        return None
    last = slice(-1, None)
    points = posterior.priors.from_natural(store.points(last, posterior.priors.names, f"{prefix}posterior")[:_DRAWS, 0])
    stored = store.read(f"{prefix}sample_stats", "log_likelihood", last)[:_DRAWS, 0]
    # The tolerance may have been tightened since warm-up.
    rtol = max(store.status.rtol or 0.0, bool(prefix) * (store.attributes.get("rtol") or 0.0))

    def score(tolerance: float) -> np.ndarray:
        log_likelihood, _, status = evaluate(posterior.with_precision(rtol=tolerance).target(), points)
        return np.where(status, -np.inf, log_likelihood)

    if np.allclose(usual := score(rtol), stored, rtol=0, atol=_NEGLIGIBLE):
        return None
    loose, tight = score(min(10 * rtol, _LOOSEST_RTOL)), score(max(rtol / 100, _TIGHTEST_RTOL))
    with np.errstate(invalid="ignore"):
        errors = np.abs([loose - tight, usual - tight])
        audited = (store.status.audit or {}).get("spread") or 0.0
        allowed = _NEGLIGIBLE + _SAFETY * (errors[np.isfinite(errors)].max(initial=0) + audited)
        gaps = np.abs([loose - stored, usual - stored, tight - stored]).min(axis=0)
    # A draw that the store's solver could not finish says nothing.
    if (gap := gaps[np.isfinite(stored)].max(initial=0)) <= allowed:
        return None
    size = f"they differ by up to {gap:.3g} nats" if np.isfinite(gap) else "some draws now have none"
    what = "scenario" if posterior.precision else "function"
    return f"The {what} no longer gives the log-likelihoods that hpcmm {store.versions['hpcmm']} stored: {size}."

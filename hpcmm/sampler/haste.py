"""How far the solver may cut corners. Neither way changes the posterior.

Replicas move in lockstep, so one slow solve holds up all. Most rounds therefore have little patience: a replica whose
own solve needs more sits them out, and no other may move to such a point. The more patient a round, the rarer it is.

Derivatives only steer, so they may come from a rougher solve than the test at a trajectory's end.
"""

import numpy as np

from hpcmm.sampler.target import GIVEN_UP, Haste, Target

_LEAST_PATIENCE, _MARGIN = 2.0**-18, 2
_RARER = 4  # A round that is so many times as patient is as many times as rare.
_ROUGHER: dict[str, list] = {"shortcut": [True], "floor": [1e-9, 1e-6, 1e-3], "looseness": [3.0, 10.0, 30.0]}
_ENERGY_NOISE = 0.25  # the variance that rough derivatives may add to a trajectory's energy


def patience_for(target: Target, points: np.ndarray, share: float) -> float:
    """Enough for this share of the points, with a margin."""
    patience = _LEAST_PATIENCE
    if target.hastened(Haste(patience)) is target:
        return 1.0
    waiting, most = points, (1 - share) * len(points)
    while _MARGIN * patience < 1:
        if len(waiting := waiting[target.hastened(Haste(patience)).solve(waiting)[1] == GIVEN_UP]) <= most:
            break
        patience *= 2
    return _MARGIN * patience


def patience_in_round(least: float, number: int) -> float:
    while least < 1 and (number + 1) % _RARER == 0:
        least, number = least * _RARER, number // _RARER
    return min(least, 1.0)


def roughest(target: Target, points: np.ndarray, rates: np.ndarray, haste: Haste, length: int) -> Haste:
    """For trajectories of this `length`. A step moves each point by its (d, d) `rates` times normal numbers."""
    exact, usual = target.hastened(haste).derivatives(points)[0], haste
    if not (usable := np.isfinite(exact).all(axis=1)).any():
        return haste
    for name, values in _ROUGHER.items():
        for value in values:
            rough = target.hastened(rougher := haste._replace(**{name: value}))
            if rough is target.hastened(usual):
                return usual
            errors = (rough.derivatives(points[usable])[0] - exact[usable])[:, None] @ rates[usable]
            noise = np.nan_to_num(length * (errors**2).sum(axis=(1, 2)), nan=1).clip(max=4)
            if noise.mean() > _ENERGY_NOISE:
                break
            haste = rougher
    return haste

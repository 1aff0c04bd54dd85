"""How often each move is chosen, and how far it goes."""

import numpy as np

from hpcmm.sampler.plan import SHORTEST_TRANSITION, Plan
from hpcmm.sampler.tallies import ACCEPTED, REWARD, TRIED, Tallies
from hpcmm.sampler.tuning import Memory, Tuning, earned_shares

_ACCEPTANCE, _SLIDE_ACCEPTANCE, _TRANSITION_ACCEPTANCE = 0.2, 0.25, 0.4
_MEMORY, _DIRECTION_MEMORY = 0.98, 0.99  # from one round to the next
_INDEPENDENT_MEMORY = 0.9  # a further factor, since the fit keeps changing
_SCALE_LIMITS = 1e-6, 3.0
_LEAST_INDEPENDENT = 0.03  # the acceptance below which it is given up


def move_odds(plan: Plan, tuning: Tuning, cheap: bool) -> np.ndarray:
    """(rung, move) cumulative probabilities in one sweep."""
    shares, left, settings = np.zeros(tuning.scales.shape), 1.0, plan.settings
    for index, move in enumerate(plan.moves):
        if move.cheap == cheap and move.share:
            shares[:, index], left = left * move.share, left - left * move.share
    if cheap:
        return shares.cumsum(axis=1)
    free = np.array([move.share is None for move in plan.moves])
    independent, tallies = np.array([move.independent for move in plan.moves]), tuning.memory.moves.copy()
    # One lucky independent proposal earns a vast reward, which says nothing of the next.
    tallies[..., REWARD] *= ~independent | (tallies[..., ACCEPTED] > _LEAST_INDEPENDENT * tallies[..., TRIED] + 2)
    shares[:, free] = left * earned_shares(tallies[:, free], settings.adapt_crossover, 3 if settings.tempered else 1)
    for index in sorted(np.flatnonzero(free).tolist(), key=lambda index: independent[index]):
        # Where independent proposals work they are far the best, so local ones take nothing from them.
        taxed = free & (independent[index] | ~independent)
        spared = np.reshape(plan.moves[index].reserve(tuning.betas), (-1, 1)) * shares * taxed
        shares -= spared
        shares[:, index] += spared.sum(axis=1)
    shares[tuning.betas == 0, 0] = 1  # A tempered run's first move draws from the prior.
    return shares.cumsum(axis=1)


def learned(tuning: Tuning, tallies: Tallies, plan: Plan) -> Tuning:
    """After one round."""
    old, scales, directions = tuning.memory, tuning.scales, tuning.directions
    fading = np.array([[_INDEPENDENT_MEMORY if move.independent and move.share is None else 1] for move in plan.moves])
    new = tallies.moves, tallies.levels, tallies.shifts, np.pad(tallies.swaps, ((0, 1), (0, 0))), tallies.travel
    faded = old._replace(moves=fading * old.moves)
    if plan.settings.tempered:
        scales = _rescaled(scales, tallies.moves, _ACCEPTANCE)
        for own, move in zip(scales.T, plan.moves, strict=True):
            if move.scaling != "tuned":
                own /= own if move.scaling == "fixed" else np.exp(np.log(own[:-1]).mean())
    return tuning._replace(
        scales=scales,
        memory=Memory(*(_MEMORY * before + more for before, more in zip(faded, new, strict=True))),
        directions=directions._replace(
            scales=_rescaled(directions.scales, tallies.directions, _SLIDE_ACCEPTANCE),
            tallies=_DIRECTION_MEMORY * directions.tallies + tallies.directions,
        ),
        transition=tuning.transition and _transition(tuning.transition, tallies.transitions, plan.longest_transition),
    )


def appraised(tuning: Tuning, rows: np.ndarray, plan: Plan) -> Tuning:
    """With what a jump is worth, from the archive's (rung, row, d) sample.

    In DREAM(ZS) it is the squared length in standard deviations. When tempered it is the jump's share in
    lowering trace(S T^-1), for covariance S and travel T: the time that diffusion needs to cross the
    target, summed over all directions. So moves that help the slowest directions are the ones chosen.
    """
    centred = rows - rows.mean(axis=1, keepdims=True)
    variances = np.maximum((centred**2).mean(axis=1), 1e-300)
    identity = np.eye(rows.shape[2])
    if not plan.settings.tempered:
        return tuning._replace(worth=identity / variances[:, None])
    units = np.sqrt(variances[:, None] * variances[:, :, None])
    correlation = centred.swapaxes(1, 2) @ centred / rows.shape[1] / units
    travel = tuning.memory.travel / units
    travel += (1e-6 * np.trace(travel, axis1=1, axis2=2)[:, None, None] + 1e-3) * identity
    worth = (inverse := np.linalg.inv(travel)) @ correlation @ inverse
    tried = tuning.memory.moves[:, [not move.cheap and move.share != 0 for move in plan.moves], TRIED].sum(axis=1)
    return tuning._replace(
        worth=worth / units / (worth * travel).sum(axis=(1, 2), keepdims=True) * tried[:, None, None]
    )


def _rescaled(scales: np.ndarray, tallies: np.ndarray, wanted: float) -> np.ndarray:
    surplus = (tallies[..., ACCEPTED] - wanted * tallies[..., TRIED]) / (tallies[..., TRIED] + 10)
    return np.clip(scales * np.exp(surplus), *_SCALE_LIMITS)


def _transition(moves: float, tallies: np.ndarray, most: float) -> float:
    """Lengthen surrogate transitions while the true target accepts most of them, at the colder rungs."""
    tried, accepted = tallies[: len(tallies) // 2].sum(axis=0)
    surplus = (accepted - _TRANSITION_ACCEPTANCE * tried) / (tried + 50)
    return float(np.clip(moves * np.exp(surplus), SHORTEST_TRANSITION, most))

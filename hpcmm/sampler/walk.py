"""Some chains' steps between two synchronisations: sweeps of moves, with swaps between rungs after each."""

from collections.abc import Callable, Iterator

import numpy as np

from hpcmm.jit import brief, inlined
from hpcmm.sampler.metropolis import Metropolis
from hpcmm.sampler.moves.base import SWAP
from hpcmm.sampler.plan import DIRECT_EVERY
from hpcmm.sampler.state import Draws
from hpcmm.sampler.tallies import ACCEPTED, TRIED, Counts, Tallies, rounded


def walk(
    walker: Metropolis,
    steps: range,
    uniforms: Iterator[np.ndarray],
    prior_draws: np.ndarray,
    transition: Callable[[int, np.ndarray, np.ndarray], np.ndarray],
    far_move: Callable[[int], None],
    tallies: Tallies,
    counts: Counts,
) -> Draws:
    """`uniforms` gives each sweep's numbers.

    `transition` takes a first sweep's place, if there is a surrogate. `far_move` makes any trajectory or jump.
    """
    shared, chains, thin = walker.shared, walker.chains, walker.shared.plan.thin
    stored = np.array([step + 1 for step in steps if (step + 1) % thin == 0], dtype=np.int64)
    count, rungs, dimension = chains.points.shape
    shapes = ((dimension,), (), (rungs,), ())
    points, log_prior, log_likelihood, acceptance = (np.empty((count, len(stored), *s)) for s in shapes)
    draw, recent = 0, counts.recent
    for step, prior_draw in zip(steps, prior_draws, strict=True):
        far_move(step)
        for index, odds in enumerate(shared.sweeps):
            numbers = next(uniforms)
            if index == 0 and shared.transition and step % DIRECT_EVERY:
                accepted = transition(step, numbers, prior_draw)
            else:
                accepted = walker.sweep(odds, numbers, prior_draw, tallies)
            if index == 0:
                recent += accepted[::rungs]
            parity = (step * len(shared.sweeps) + index) % 2
            swap(*chains, walker.holders, tallies.swaps, tallies.round_trips, shared.betas, numbers, parity)
        if (step + 1) % thin == 0:
            points[:, draw], log_prior[:, draw] = chains.points[:, 0], chains.log_prior[:, 0]
            log_likelihood[:, draw], acceptance[:, draw] = chains.log_likelihood, recent / thin
            recent[:], draw = 0, draw + 1
    return Draws(points, log_prior, log_likelihood, acceptance, np.tile(stored, (count, 1)))


@brief
def swap(
    points: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    heading: np.ndarray,
    holders: np.ndarray,
    swaps: np.ndarray,
    round_trips: np.ndarray,
    betas: np.ndarray,
    uniforms: np.ndarray,
    parity: int,
) -> None:
    """Offer swaps to the even or the odd pairs of rungs, so that replicas keep their direction (Syed et al. 2022)."""
    chains, rungs, dimension = points.shape
    for chain in range(chains if rungs > 1 else 0):
        for cold in range(parity, rungs - 1, 2):
            hot = cold + 1
            gain = log_likelihood[chain, hot] - log_likelihood[chain, cold]
            probability = np.exp(min(0.0, (betas[cold] - betas[hot]) * gain))
            swaps[cold, TRIED] += 1
            swaps[cold, ACCEPTED] += rounded(probability)
            # Twins that always swapped would take turns, and draws that recur in turn pass for independent ones.
            if uniforms[chain * rungs + cold, SWAP] < (0.5 if betas[hot] == betas[cold] else probability):
                for i in range(dimension):
                    _exchange(points[chain, :, i], cold)
                _exchange(log_prior[chain], cold)
                _exchange(log_likelihood[chain], cold)
                _exchange(heading[chain], cold)
                _exchange(holders, chain * rungs + cold)
        round_trips[0] += heading[chain, -1] == -1
        heading[chain, -1] = 1
        heading[chain, 0] = -abs(heading[chain, 0])


@inlined
def _exchange(values: np.ndarray, index: int) -> None:
    values[index], values[index + 1] = values[index + 1], values[index]

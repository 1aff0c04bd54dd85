"""The one Metropolis-Hastings test of all moves, with delayed acceptance (Christen and Fox 2005).

A candidate may first be screened on its prior and its log factor, before any solve. The reverse proposal would be
screened too, so both chances enter the test of its likelihood. One uniform number decides every stage.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.moves.base import ACCEPT
from hpcmm.sampler.tallies import MOVE


class Ratio(NamedTuple):
    """The logarithms in each replica's test, besides its likelihoods."""

    log_prior: np.ndarray  # of the candidate
    log_factors: np.ndarray
    screens: np.ndarray  # the chance that the proposal passes its screen
    reverse_screens: np.ndarray


@brief
def decide(
    log_prior: np.ndarray,
    log_factors: np.ndarray,
    screens: np.ndarray,
    reverse_screens: np.ndarray,
    rows: np.ndarray,
    log_likelihood: np.ndarray,
    status: np.ndarray,
    old_log_prior: np.ndarray,
    old_log_likelihood: np.ndarray,
    betas: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """Which replicas accept, given a `Ratio`, and the log-likelihood and status of some `rows`."""
    accepted = np.zeros(len(log_prior), np.bool_)
    for index, row in enumerate(rows):
        chain, rung = divmod(row, len(betas))
        ratio = (
            betas[rung] * (log_likelihood[index] - old_log_likelihood[chain, rung])
            + (log_prior[row] - old_log_prior[chain, rung])
            + log_factors[row]
            + (reverse_screens[row] - screens[row])
        )
        chance = screens[row] + min(ratio, 0.0)
        accepted[row] = not status[index] and np.isfinite(ratio) and np.log(uniforms[row, ACCEPT]) < chance
    return accepted


@brief
def screen(
    log_prior: np.ndarray,
    log_factors: np.ndarray,
    screens: np.ndarray,
    reverse_screens: np.ndarray,
    points: np.ndarray,
    old_log_prior: np.ndarray,
    candidates: np.ndarray,
    choices: np.ndarray,
    uniforms: np.ndarray,
    screened: np.ndarray,
    solved: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Fill in the screens of the moves that are `screened`, where they would save a solve.

    Gives the rows that remain, of which so many need a solve and come first.
    """
    fresh, reused = np.zeros(len(candidates), np.bool_), np.zeros(len(candidates), np.bool_)
    for row in range(len(candidates)):
        chain, rung = divmod(row, points.shape[1])
        ratio = log_factors[row] + log_prior[row] - old_log_prior[chain, rung]
        if not np.isfinite(ratio):
            continue
        needs = False
        for i in range(len(solved)):
            needs |= solved[i] and candidates[row, i] != points[chain, rung, i]
        if needs and screened[choices[row, MOVE]]:
            screens[row], reverse_screens[row] = min(ratio, 0.0), min(-ratio, 0.0)
        fresh[row], reused[row] = needs and np.log(uniforms[row, ACCEPT]) < screens[row], not needs
    return np.concatenate((np.flatnonzero(fresh), np.flatnonzero(reused))), fresh.sum()

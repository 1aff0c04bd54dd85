"""The criteria that rank candidates. Smaller is better in each, and NaN is no score."""

from dataclasses import dataclass

import numpy as np

from hpcmm.measurement.moments import mean_and_covariance
from hpcmm.selection.density import losses
from hpcmm.selection.sample import Sample

_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class HeldOut:
    """A candidate's scores on the cells that it was not fitted to. `losses` are the marginals', a cell."""

    losses: np.ndarray
    ace: float
    ace_copula: float
    aicc: float


def score_held_out(predicted: np.ndarray, noise: np.ndarray, sample: Sample, parameters: int) -> HeldOut:
    """`predicted` (time, cell, column) follows the first cells of `sample`."""
    counts, weights = sample.counts[0], np.concatenate(sample.counts[1:])
    by_time = [losses(cells, counts, noise, seen) for cells, seen in zip(predicted, sample.cells[1:], strict=True)]
    marginal, joint = np.concatenate(by_time, axis=1)
    ace, ace_copula = (float(np.average(loss, weights=weights)) for loss in (marginal, joint))
    return HeldOut(marginal, ace, ace_copula, _aicc(predicted, noise, sample, parameters))


def _aicc(predicted: np.ndarray, noise: np.ndarray, sample: Sample, parameters: int) -> float:
    """sum(log(2 pi v) + D^2 / v) + 2k + 2k(k + 1) / (n - k - 1), over n differences D of means.

    v is the variance of D, and k the number of parameters.
    """
    means = predicted.shape[0] * predicted.shape[2]
    if parameters >= means - 1:
        return np.nan
    total = 2 * parameters + 2 * parameters * (parameters + 1) / (means - parameters - 1)
    for cells, seen, counts in zip(predicted, sample.cells[1:], sample.counts[1:], strict=True):
        (mean, covariance), (seen_mean, seen_covariance) = map(
            mean_and_covariance, (cells, seen), (sample.counts[0], counts)
        )
        variance = (np.diag(covariance) + noise) / sample.sizes[0] + np.diag(seen_covariance) / counts.sum()
        total += np.sum(np.log(2 * np.pi * variance) + (mean - seen_mean) ** 2 / variance)
    return float(total)


def gmm_bic(chi_squares: np.ndarray, freedom: np.ndarray, parameters: np.ndarray, cells: float) -> np.ndarray:
    """chi^2 / c + k log N, where c is the smallest chi^2 for each degree of freedom, but at least 1.

    A misfit that all candidates share grows with N, and any spare parameter absorbs some of it. Dividing
    by c, as quasi-likelihood does, keeps that from counting as evidence for the parameter.
    """
    ratios = chi_squares / np.maximum(freedom, 1)
    dispersion = max(1.0, np.fmin.reduce(ratios))
    return chi_squares / dispersion + parameters * np.log(cells)


def lowest(scores: np.ndarray) -> np.ndarray:
    """Each candidate's share of the win: exact ties split it, and without any score all are 0."""
    wins = np.isclose(scores, np.fmin.reduce(scores), rtol=1e-12, atol=0)
    return wins / max(1, wins.sum())


def simplest_adequate(scores: list[HeldOut | None], parameters: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The win by ACE: of the candidates within two paired standard errors of the best, the simplest."""
    ace = np.array([score.ace if score else np.nan for score in scores])
    if np.isnan(ace).all() or (best := scores[np.nanargmin(ace)]) is None:
        return np.zeros(len(scores))
    adequate = np.zeros(len(scores), dtype=bool)
    for index, score in enumerate(scores):
        if score:
            excess, variance = mean_and_covariance((score.losses - best.losses)[:, None], counts)
            adequate[index] = excess[0] <= _STANDARD_ERRORS * np.sqrt(variance[0, 0] / counts.sum())
    return lowest(np.where(adequate & (parameters == parameters[adequate].min()), ace, np.nan))

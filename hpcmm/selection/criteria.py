"""The criteria that rank candidates. Smaller is better in each, and NaN is no score."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from hpcmm.measurement.cytometer import Cloud
from hpcmm.measurement.moments import mean_and_covariance
from hpcmm.selection.density import losses, whole_counts
from hpcmm.selection.sample import Sample

_STANDARD_ERRORS = 2.0
_CHANCE = 0.05


@dataclass(frozen=True)
class HeldOut:
    """A candidate's scores on the cells that it was not fitted to. `losses` are the marginals', a cell."""

    losses: np.ndarray
    ace: float
    ace_copula: float
    aicc: float


def score_held_out(predicted: list[Cloud], sample: Sample, parameters: int) -> HeldOut:
    """`predicted` is for each later tube of `sample`."""
    weights, by_tube = np.concatenate([counts for _, counts in sample.later]), []
    for cloud, (seen, _) in zip(predicted, sample.later, strict=True):
        by_tube.append(losses(cloud.values, whole_counts(cloud.counts), cloud.noise, seen))
    marginal, joint = np.concatenate(by_tube, axis=1)
    ace, ace_copula = (float(np.average(loss, weights=weights)) for loss in (marginal, joint))
    return HeldOut(marginal, ace, ace_copula, _aicc(predicted, sample, parameters))


def _aicc(predicted: list[Cloud], sample: Sample, parameters: int) -> float:
    """sum(log(2 pi v) + D^2 / v) + 2k + 2k(k + 1) / (n - k - 1), over n differences D of means.

    v is the variance of D, and k the number of parameters.
    """
    means = len(predicted) * len(predicted[0].noise)
    if parameters >= means - 1:
        return np.nan
    total = 2 * parameters + 2 * parameters * (parameters + 1) / (means - parameters - 1)
    for cloud, (seen, counts) in zip(predicted, sample.later, strict=True):
        (mean, covariance), (seen_mean, seen_covariance) = map(
            mean_and_covariance, (cloud.values, seen), (cloud.counts, counts)
        )
        variance = (np.diag(covariance) + cloud.noise) / cloud.counts.sum() + np.diag(seen_covariance) / counts.sum()
        total += np.sum(np.log(2 * np.pi * variance) + (mean - seen_mean) ** 2 / variance)
    return float(total)


def dispersion_of(chi_squares: np.ndarray, freedom: np.ndarray) -> float:
    """The smallest chi^2 for each degree of freedom; or 1, if chance would often give that much.

    A misfit that all candidates share grows with N, and any spare parameter absorbs some of it. Dividing by the
    dispersion, as quasi-likelihood does, keeps that from counting as evidence for the parameter.
    """
    freedom = np.maximum(freedom, 1)
    if (chdtrc(freedom, chi_squares) > _CHANCE).any():
        return 1.0
    return max(1.0, float(np.fmin.reduce(chi_squares / freedom)))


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

"""What trajectories need to know of a posterior, as measured from its draws."""

from typing import NamedTuple

import numpy as np

from hpcmm.sampler.dynamics import Landscape

_PROBES = 32
_OUTLYING = 3.0  # times the median stiffness


class Terrain(NamedTuple):
    """In a chart, where each of some groups of points is."""

    covariances: np.ndarray  # (group, d, d)
    curvatures: np.ndarray  # (group, d, d) of the log posterior, on average
    precisions: np.ndarray  # (group, d, d) the same of the mixture
    steps: np.ndarray  # (group,)


def measured(landscape: Landscape, rows: np.ndarray, rng: np.random.Generator) -> Terrain:
    """Of one group, with a step of 1. While the rows are few, the mixture's components help out."""
    mixture, (count, size) = landscape.mixture, rows.shape
    within = np.tensordot(mixture.weights, mixture.factors @ mixture.factors.swapaxes(1, 2), 1)
    centred = rows - rows.mean(axis=0)
    covariance = (centred.T @ centred + size * within) / (count + size)
    probes = rows[rng.integers(count, size=_PROBES if landscape.target.has_fisher else _PROBES + 2 * size)]
    gradients, curvatures = landscape.slopes(probes, np.ones(len(probes)))
    if not landscape.target.has_fisher:  # Over a density, the gradient's mean square is the mean curvature.
        curvatures = gradients[:, :, None] * gradients[:, None]
    with np.errstate(all="ignore"):
        stiffness = (curvatures * covariance).sum(axis=(1, 2))
    usable = np.isfinite(gradients).all(axis=1) & (stiffness > 0) & (stiffness < np.inf)
    curvature = precision = np.tensordot(mixture.weights, mixture.precisions, 1)
    if usable.any():
        shares = np.minimum(1, _OUTLYING * np.median(stiffness[usable]) / stiffness[usable]) / usable.sum()
        curvature = np.tensordot(shares, curvatures[usable], 1)
    return Terrain(covariance[None], curvature[None], precision[None], np.ones(1))

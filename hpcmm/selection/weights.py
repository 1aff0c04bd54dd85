"""How differences of moments are weighed. All candidates share the weights, so that costs compare."""

import numpy as np
from scipy.linalg import block_diag

from hpcmm.measurement.moments import feature_covariance, whitening
from hpcmm.selection.sample import Sample
from hpcmm.selection.study import Study


class Weights:
    """For a difference d of moments, the GMM cost d'Wd is `cost_unit` |`fitting` d|^2.

    `fitting` is scaled so that sampling error alone gives about one for each moment. `testing` is the same
    for full weights, under which |`testing` d|^2 is a chi-square. `errors` are d's standard errors.
    """

    def __init__(self, sample: Sample, study: Study, predicted: list[np.ndarray] | None = None) -> None:
        """For a sample without repeated cells.

        Predictions for several tubes come from the same first cells, so their errors go together. `predicted`
        (cell, column) for each tube shows how; without it the later snapshots stand in for the predictions.
        """
        settings, (firsts, later) = study.settings, np.split(sample.sizes, [sample.firsts])
        blocks = [feature_covariance(cells[None]) for cells, _ in sample.later]
        covariance = block_diag(*(block / size for block, size in zip(blocks, later, strict=True)))
        self.testing, places = np.zeros_like(covariance), np.arange(len(covariance)).reshape(len(later), -1)
        for first, size in enumerate(firsts):
            tubes = study.design.followers(first)
            own = np.ix_(places[tubes].ravel(), places[tubes].ravel())
            if predicted is None:
                covariance[own] += block_diag(*(blocks[tube] for tube in tubes)) / size
            else:
                covariance[own] += feature_covariance(np.array([predicted[tube] for tube in tubes])) / size
            self.testing[own] = whitening(covariance[own], settings.shrinkage, later[tubes].min())
        self.errors, self.efficient = np.sqrt(np.diag(covariance)), settings.efficient
        if self.efficient:
            self.fitting, self.cost_unit = self.testing, float(np.mean(1 / firsts) + np.mean(1 / later))
            return
        if settings.weights == "identity":
            root = np.eye(len(covariance))
        else:
            features = [feature_covariance(cells[None], settings.centre_weights) for cells, _ in sample.later]
            shrinkage = 1.0 if settings.weights == "diagonal" else settings.shrinkage
            root = whitening(block_diag(*features), shrinkage, min(later))
        self.cost_unit = float(np.sum(root @ covariance * root) / len(root))
        self.fitting = root / np.sqrt(self.cost_unit)

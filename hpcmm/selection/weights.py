"""How differences of moments are weighed. All candidates share the weights, so that costs compare."""

import numpy as np
from scipy.linalg import block_diag

from hpcmm.measurement.moments import feature_covariance, whitening
from hpcmm.scenario.selection import SelectionSettings
from hpcmm.selection.sample import Sample


class Weights:
    """For a difference d of moments, the GMM cost d'Wd is `cost_unit` |`fitting` d|^2.

    `fitting` is scaled so that sampling error alone gives about one for each moment. `testing` is the same
    for full weights, under which |`testing` d|^2 is a chi-square. `errors` are d's standard errors.
    """

    def __init__(self, sample: Sample, settings: SelectionSettings, predicted: np.ndarray | None = None) -> None:
        """For a sample without repeated cells.

        Predictions for several times come from the same first cells, so their errors go together. `predicted`
        (time, cell, column) shows how; without it the later snapshots stand in for the predictions.
        """
        first, *later = sample.sizes
        blocks = [feature_covariance(cells[None]) for cells in sample.cells[1:]]
        covariance = block_diag(*(block / size for block, size in zip(blocks, later, strict=True)))
        covariance += (block_diag(*blocks) if predicted is None else feature_covariance(predicted)) / first
        self.testing, self.errors = whitening(covariance, settings.shrinkage, min(later)), np.sqrt(np.diag(covariance))
        self.efficient = settings.weights == "full" and settings.centre_weights
        if self.efficient:
            self.fitting, self.cost_unit = self.testing, 1 / first + float(np.mean(1 / np.array(later)))
            return
        if settings.weights == "identity":
            root = np.eye(len(covariance))
        else:
            features = [feature_covariance(cells[None], settings.centre_weights) for cells in sample.cells[1:]]
            shrinkage = 1.0 if settings.weights == "diagonal" else settings.shrinkage
            root = whitening(block_diag(*features), shrinkage, min(later))
        self.cost_unit = float(np.sum(root @ covariance * root) / len(root))
        self.fitting = root / np.sqrt(self.cost_unit)

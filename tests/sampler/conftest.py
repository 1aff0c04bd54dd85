from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.priors.densities import Priors
from hpcmm.priors.written import make_prior
from hpcmm.sampler import Sampler, Settings
from hpcmm.scenario.schema import ParameterSpec


@dataclass
class Toy:
    """A target whose readings are the natural values of the solved coordinates."""

    priors: Priors
    likelihood: object
    solved: np.ndarray
    cells: int = 1
    surrogate: object = None
    thresholds: object = None
    solves: int = 0
    causes = ("ok", "fell over")
    has_fisher = False

    def solve(self, points):
        self.solves += len(points)
        return np.ascontiguousarray(self.priors.to_natural(points)[:, self.solved]), np.zeros(len(points), int)

    def score(self, points, readings):
        values = self.priors.to_natural(points)
        values[:, self.solved] = readings
        log_likelihood = self.likelihood(values)
        return log_likelihood, np.isnan(log_likelihood).astype(int)

    def hastened(self, haste):
        return self

    def derivatives(self, points):
        size = points.shape[1]
        nearby = (points[:, None] + 1e-6 * np.eye(size + 1)[:, 1:]).reshape(-1, size)
        with np.errstate(all="ignore"):
            values = self.likelihood(self.priors.to_natural(nearby)).reshape(len(points), -1)
            return (values[:, 1:] - values[:, :1]) / 1e-6, np.zeros((len(points), size, size))


class StretchingThresholds:
    """Stretches the last coordinate as the first reading grows, so that it has a Jacobian."""

    coordinates = np.array([2])

    def guide(self, point):
        return np.array([0.5])

    def shift(self, guide, points, before, after):
        logs = guide[0] * (after[:, 0] - before[:, 0])
        return (points + 2) * np.expm1(logs[:, None]), logs


@pytest.fixture
def correctable():
    def equip(target):
        """For a toy with two solved coordinates and a third that is not."""
        target.thresholds = StretchingThresholds()
        return target

    return equip


@pytest.fixture
def toy():
    def make(priors, likelihood=lambda x: np.zeros(len(x)), solved=None, **more):
        made = {f"p{i}": make_prior(ParameterSpec(**spec), None, False, "test") for i, spec in enumerate(priors)}
        return Toy(Priors(made), likelihood, np.array(solved or [True] * len(priors)), **more)

    return make


@pytest.fixture
def sample():
    def run(target, steps, seed=0, **settings):
        """The latter two thirds of the draws after warm-up, in natural units; and the sampler."""
        sampler, pieces = Sampler(target, Settings(**settings), seed), []
        while sampler.warming or sampler.step < sampler.state.warmup.end + steps:
            warming = sampler.warming
            draws = sampler.run_round()
            pieces += [] if warming else [draws.points]
        points = np.concatenate(pieces, axis=1)
        return target.priors.to_natural(points[:, points.shape[1] // 3 :]), sampler

    return run


@pytest.fixture
def agrees():
    def check(draws, truth, moments=True, least_ess=150):
        """Mean, variance and five quantiles of (chain, draw), each within Monte Carlo error of the truth's."""
        checks = [(draws <= truth.ppf(q), q, np.sqrt(q * (1 - q))) for q in (0.05, 0.25, 0.5, 0.75, 0.95)]
        if moments:
            squares = (draws - truth.mean()) ** 2
            checks += [(draws, truth.mean(), truth.std()), (squares, truth.var(), squares.std())]
        for series, expected, spread in checks:
            ess = ess_mean(series.astype(float))
            assert ess > least_ess
            assert abs(series.mean() - expected) < stats.norm.isf(1e-5) * spread / np.sqrt(ess)

    return check

"""A curved ridge in eight dimensions, which is a standard normal once it is straightened."""

import numpy as np
from scipy import stats

import hpcmm

NAMES, LEVELS = list("abcdefgh"), np.array([0.05, 0.5, 0.95])
PRIORS = {" ".join(NAMES): {"prior": "uniform", "lower": -40, "upper": 40}}


def straightened(values):
    x = np.array([values[name] for name in NAMES])
    x[1::2] = (x[1::2] - x[::2] ** 2) / 0.5
    return x


def log_likelihood(values):
    return -(straightened(values) ** 2).sum(axis=0) / 2


def calibrated(out, **options):
    """The run; and (parameter, level) the share of its draws below each true quantile, less that level, in the standard
    errors of the rule's 100 effective draws.
    """
    run = hpcmm.sample(log_likelihood, PRIORS, out, batched=True, progress=False, **options)
    stored = hpcmm.open_run(run.path)
    draws = straightened({name: stored.read(name).ravel() for name in NAMES})
    return run, ((draws[..., None] < stats.norm.ppf(LEVELS)).mean(axis=1) - LEVELS) / np.sqrt(
        LEVELS * (1 - LEVELS) / 100
    )

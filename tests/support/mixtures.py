"""Closed-form posteriors with a wide mode and a narrow one."""

import numpy as np
from scipy import stats

import hpcmm

NAMES = list("abcd")
BOX = {" ".join(NAMES): {"prior": "uniform", "lower": -10, "upper": 10}}
LOG_EVIDENCE = -4 * np.log(20)


def mixture(narrow_share):
    """Its integral is 1. The narrow mode's peak is 1e8 times as high for its mass."""

    def log_likelihood(values):
        x = np.array([values[name] for name in NAMES])
        narrow = stats.norm.logpdf(x, 4, 0.01).sum(axis=0)
        # Its skirt gives a search a slope to follow.
        narrow = np.logaddexp(narrow + np.log1p(-1e-6), stats.norm.logpdf(x, 4, 1).sum(axis=0) + np.log(1e-6))
        return np.logaddexp(np.log(narrow_share) + narrow, np.log1p(-narrow_share) + stats.norm.logpdf(x, -4).sum(0))

    return log_likelihood


def narrow_draws(run):
    return (hpcmm.open_run(run.path).read("a") > 0).astype(float)

"""Run stores filled with given draws."""

import numpy as np

from hpcmm.store import RunStatus, RunWriter

CHAINS, PIECE = 4, 10_000


def write_store(path, problem, pieces, seed=0, **status):
    """A store of given draws. Each piece is (chain, draw, parameter), in natural units."""
    writer = None
    for values in pieces:
        writer = writer or RunWriter.start(
            path,
            names=problem.names,
            chains=len(values),
            seed=seed,
            settings={},
            bundle=problem.bundle(),
            observed={},
            status=RunStatus(),
        )
        points = problem.priors.from_natural(values.reshape(-1, values.shape[2]))
        density = problem.priors.log_density(points).reshape(values.shape[:2])
        writer.add_draws(values, {"lp": density, "log_prior": density, "log_likelihood": 0 * density})
        writer.checkpoint(RunStatus(rtol=problem.rtol, **status))
    writer.close()
    return path


def near_nominal(problem, draws, spread=0.1):
    """Pieces for `write_store`, with `draws` in each chain."""
    rng = np.random.default_rng(0)
    nominal = np.array([problem.nominal[name] for name in problem.names])
    for start in range(0, draws, PIECE):
        yield nominal * np.exp(spread * rng.standard_normal((CHAINS, min(PIECE, draws - start), len(nominal))))

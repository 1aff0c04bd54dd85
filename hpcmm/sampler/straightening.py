"""Fits a chart and a mixture to draws.

A rate that is negligible while small, and pinned down once it counts, has a plateau and then a sharp bend in its
logarithm. Stretching each coordinate by itself takes out much of that. The stretch is the one under which the draws
are likeliest as a normal distribution, as in Box and Cox 1964, but of any smooth shape.
"""

import numpy as np
from scipy.special import expit

from hpcmm.sampler.chart import Chart
from hpcmm.sampler.clustering import fit
from hpcmm.sampler.mixture import Mixture
from hpcmm.team import current_team

_PIECES, _KNOTS = 8, 64  # of each coordinate's range, each with a stretch of its own; and of its table
_BLUR = 0.5  # in pieces
_SMOOTHING = 0.02  # nats for each draw, times half the squared step between two neighbours' log stretches
_ITERATIONS = 100
_LEAST_GAIN = 0.5  # nats for each held-out draw
_ROWS_A_COORDINATE = 4  # at least


def charted(points: np.ndarray, held_out: np.ndarray, plain: Chart, known: Mixture) -> tuple[Chart, Mixture]:
    """The chart stays `plain` unless the `held_out` points gain by a stretch. `known` modes are in the plain chart."""
    rows, log_jacobians = plain.free(points)

    def fitted(stretches: bool) -> tuple[Chart, Mixture, float]:
        chart = _straightened(plain, rows[~held_out]) if stretches else plain
        free, own_log_jacobians = chart.free(points)
        mixture, score = fit(free, held_out, carried(known, chart))
        return chart, mixture, score + (log_jacobians - own_log_jacobians)[held_out].sum() / max(held_out.sum(), 1)

    may_stretch = held_out.any() and (~held_out).sum() >= _ROWS_A_COORDINATE * rows.shape[1]
    found = current_team().map(fitted, [False, True][: 1 + may_stretch], helped=False)
    return found[-1 if found[-1][2] > found[0][2] + _LEAST_GAIN else 0][:2]


def carried(mixture: Mixture, chart: Chart) -> Mixture:
    """A mixture of the plain chart in another, as nearly as can be."""
    if chart.knots.shape[2] == 1 or not len(mixture.weights):
        return mixture
    scales, plain = mixture.factors @ mixture.factors.swapaxes(1, 2), Chart.within(chart.walls)
    spreads = np.sqrt(np.diagonal(scales, axis1=1, axis2=2))
    low, high = (chart.free(plain.points(mixture.centres + side * spreads))[0] for side in (-1, 1))
    stretches = np.where(high > low, (high - low) / (2 * spreads), 1)
    return Mixture.of(mixture.weights, (low + high) / 2, scales * stretches[:, None] * stretches[:, :, None])


def _straightened(plain: Chart, rows: np.ndarray) -> Chart:
    from scipy.optimize import minimize

    (count, size), (low, high) = rows.shape, np.quantile(rows, [0.01, 0.99], axis=0)
    if not (high > low).all():
        return plain
    places = (rows - low) / (high - low) * (_PIECES - 1)
    parts, shares = _pieces(places.T)
    parts = (parts - parts.mean(axis=1, keepdims=True)).swapaxes(0, 1).reshape(count, -1)
    products = (parts.T @ parts / count).reshape(size, _PIECES, size, _PIECES)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        stretches, steps = np.exp(logs := logs.reshape(size, -1)), np.diff(logs)
        halves = np.einsum("ikjl,jl->ikj", products, stretches)
        covariance = np.einsum("ik,ikj->ij", stretches, halves)
        covariance += 1e-9 * np.diag(np.diag(covariance))
        slopes = (shares @ stretches[:, :, None])[:, :, 0]
        value = np.linalg.slogdet(covariance)[1] / 2 - np.log(slopes).sum() / count + _SMOOTHING * (steps**2).sum() / 2
        gradient = np.einsum("ikj,ij->ik", halves, np.linalg.inv(covariance))
        gradient = stretches * (gradient - (1 / slopes[:, None] @ shares)[:, 0] / count)
        return value, (gradient - _SMOOTHING * np.diff(steps, prepend=0, append=0)).ravel()

    start = np.zeros(size * _PIECES)
    logs = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(start), options={"maxiter": _ITERATIONS}
    ).x
    logs, grid = logs.reshape(size, -1), np.linspace(-5 * _BLUR, _PIECES - 1 + 5 * _BLUR, _KNOTS)
    rates = 1 / (np.exp(logs - logs.mean(axis=1, keepdims=True)) @ _pieces(grid)[1].T)
    return plain.stretched(low[:, None] + (high - low)[:, None] * grid / (_PIECES - 1), rates)


def _pieces(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(..., piece) how much of the way to each place lies in each blurred piece; and each one's share at the place."""
    past = (places[..., None] - np.arange(0.5, _PIECES - 1)) / _BLUR
    parts = -np.diff(_BLUR * np.logaddexp(0, past), prepend=places[..., None], append=0)
    return parts, -np.diff(expit(past), prepend=1, append=0)

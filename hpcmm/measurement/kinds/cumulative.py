"""The cumulative ordinal log-likelihood in one pass, fast enough to keep up with the solver."""

import math

import numpy as np

from hpcmm.jit import compiled, inlined

_LARGEST_EXPONENT = 300.0
_SMALLEST, _LOST = 1e-280, 1e-6
_TAYLOR = tuple(1 / math.factorial(order) for order in range(13, -1, -1))
# log 2 in two parts, of which the first multiplies by a small integer exactly.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10


@compiled
def cumulative_log_likelihood(
    x: np.ndarray, slopes: np.ndarray, gaps: np.ndarray, order: np.ndarray, starts: np.ndarray, confusion: np.ndarray
) -> np.ndarray:
    """(batch,) sums over rows. `order` sorts the rows by category, and `starts` is where each category begins.

    P(true = j) = logistic(z_j) logistic(-z_{j+1}) (1 - exp(-slope gap_{j+1})), and a recorded category can come
    from itself or a neighbour. So each row needs the four thresholds around it.
    """
    size, totals = len(confusion), np.empty(len(x))
    levels, probabilities = np.empty(len(order)), np.empty(len(order))
    thresholds, weights = np.empty(size + 3), np.empty(3)
    thresholds[:2], thresholds[-2:] = -np.inf, np.inf
    for member in range(len(x)):
        slope, total, product = slopes[member, 0], 0.0, 1.0
        for j in range(size - 1):
            thresholds[j + 2] = gaps[member, j] + (thresholds[j + 1] if j else 0.0)
        for code in range(size):
            count = starts[code + 1] - starts[code]
            for row in range(count):
                levels[row] = x[member, order[starts[code] + row], 0]
            for offset in range(3):
                true = code + offset - 1
                weights[offset] = confusion[code, true] if 0 <= true < size else 0.0
                if 0 < true < size - 1:
                    weights[offset] *= -np.expm1(-slope * gaps[member, true])
            # One exponential a row, about a threshold of its own category, gives exp(-z) at all four.
            anchor = thresholds[max(code + 1, 2)]
            f0, f1 = (np.exp(slope * (thresholds[code] - anchor)), np.exp(slope * (thresholds[code + 1] - anchor)))
            f2, f3 = (np.exp(slope * (thresholds[code + 2] - anchor)), np.exp(slope * (thresholds[code + 3] - anchor)))
            w0, w1, w2 = weights[0], weights[1], weights[2]
            for row in range(count):
                exponent = slope * (anchor - levels[row])
                near = abs(exponent) < _LARGEST_EXPONENT
                decay = _exp(exponent if near else 0.0)
                above0, _ = _sides(decay * f0)
                above1, below1 = _sides(decay * f1)
                above2, below2 = _sides(decay * f2)
                _, below3 = _sides(decay * f3)
                probability = w0 * above0 * below1 + w1 * above1 * below2 + w2 * above2 * below3
                probabilities[row] = probability if near else 0.0
            for row in range(count):
                if product * probabilities[row] > _SMALLEST:
                    product *= probabilities[row]
                elif probabilities[row] > _SMALLEST:
                    total, product = total + np.log(product), probabilities[row]
                else:
                    total += _far_tail(levels[row], slope, thresholds[code : code + 4], weights)
        totals[member] = total + np.log(product)
    return totals


@compiled
def root_probabilities(x: np.ndarray, slopes: np.ndarray, gaps: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    """(batch, category, row) the square roots of the probabilities, by plain differences, which lose the far tails."""
    size, rows = len(confusion), x.shape[1]
    roots, above = np.empty((len(x), size, rows)), np.empty(rows)
    for member in range(len(x)):
        own, levels, slope, threshold = roots[member], x[member].ravel(), slopes[member, 0], 0.0
        for code in range(size):
            own[code] = confusion[code, 0] + _LOST
        for j in range(size - 1):
            threshold += gaps[member, j]
            for row in range(rows):
                exponent = max(-_LARGEST_EXPONENT, min(slope * (threshold - levels[row]), _LARGEST_EXPONENT))
                above[row] = 1 / (1 + _exp(exponent))
            for code in range(max(j - 1, 0), min(j + 3, size)):
                change, probabilities = confusion[code, j + 1] - confusion[code, j], own[code]
                for row in range(rows):
                    probabilities[row] += change * above[row]
        flat = own.ravel()
        for place in range(len(flat)):
            flat[place] = np.sqrt(flat[place])
    return roots


@compiled
def _far_tail(level: float, slope: float, thresholds: np.ndarray, weights: np.ndarray) -> float:
    """The same probability's logarithm, for a row far from its category."""
    total = -np.inf
    for offset in range(3):
        if weights[offset] > 0:
            below = np.logaddexp(0.0, slope * (thresholds[offset] - level))
            above = np.logaddexp(0.0, slope * (level - thresholds[offset + 1]))
            total = np.logaddexp(total, np.log(weights[offset]) - below - above)
    return total


@inlined
def _sides(odds: float) -> tuple[float, float]:
    """logistic(z) and logistic(-z), from exp(-z)."""
    above = 1 / (1 + odds)
    return above, odds * above if odds < 1e300 else 1.0


@inlined
def _exp(x: float) -> float:
    """exp to a rounding error, for a moderate x. Unlike the C library's, it compiles to vector code."""
    power = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, series = x - power * _LOG2_HIGH - power * _LOG2_LOW, 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int64(power) + 1023) << 52).view(np.float64)

"""Convergence diagnostics (Vehtari et al. 2021) and the stopping rules. Draws are (chain, draw)."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

LEAST_DRAWS = 50  # in each chain; fewer can meet a rule by chance
RESOLVED_SHARE = 0.05  # The default rule's 100 effective draws give a probability to about this.


def gelman_rubin(draws: np.ndarray) -> float:
    """The classic statistic, sqrt((n - 1) / n + B / (n W)), with Bessel's correction in both variances."""
    count = draws.shape[1]
    if min(draws.shape) < 2:
        return np.nan
    with np.errstate(all="ignore"):
        between = draws.mean(axis=1).var(ddof=1) / draws.var(axis=1, ddof=1).mean()
    return float(np.sqrt((count - 1) / count + between))


def worst_gelman_rubin(draws: np.ndarray) -> float:
    """The classic statistic of the values, or of their logarithms if they have any and that is larger.

    Among rates that span decades, the few largest draws swamp W, and the statistic of the values alone is near 1
    however far apart the chains are.
    """
    return float(np.max([gelman_rubin(scaled) for scaled in (draws, np.log(draws) if (draws > 0).all() else draws)]))


def rhat(draws: np.ndarray) -> float:
    """The larger of the rank-normalised split R-hats of the draws and of their distances from the median."""
    if draws.shape[1] < 4:
        return np.nan
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves))
    return float(np.maximum(gelman_rubin(normal_scores(halves)), gelman_rubin(normal_scores(folded))))


def ess_bulk(draws: np.ndarray) -> float:
    return _ess(normal_scores(_split(draws))) if draws.shape[1] >= 4 else np.nan


def ess_tail(draws: np.ndarray) -> float:
    """The smaller effective sample size of the 5% and 95% quantiles."""
    if draws.shape[1] < 4:
        return np.nan
    return float(np.min([_ess(_split(draws <= level).astype(float)) for level in np.quantile(draws, [0.05, 0.95])]))


def ess_mean(draws: np.ndarray) -> float:
    return _ess(_split(draws)) if draws.shape[1] >= 4 else np.nan


@dataclass(frozen=True)
class Rule:
    """Limits that every parameter must meet. An undefined diagnostic meets none."""

    max_gelman_rubin: float | None = None
    max_rhat: float | None = None
    min_ess: float | None = None

    def met(self, draws: np.ndarray) -> bool:
        """Whether one parameter's draws, in natural units, meet the rule."""
        return (
            draws.shape[1] >= LEAST_DRAWS
            and (self.max_gelman_rubin is None or worst_gelman_rubin(draws) <= self.max_gelman_rubin)
            and (self.max_rhat is None or rhat(draws) <= self.max_rhat)
            and (self.min_ess is None or (ess_bulk(draws) >= self.min_ess and ess_tail(draws) >= self.min_ess))
        )

    def shortfall(self, draws: np.ndarray) -> float:
        """Roughly how many times as many draws would meet the rule. R-hat's excess falls as one over their number."""
        factors = [LEAST_DRAWS / draws.shape[1]]
        for limit, statistic in ((self.max_gelman_rubin, worst_gelman_rubin), (self.max_rhat, rhat)):
            factors += [(statistic(draws) ** 2 - 1) / (limit**2 - 1)] if limit else []
        factors += [self.min_ess / min(ess_bulk(draws), ess_tail(draws))] if self.min_ess else []
        return float(np.max(factors))


RULES = {
    "paper": Rule(max_gelman_rubin=1.2),
    "default": Rule(max_rhat=1.05, min_ess=100),
    "strict": Rule(max_rhat=1.01, min_ess=400),
}


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def normal_scores(draws: np.ndarray) -> np.ndarray:
    """Blom's scores of the ranks, with ties averaged."""
    _, places, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[places].reshape(draws.shape)


def _ess(draws: np.ndarray) -> float:
    """The effective sample size by Geyer's initial monotone sequence. Constant draws have none."""
    count = draws.shape[1]
    length = next_fast_len(2 * count, real=True)
    power = np.abs(rfft(draws - draws.mean(axis=1, keepdims=True), length)) ** 2
    autocovariance = irfft(power.mean(axis=0), length)[:count] / count
    variance = autocovariance[0] + draws.mean(axis=1).var(ddof=1)
    if not variance > 0:
        return np.nan
    correlation = 1 - (autocovariance[0] * count / (count - 1) - autocovariance) / variance
    correlation[0] = 1
    pairs = correlation[: max(2, (count - 1) // 2 * 2)].reshape(-1, 2).sum(axis=1)
    kept = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    # The first lag that is left out still counts half, which steadies the estimate for antithetic chains.
    last = correlation[2 * kept] if pairs[kept] >= 0 else max(correlation[2 * kept], 0)
    time = -1 + 2 * np.minimum.accumulate(pairs[:kept]).sum() + last
    return float(draws.size / max(time, 1 / np.log10(draws.size)))


class Monitor:
    """An evenly thinned copy of the draws in bounded memory: a cheap screen before the full test.

    What it holds depends only on the draws, not on the pieces that they came in, so a resumed run can refill
    it from the store.
    """

    def __init__(self, capacity: int = 2048) -> None:
        self.count, self._stride, self._capacity = 0, 1, capacity
        self._pieces: list[np.ndarray] = []
        self._suspect = 0

    def add(self, draws: np.ndarray) -> None:
        """`draws` is (chain, draw, parameter)."""
        if (piece := draws[:, -self.count % self._stride :: self._stride]).size:
            self._pieces.append(piece.copy())
        self.count += draws.shape[1]
        while self.count > self._capacity * self._stride:
            self._pieces, self._stride = [np.concatenate(self._pieces, axis=1)[:, ::2]], 2 * self._stride

    def latter_half(self) -> np.ndarray:
        """(chain, draw, parameter)"""
        self._pieces = [np.concatenate(self._pieces, axis=1)]
        return self._pieces[0][:, -(-(self.count // 2) // self._stride) :]

    def met(self, rule: Rule) -> bool:
        if not self._pieces:
            return False
        draws = self.latter_half()
        # The parameter that failed last time is the likeliest to fail again.
        for index in np.roll(np.arange(draws.shape[2]), -self._suspect):
            if not rule.met(draws[:, :, index]):
                self._suspect = int(index)
                return False
        return True

    def outlook(self, rule: Rule) -> tuple[float, float]:
        """For a progress line: the largest R-hat and `shortfall` among a few parameters whose chains differ most."""
        if not self._pieces or (draws := self.latter_half()).shape[1] < 4:
            return np.nan, np.nan
        apart = [gelman_rubin(draws[:, :, index]) for index in range(draws.shape[2])]
        worst = [draws[:, :, index] for index in {*np.argsort(apart)[-3:], self._suspect}]
        return float(np.max(list(map(rhat, worst)))), float(np.max(list(map(rule.shortfall, worst))))

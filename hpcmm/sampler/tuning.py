"""What warm-up adapts: how often each move is chosen, how far it goes, and the ladder of temperatures."""

from dataclasses import dataclass, field, replace

import numpy as np

from hpcmm.sampler.archive import FITTED_BETA
from hpcmm.sampler.kernel import CHEAP, CHEAP_SLIDE, FITTED, LEAP, PRIOR, SLIDE, SNOOKER
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.state import ACCEPTED, FOLLOWED, JUST_OVER, JUST_UNDER, REWARD, TRIED, Chains

_ACCEPTANCE = 0.2
_FLOOR = 0.1  # the share of probability that is spread evenly, so that no choice dies out
_SLIDE_SHARE, _FITTED_SHARE = 0.3, 0.05
_DETOUR_ACCEPTANCE = 0.4
SHORTEST_DETOUR = 6.0
_MEMORY = 0.98  # of jump tallies, from one meeting to the next
_FITTED_MEMORY = 0.9  # shorter, since the fit keeps changing
_FIRST_HOTTEST = 1e-4
_SCALE_LIMITS = (1e-6, 3.0)
_FIRST_TOLERANCE, _TOLERANCE_LIMITS = 0.02, (1e-4, 0.3)
_RETIMING_COST = 2.0  # in solves
_LEAST_FITTED, _LEAST_RETIMED = 0.03, 0.01  # the acceptance below which each is given up
_SELF_MIXING = 0.1  # the acceptance of fitted moves at the posterior's rung
_KEPT_BY_RUNG = ("scales", "travel", "worth", "moves", "levels", "corrections", "tolerances")


@dataclass
class Tuning:
    """Each array's first axis is the rung."""

    betas: np.ndarray  # inverse temperatures, from 1 down to 0
    scales: np.ndarray  # (rung, kind of move)
    travel: np.ndarray  # (rung, d, d) fading sums of the jumps' outer products
    worth: np.ndarray  # (rung, d, d) a jump j earns the reward j' worth j
    moves: np.ndarray  # (rung, kind of move, 3) fading tallies
    levels: np.ndarray  # (rung, gamma level, 3)
    corrections: np.ndarray  # (rung, 4, 3)
    swaps: np.ndarray  # (rung, 2), between each rung and the next
    tolerances: np.ndarray  # the change in lateness up to which a proposal is not retimed
    guide: np.ndarray = field(default_factory=lambda: np.empty(0))  # for the target's follower, at all rungs
    detour: float = 0.0  # how many moves a walk on the rough target makes; 0 for no such walks

    @classmethod
    def untuned(cls, rungs: int, kinds: int, levels: int, dimension: int) -> "Tuning":
        betas = np.append(np.geomspace(1, _FIRST_HOTTEST, rungs - 1), 0) if rungs > 1 else np.ones(1)
        tallies = (np.zeros((rungs, *shape)) for shape in ((kinds, 3), (levels, 3), (4, 3), (2,)))
        moves, by_level, corrections, swaps = tallies
        travel, worth = np.zeros((2, rungs, dimension, dimension))
        scales, tolerances = np.ones((rungs, kinds)), np.full(rungs, _FIRST_TOLERANCE)
        return cls(betas, scales, travel, worth, moves, by_level, corrections, swaps, tolerances)

    def span_ladder(self, log_likelihoods: np.ndarray) -> None:
        """Make the last rung before the prior about as hot as draws from near the prior call for."""
        spread = np.ptp(np.quantile(log_likelihoods, [0.25, 0.75]))
        if len(self.betas) > 1:
            self.betas[:-1] = np.geomspace(1, np.clip(0.5 / (spread + 1), 1e-10, 0.2), len(self.betas) - 1)

    def cooled_betas(self, progress: float) -> np.ndarray:
        """The ladder on its way from near the prior, at progress 0, to its place, at 1."""
        if progress >= 1 or len(self.betas) == 1:
            return self.betas
        return np.append(self.betas[:-1] ** progress * self.betas[-2] ** (1 - progress), 0)

    def kind_choice(self, settings: Settings) -> np.ndarray:
        """(rung, kind) cumulative probabilities. The rung at the prior draws from the prior itself."""
        fixed: dict[int, float | None] = {SNOOKER: settings.snooker, LEAP: settings.p_gamma_unity, SLIDE: None}
        if not settings.tempered:
            fixed = {kind: 0.1 if share is None else share for kind, share in fixed.items()}
            fixed[SLIDE] = fixed[FITTED] = 0
        shares, left = np.zeros(self.scales.shape), 1.0
        for kind, share in fixed.items():
            shares[:, kind] = left * (share or 0)
            left -= left * (share or 0)
        free = [kind for kind in range(SNOOKER, self.scales.shape[1]) if fixed.get(kind) is None]
        # One lucky fitted move earns a vast reward, which says nothing of the next.
        tallies = self.moves.copy()
        tallies[:, FITTED, REWARD] *= tallies[:, FITTED, ACCEPTED] > _LEAST_FITTED * tallies[:, FITTED, TRIED] + 2
        shares[:, free] = left * _shares(tallies[:, free], settings.adapt_crossover, 3 if settings.tempered else 1)
        if settings.tempered:
            # Directions need many tries before their worth shows.
            spared = _SLIDE_SHARE * shares[:, free] * (np.array(free) != FITTED)
            shares[:, free] -= spared
            shares[:, SLIDE] += spared.sum(axis=1)
            # And the fit may become good only late in warm-up, which the coldest rungs must then notice.
            near = np.flatnonzero(self.betas >= FITTED_BETA)
            shares[near[:, None], free] *= 1 - _FITTED_SHARE
            shares[near, FITTED] += _FITTED_SHARE * left
        shares[self.betas == 0, PRIOR] = 1
        return shares.cumsum(axis=1)

    def cheap_choice(self, settings: Settings) -> np.ndarray:
        shares = np.zeros(self.scales.shape)
        shares[:, [CHEAP_SLIDE, CHEAP]] = (0.6, 0.4) if settings.tempered else (0, 1)
        return shares.cumsum(axis=1)

    def level_choice(self, settings: Settings) -> np.ndarray:
        return _shares(self.levels, settings.adapt_gamma, 1).cumsum(axis=1)

    def follow_shares(self) -> np.ndarray:
        return _shares(self.corrections[:, : FOLLOWED + 1], True, 6)[:, FOLLOWED]

    def learn(self, chains: Chains, settings: Settings) -> None:
        """Take in one round's tallies."""
        moves = chains.moves.sum(axis=0)
        self.moves[:, FITTED] *= _FITTED_MEMORY
        self.moves = _MEMORY * self.moves + moves
        self.levels = _MEMORY * self.levels + chains.levels.sum(axis=0)
        self.corrections = _MEMORY * self.corrections + (corrections := chains.corrections.sum(axis=0))
        self._fit_tolerances(corrections)
        self.swaps[:-1] = _MEMORY * self.swaps[:-1] + chains.swaps.sum(axis=0)
        self.travel = _MEMORY * self.travel + chains.travel.sum(axis=0)
        if settings.tempered:
            self.scales = rescaled(self.scales, moves, _ACCEPTANCE)
            self.scales[:, [FITTED, LEAP]] = 1
            for kind in (SLIDE, CHEAP_SLIDE):
                self.scales[:, kind] /= np.exp(np.log(self.scales[:-1, kind]).mean())

    def _fit_tolerances(self, tallies: np.ndarray) -> None:
        """Retime from the delay at which that wins as many acceptances for each solve as leaving it does."""
        tried, accepted = (tallies[:, [JUST_UNDER, JUST_OVER], column] for column in (TRIED, ACCEPTED))
        left, retimed = (accepted / np.maximum(tried, 1)).T
        # Where neither is accepted, the delays that matter are shorter.
        surplus = (_RETIMING_COST * left - retimed - 0.05) * tried[:, 0] / (tried[:, 0] + 3)
        self.tolerances = np.clip(self.tolerances * np.exp(surplus), *_TOLERANCE_LIMITS)

    def forget(self) -> None:
        """What paid at other temperatures is no guide."""
        for tally in (self.moves, self.levels, self.corrections, self.swaps):
            tally[:] = 0

    def conclude(self) -> None:
        """At the end of warm-up, stop spending solves on what brought nothing."""
        tried, accepted, _ = self.corrections[:, JUST_OVER].T
        self.tolerances[accepted < _LEAST_RETIMED * tried] = np.inf

    def appraise(self, rows: np.ndarray, settings: Settings) -> None:
        """Set what a jump is worth, from the archive's (rung, row, d) sample.

        In DREAM(ZS) it is the squared length in standard deviations. When tempered it is the jump's share in
        lowering trace(S T^-1), for covariance S and travel T: the time that diffusion needs to cross the
        target, summed over all directions. So moves that help the slowest directions are the ones chosen.
        """
        centred = rows - rows.mean(axis=1, keepdims=True)
        variances = np.maximum((centred**2).mean(axis=1), 1e-300)
        identity = np.eye(rows.shape[2])
        if not settings.tempered:
            self.worth = identity / variances[:, None]
            return
        units = np.sqrt(variances[:, None] * variances[:, :, None])
        correlation = centred.swapaxes(1, 2) @ centred / rows.shape[1] / units
        travel = self.travel / units
        ridge = 1e-6 * np.trace(travel, axis1=1, axis2=2)[:, None, None] + 1e-3
        inverse = np.linalg.inv(travel + ridge * identity)
        worth = inverse @ correlation @ inverse
        self.worth = worth / units / (worth * (travel + ridge * identity)).sum(axis=(1, 2), keepdims=True)
        self.worth *= self.moves[:, SNOOKER:, TRIED].sum(axis=1)[:, None, None]

    def fit_detour(self, chains: Chains, most: float) -> None:
        """Lengthen walks on the rough target while the true one accepts most of them, at the colder rungs."""
        tried, accepted, _ = chains.detours[:, : len(self.betas) // 2].sum(axis=(0, 1, 2))
        surplus = (accepted - _DETOUR_ACCEPTANCE * tried) / (tried + 50)
        self.detour = float(np.clip(self.detour * np.exp(surplus), SHORTEST_DETOUR, most))

    def space_ladder(self, chains: Chains, boldness: float) -> None:
        """Move the rungs towards equal rejection rates, which gives the most round trips (Syed et al. 2022)."""
        swaps = chains.swaps.sum(axis=0)
        if not len(swaps) or not swaps[:, TRIED].all():
            return
        rates = swaps[:, ACCEPTED] / swaps[:, TRIED]
        gain = boldness * min(0.5, swaps[:, TRIED].mean() / 60)
        gaps = -np.diff(np.log(self.betas[:-1])) * np.exp(gain * (rates[:-1] - rates.mean()))
        self.betas[1:-1] = np.exp(-np.cumsum(np.clip(gaps, 1e-3, 3.0)))

    @property
    def mixes_by_itself(self) -> bool:
        tried, accepted, _ = self.moves[0, FITTED]
        return bool(accepted > _SELF_MIXING * (tried + 30))

    @property
    def barrier(self) -> float:
        """The summed rejection rates of swaps, which hardly depends on the number of rungs."""
        return float((1 - self.swaps[:-1, ACCEPTED] / np.maximum(self.swaps[:-1, TRIED], 1e-9)).sum())

    def resized(self, rungs: int, twins: int) -> tuple["Tuning", np.ndarray]:
        """The same ladder with another number of rungs, and the old rung nearest to each new one.

        `twins` further rungs are at the posterior itself. Their replicas take turns at rung 0.
        """
        old = len(self.betas)
        places = np.append(np.zeros(twins), np.linspace(0, old - 1, rungs)[:-1])
        logs = np.log(self.betas[:-1])
        logs = np.append(logs, logs[-1] + (logs[-1] - logs[-2]))
        nearest = np.append(np.minimum(np.round(places).astype(int), old - 2), old - 1)
        betas = np.append(np.exp(np.interp(places, np.arange(old), logs)), 0)
        kept = {name: getattr(self, name)[nearest] for name in _KEPT_BY_RUNG}
        return replace(self, betas=betas, swaps=np.zeros((len(betas), 2)), **kept), nearest


def _shares(tallies: np.ndarray, adapt: bool, greed: float) -> np.ndarray:
    """Probabilities in proportion to the mean squared jump, with a floor."""
    jumps = adapt * tallies[..., REWARD] / np.maximum(tallies[..., TRIED], 1) + 1e-300
    jumps = (jumps / jumps.max(axis=1, keepdims=True)) ** greed
    return (1 - _FLOOR) * jumps / jumps.sum(axis=1, keepdims=True) + _FLOOR / tallies.shape[1]


def rescaled(scales: np.ndarray, tallies: np.ndarray, wanted: float) -> np.ndarray:
    surplus = (tallies[..., ACCEPTED] - wanted * tallies[..., TRIED]) / (tallies[..., TRIED] + 10)
    return np.clip(scales * np.exp(surplus), *_SCALE_LIMITS)

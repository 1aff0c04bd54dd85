"""The global search: it keeps some local searches going, and says when there have been enough."""

from typing import NamedTuple

import numpy as np

from hpcmm.optimization.climber import Climber
from hpcmm.optimization.local import Searches
from hpcmm.optimization.starts import choose_starts
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.target import log_posterior

SLOTS, _COSTLY_SLOTS = 24, 8
_FIRST_SLOTS, _ENDS_A_SLOT = 4, 8
_SOLVES_A_STEP = 10  # besides the gradient's
SAME_VALUE = 0.25  # nats
LEAST_HITS = 3
_CONVERGED_PACE = 2e-3
_HOPEFUL_ITERATIONS, _MOST_ITERATIONS = 200, 1000
_PARENTS, _PARENTS_APART = 12, 0.3
# Hops soon leave a false optimum. So the search ends once the best value has been reached this often, some of those
# times from elsewhere. One that was slow to turn up shows a rugged landscape, and must stand for some times as long.
_MANY_HITS, _SHORT_PATIENCE, _TIMES_AS_LONG = 24, 2 * SLOTS, 3
_LEAST_SOLVES = 25_000  # without a better value. Cheap searches are worth making for a narrow optimum.
# Otherwise it goes on without a better value for about so many solves of a cell, within these numbers of searches.
_PATIENT_SOLVES, _PATIENCE_LIMITS = 350_000, (40, 1000)
_LONGEST_WAIT = 2  # times that patience, for a best value that is not found again


class Ends(NamedTuple):
    """Of the searches that have ended, in order."""

    points: np.ndarray
    values: np.ndarray  # the log posterior at the tight precision; -inf for one that failed
    origins: np.ndarray  # that of the optimum from which it hopped; -inf for a fresh start
    errors: np.ndarray  # how far the value that it climbed by was off
    iterations: np.ndarray


class GlobalSearch:
    """`exact` scores where the searches end. With `starts`, it makes so many, and has no other rule."""

    def __init__(self, climber: Climber, exact: SmoothTarget, seed: int, starts: int | None = None) -> None:
        self.climber, self._exact, self._seed, self._starts, self._begun = climber, exact, seed, starts, 0
        self.ends = Ends(np.empty((0, len(exact.solved))), *np.empty((4, 0)))
        self.searches, self._origins = self._begin(_FIRST_SLOTS)

    @property
    def best(self) -> float:
        return float(self.ends.values.max(initial=-np.inf))

    @property
    def leader(self) -> Searches:
        """The highest of the searches that go on."""
        return self.searches.only([int(self.searches.values.argmax())])

    @property
    def at_best(self) -> np.ndarray:
        """Which ends have the best value, as far as the solver's error lets that be told."""
        values, errors = self.ends.values, self.ends.errors
        return np.isfinite(values) & (values >= self.best - SAME_VALUE - np.minimum(errors, 1))

    @property
    def independent_hits(self) -> int:
        """The searches that reached the best value, and did not start from it."""
        return int((self.at_best & (self.ends.origins < self.best - 1)).sum())

    @property
    def solves(self) -> int:
        """About how many the searches have made."""
        iterations = (self.ends.iterations + 1).sum() + self.searches.iterations.sum()
        return int(iterations * (self.climber.target.solved.sum() + _SOLVES_A_STEP))

    @property
    def is_done(self) -> bool:
        ends, count = self.ends, len(self.ends.values)
        if self._starts or not count:
            return count == self._starts
        found, target = int(np.argmax(ends.values > self.best - 2 * SAME_VALUE)), self.climber.target
        solves = (ends.iterations.mean() + 1) * (target.solved.sum() + _SOLVES_A_STEP) * target.cells
        patience, hits = max(np.clip(_PATIENT_SOLVES / solves, *_PATIENCE_LIMITS), found), self.at_best.sum()
        if hits >= _MANY_HITS and self.independent_hits >= LEAST_HITS:
            patience = min(patience, max(_SHORT_PATIENCE, _TIMES_AS_LONG * found, _LEAST_SOLVES / solves))
        return bool(count - found >= patience * (1 if hits >= LEAST_HITS else _LONGEST_WAIT))

    def advance(self) -> None:
        """One round. A search ends when it has converged, or is too slow to catch up with the best."""
        searches = self.searches
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(max(self.best, searches.values.max()) - searches.values, posinf=0)
        enough = _CONVERGED_PACE + np.minimum(gaps / _HOPEFUL_ITERATIONS, np.maximum(1, gaps / 1000))
        self.climber.advance(searches, enough)
        if self.climber.stopped_by:
            return
        is_leading = (searches.values > self.best) & (searches.values == searches.values.max())
        has_ended = searches.paces <= np.where(is_leading, _CONVERGED_PACE, enough)
        if len(rows := np.flatnonzero(has_ended | (searches.iterations >= _MOST_ITERATIONS))):
            self.add(searches.only(rows), self._origins[rows])
            going = np.delete(np.arange(len(self._origins)), rows)
            # Few at first, so that an easy problem has its answer soon, and hops can build on what has ended.
            grown = _FIRST_SLOTS + len(self.ends.values) // _ENDS_A_SLOT
            new, origins = self._begin(min(grown, _COSTLY_SLOTS if self.climber.costly else SLOTS) - len(going))
            self.searches = Searches(*map(np.concatenate, zip(searches.only(going), new, strict=True)))
            self._origins = np.append(self._origins[going], origins)

    def add(self, ended: Searches, origins: np.ndarray) -> None:
        values, found = ended.values.copy(), np.isfinite(ended.values)
        if found.any():
            values[found] = log_posterior(self._exact, ended.points[found])
        with np.errstate(invalid="ignore"):
            new = ended.points, values, origins, np.abs(values - ended.values), ended.iterations
        self.ends = Ends(*map(np.concatenate, zip(self.ends, new, strict=True)))

    def levels(self, apart: float, most: int) -> list[int]:
        """The best end at each of the highest distinct values."""
        chosen: list[int] = []
        for index in np.argsort(-self.ends.values, kind="stable").tolist():
            if len(chosen) == most or np.isneginf(value := self.ends.values[index]):
                break
            if not chosen or value < self.ends.values[chosen[-1]] - apart:
                chosen.append(index)
        return chosen

    def _begin(self, count: int) -> tuple[Searches, np.ndarray]:
        numbers = range(self._begun, min(self._begun + count, self._starts or self._begun + count))
        if not numbers:
            return Searches.starting(self.ends.points[:0]), np.empty(0)
        # The first to end are the poorest, so hops wait for a few more.
        parents = self.levels(_PARENTS_APART, _PARENTS) if len(self.ends.values) >= _FIRST_SLOTS else []
        searches, ranks = choose_starts(self.climber.target, self.ends.points[parents], numbers, self._seed)
        self._begun = numbers.stop
        return searches, np.append(self.ends.values[parents], -np.inf)[ranks]

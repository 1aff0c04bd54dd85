"""Some chains' steps between two meetings, when all that they share stands still."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hpcmm.errors import InputError
from hpcmm.sampler import kernel
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.corrector import Corrections, Corrector
from hpcmm.sampler.plan import DIRECT_EVERY
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.state import ACCEPTED, Chains, Draws
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import Tuning

_START_TRIES = 200
_TALLIES = ("moves", "levels", "corrections", "directions", "travel", "recent", "outcomes")


class Sweep(NamedTuple):
    """One move of every replica: the cumulative odds of each kind, and the directions and coordinates to use."""

    kind_choice: np.ndarray
    directions: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
    allowed: np.ndarray


class Round(NamedTuple):
    """What all chains share between two meetings."""

    target: Target
    settings: Settings
    archive: Archive
    tuning: Tuning
    betas: np.ndarray
    crossovers: np.ndarray
    level_choice: np.ndarray
    sweeps: list[Sweep]
    detour: list[Sweep]  # it reads the same in both directions, which makes it reversible
    slack: float
    corrections: Corrections | None
    thin: int


class Trial(NamedTuple):
    """A candidate for each replica. Those in `rows` are scored, and the first `solves` of them solved.

    One is accepted if it gains more than its bar in tempered log-likelihood.
    """

    candidates: np.ndarray
    log_prior: np.ndarray
    choices: np.ndarray
    rows: np.ndarray
    solves: int
    bars: np.ndarray


class Scores(NamedTuple):
    """Of a trial's `rows`."""

    log_likelihood: np.ndarray
    readings: np.ndarray
    status: np.ndarray


def evaluate(target: Target, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Log-likelihoods, readings and status."""
    readings, status = target.solve(points)
    log_likelihood, scored = target.score(points, readings)
    return log_likelihood, readings, np.where(status, status, scored)


def start(target: Target, chains: Chains, streams: list[np.random.Generator]) -> None:
    """Put every replica that has no finite likelihood at a draw from the prior that has one."""
    for _ in range(_START_TRIES):
        if not (lacking := ~np.isfinite(chains.log_likelihood)).any():
            return
        shapes = [(count, len(target.solved)) for count in lacking.sum(axis=1)]
        points = target.draw_prior(np.concatenate([s.random(n) for s, n in zip(streams, shapes, strict=True)]))
        log_likelihood, _, status = evaluate(target, points)
        np.add.at(chains.outcomes, (np.nonzero(lacking)[0], status), 1)
        chains.points[lacking], chains.log_prior[lacking] = points, target.log_prior(points)
        usable = (status == 0) & np.isfinite(chains.log_prior[lacking])
        chains.log_likelihood[lacking] = np.where(usable, log_likelihood, np.nan)
    counts = chains.outcomes.sum(axis=0)
    causes = ", ".join(f"{target.causes[i]} ({n} times)" for i, n in enumerate(counts) if i and n)
    raise InputError(
        f"{_START_TRIES} draws from the prior gave a chain no start with a finite likelihood: "
        f"{causes or 'the data were impossible at each'}. Narrow the priors, or check the model and the data."
    )


class Walk:
    """Steps `chains` in place. `readings` has a row for each replica, or no columns if none are reused."""

    def __init__(self, shared: Round, chains: Chains, readings: np.ndarray) -> None:
        self.shared, self.chains, self._readings = shared, chains, readings
        replicas, dimension = len(readings), len(shared.target.solved)
        # Swaps exchange these indices, which is cheaper than moving the readings.
        self._holders = np.arange(replicas)
        self._proposal = kernel.Proposal.empty(replicas, dimension)
        self._tallies = tuple(getattr(chains, name) for name in _TALLIES)

    @property
    def readings(self) -> np.ndarray:
        return self._readings[self._holders]

    def take(
        self,
        steps: range,
        uniforms: Iterator[np.ndarray],
        prior_draws: np.ndarray,
        for_detour: Callable[[int], Iterator[np.ndarray]],
    ) -> Draws:
        """`prior_draws` is (step, chain, d).

        `uniforms` gives (chain, rung, any) numbers for each sweep, and `for_detour` those for a step's detour.
        """
        chains, thin, sweeps = self.chains, self.shared.thin, self.shared.sweeps
        stored = np.array([step + 1 for step in steps if (step + 1) % thin == 0], dtype=np.int64)
        count, rungs, dimension = chains.points.shape
        shapes = ((dimension,), (), (rungs,), ())
        points, log_prior, log_likelihood, acceptance = (np.empty((count, len(stored), *s)) for s in shapes)
        draw = 0
        for step, prior_draw in zip(steps, prior_draws, strict=True):
            for index, sweep in enumerate(sweeps):
                numbers = next(uniforms)
                if index == 0 and self.shared.detour and step % DIRECT_EVERY:
                    self._detour(numbers, for_detour(step), prior_draw)
                else:
                    self._move(sweep, numbers, prior_draw)
                kernel.swap(
                    chains.points,
                    chains.log_prior,
                    chains.log_likelihood,
                    self._holders,
                    chains.heading,
                    chains.swaps,
                    chains.round_trips,
                    self.shared.betas,
                    numbers,
                    (step * len(sweeps) + index) % 2,
                )
            if (step + 1) % thin == 0:
                points[:, draw], log_prior[:, draw] = chains.points[:, 0], chains.log_prior[:, 0]
                log_likelihood[:, draw], acceptance[:, draw] = chains.log_likelihood, chains.recent / thin
                chains.recent[:] = 0
                draw += 1
        return Draws(points, log_prior, log_likelihood, acceptance, np.tile(stored, (count, 1)))

    def _move(self, sweep: Sweep, uniforms: np.ndarray, prior_draw: np.ndarray) -> None:
        shared, chains = self.shared, self.chains
        target, settings, archive, tuning = shared[:4]
        candidates, _, choices = self._proposal
        kernel.propose(
            chains.points,
            uniforms,
            prior_draw,
            archive.rows,
            archive.window,
            archive.spread,
            (archive.weights, archive.centres, archive.factors),
            sweep.kind_choice,
            shared.level_choice,
            tuning.scales,
            sweep.directions,
            shared.crossovers,
            sweep.allowed,
            (settings.pairs, settings.jitter, settings.noise),
            *self._proposal,
        )
        log_prior = target.log_prior(candidates)
        rows, solves, bars = kernel.screen(
            chains.points, chains.log_prior, uniforms, *self._proposal, log_prior, target.solved, shared.slack
        )
        trial = Trial(candidates, log_prior, choices, rows if self._readings.shape[1] else rows[:solves], solves, bars)
        if solves and shared.corrections:
            scores = self._correct(trial, shared.corrections, uniforms)
        else:
            scores = self._score(trial, *self._solve(trial))
        self._accept(trial, scores, self._tallies)

    def _correct(self, trial: Trial, corrections: Corrections, uniforms: np.ndarray) -> Scores:
        shared, chains, fresh = self.shared, self.chains, trial.rows[: trial.solves]
        corrector = Corrector(shared.target, corrections, chains, self._proposal, fresh)
        before = self._readings.take(self._holders[fresh], axis=0)
        scores = self._score(trial, *corrector.solve(before, uniforms, trial.log_prior, trial.bars))
        gains = scores.log_likelihood[: trial.solves] - chains.log_likelihood.take(fresh)
        corrector.confirm(gains, shared.betas, scores.readings, trial.bars)
        return scores

    def _detour(self, uniforms: np.ndarray, inner_uniforms: Iterator[np.ndarray], prior_draw: np.ndarray) -> None:
        """Walk on the rough target, then test the end against the true one (Liu's surrogate transition).

        The walk is reversible for the rough posterior, so the test needs only the change in the gap between the
        true and the rough log-likelihood. A replica whose rough likelihood fails stays put.
        """
        shared, chains, rough = self.shared, self.chains, self.shared.target.rough
        assert rough is not None
        here = chains.points.reshape(len(self._holders), -1)
        before, readings, status = evaluate(rough, here)
        before = np.where(status, np.nan, before).reshape(chains.log_prior.shape)
        shadow = chains._replace(
            points=chains.points.copy(),
            log_prior=np.where(shared.betas > 0, chains.log_prior, np.nan),  # the prior needs no detour
            log_likelihood=before.copy(),
            moves=np.zeros_like(chains.moves),
            recent=np.zeros_like(chains.recent),
            outcomes=np.zeros_like(chains.outcomes),
        )
        walk = Walk(shared._replace(target=rough), shadow, readings)
        for sweep in shared.detour:
            walk._move(sweep, next(inner_uniforms), prior_draw)
        chains.moves[:, shared.betas > 0] += shadow.moves[:, shared.betas > 0]
        chains.rough_solves[:] += shadow.outcomes.sum(axis=1) + len(shared.betas)

        ends = shadow.points.reshape(here.shape)
        rows = np.flatnonzero((ends != here).any(axis=1))
        bars = np.log(uniforms[..., kernel.ACCEPT]) + shared.betas * (shadow.log_likelihood - before)
        accepted = chains.detours[:, 0, 0, ACCEPTED].copy()
        untallied = chains.directions[:, :0].copy(), chains.travel[:, :, :0].copy()
        tallies = (chains.detours, chains.levels, chains.corrections, *untallied, chains.recent, chains.outcomes)
        choices = np.tile([0, 0, -1, -1, -1], (len(here), 1))
        trial = Trial(ends, shadow.log_prior.ravel(), choices, rows, len(rows), bars.ravel())
        self._accept(trial, self._score(trial, *self._solve(trial)), tallies)
        chains.recent[:] += chains.detours[:, 0, 0, ACCEPTED] - accepted

    def _solve(self, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        if not trial.solves:
            return self._readings[:0], np.empty(0, np.int64)
        return self.shared.target.solve(trial.candidates.take(trial.rows[: trial.solves], axis=0))

    def _score(self, trial: Trial, readings: np.ndarray, solve_status: np.ndarray) -> Scores:
        """Score the trial's rows, given what came of its solves. The other rows keep their readings."""
        rows, status = trial.rows, np.zeros(len(trial.rows), np.int64)
        if not len(rows):
            return Scores(np.empty(0), readings, status)
        if len(rows) > trial.solves:
            readings = np.concatenate([readings, self._readings.take(self._holders[rows[trial.solves :]], axis=0)])
        status[: trial.solves] = solve_status
        log_likelihood, scored = self.shared.target.score(trial.candidates.take(rows, axis=0), readings)
        return Scores(log_likelihood, readings, np.where(status, status, scored))

    def _accept(self, trial: Trial, scores: Scores, tallies: tuple[np.ndarray, ...]) -> None:
        shared, chains = self.shared, self.chains
        state = chains.points, chains.log_prior, chains.log_likelihood, self._readings, self._holders
        kernel.accept(*state, tallies, shared.betas, shared.tuning.worth, *trial, *scores)

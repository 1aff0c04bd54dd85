"""Tempered DREAM(ZS): chains walk apart, and meet every so many steps to share what they have found.

A chain's random numbers follow from the seed, its index and the round alone, and what chains share changes
only at a meeting. So the draws do not depend on who advances which chain, nor on where a run is interrupted.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcmm.pool import allotted_threads, split, thread_map
from hpcmm.sampler import kernel
from hpcmm.sampler.adaptation import adapt
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.corrector import Corrections
from hpcmm.sampler.directions import Directions
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.state import ACCEPTED, TRIED, Chains, Draws, Report, join
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import Tuning
from hpcmm.sampler.walk import Round, Sweep, Walk, evaluate, start
from hpcmm.sampler.warmup import Warmup

_ARCHIVE, _START, _ROUND, _DIRECTIONS, _DETOUR = range(5)
_PARTS = ("archive", "tuning", "directions", "warmup")


class Sampler:
    """Holds the whole state of a run. Any process may `advance` any chains; all must then `merge`."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        self.target, self.settings, self.seed = target, settings, seed
        self.plan = plan = Plan(target, settings)
        dimension, rungs = len(target.solved), plan.first_rungs
        seeds = -(-max(settings.archive_seeds or 10 * dimension, 20) // settings.chains) * settings.chains
        draws = target.draw_prior(self._stream(_ARCHIVE).random((seeds, dimension)))
        self.step = 0
        self.archive = Archive.seeded(draws, rungs, settings.chains)
        self.tuning = Tuning.untuned(rungs, len(self.plan.crossovers), settings.gamma_levels, dimension)
        self.tuning.detour = plan.longest_detour / 2
        self.warmup = Warmup.plan(settings.warmup, dimension, self.meeting_steps, max(1, int(plan.longest_detour / 5)))
        self.directions = Directions.untried(dimension, self._stream(_DIRECTIONS, 0))
        self.chains = self.blank_chains()
        # The last solution at each chain's points. It can be made again, so it is no part of the state.
        self._readings: dict[int, np.ndarray] = {}

    @property
    def meeting_steps(self) -> int:
        return self.plan.meeting_steps

    @property
    def steps_to_meeting(self) -> int:
        return self.meeting_steps - self.step % self.meeting_steps

    @property
    def warming(self) -> bool:
        """Whether the next draws belong to warm-up."""
        return self.step < self.warmup.end

    def advance(self, chains: range, steps: int) -> list[Report]:
        """Take at most `steps_to_meeting` steps with these chains, on the allotted threads."""
        if not 0 < steps <= self.steps_to_meeting:
            raise ValueError(f"cannot take {steps} steps with a meeting in {self.steps_to_meeting}")
        if not chains:
            return []
        shared = self._round()
        # A costly solve spreads itself over threads or workers. A detour's solves are too short for that.
        groups = split(len(chains), 1 if self.plan.costly and not shared.detour else allotted_threads())
        self._readings = {chain: self._readings[chain] for chain in chains if chain in self._readings}
        return list(thread_map(lambda group: self._walk(shared, chains[group[0] : group[1]], steps), list(groups)))

    def merge(self, reports: Sequence[Report]) -> Draws:
        """Take in the reports of all chains, in chain order. Gives the new draws."""
        self.step, self.chains = reports[0].step, join([report.chains for report in reports])
        if self.step % self.meeting_steps == 0:
            self.archive.extend(self.chains.points, self.step // self.meeting_steps)
            if self.step <= self.warmup.end:
                adapt(self, self._stream(_DIRECTIONS, self.step))
            elif self.settings.tempered and (self.step // self.meeting_steps).bit_count() <= 2:  # ever more rarely
                self.archive.refit(self.tuning.betas)
        return join([report.draws for report in reports])

    def retarget(self, target: Target) -> None:
        """Go on with a more accurate version of the target. A replica that now fails starts afresh."""
        self.target = target
        self.forget_readings()
        log_likelihood, _, status = evaluate(target, self.chains.points.reshape(-1, len(target.solved)))
        self.chains.log_likelihood.flat[:] = np.where(status, np.nan, log_likelihood)

    def statistics(self) -> dict[str, Any]:
        """Counts for the whole run; and rates for each rung since warm-up, or lately while in it."""
        moves, swaps = self.chains.moves.sum(axis=0), self.chains.swaps.sum(axis=0)
        if self.warming:
            moves, swaps = self.tuning.moves, self.tuning.swaps[:-1]
        moves = np.delete(moves, [kernel.CHEAP, kernel.CHEAP_SLIDE], axis=1).sum(axis=1)
        outcomes = self.chains.outcomes.sum(axis=0).tolist()
        return {
            "evaluations": sum(outcomes),
            "rough_evaluations": int(self.chains.rough_solves.sum()),
            "failures": {cause: n for cause, n in zip(self.target.causes[1:], outcomes[1:], strict=True) if n},
            "betas": self.tuning.betas.tolist(),
            "acceptance": (moves[:, ACCEPTED] / np.maximum(moves[:, TRIED], 1)).tolist(),
            "swap_rates": (swaps[:, ACCEPTED] / np.maximum(swaps[:, TRIED], 1)).tolist(),
            "round_trips": int(self.chains.round_trips.sum()),
        }

    def snapshot(self) -> dict[str, np.ndarray]:
        """Copies of all that `restore` needs."""
        parts = {"chains": self.chains._asdict(), **{name: vars(getattr(self, name)) for name in _PARTS}}
        arrays = {f"{part}.{name}": value for part, items in parts.items() for name, value in items.items()}
        arrays |= {"step": self.step, "archive.rows": self.archive.rows[:, : self.archive.size]}
        return {name: np.array(value) for name, value in arrays.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        def read(part: str, names: Any) -> dict[str, Any]:
            found = {name: np.array(arrays[f"{part}.{name}"], order="C") for name in names}
            return {name: array if array.ndim else array.item() for name, array in found.items()}

        self.step, self.chains = int(arrays["step"]), Chains(**read("chains", Chains._fields))
        capacity = self.archive.rows.shape[1]
        for part in _PARTS:
            setattr(self, part, replace(getattr(self, part), **read(part, vars(getattr(self, part)))))
        self.archive.rows = np.pad(self.archive.rows, ((0, 0), (0, capacity - self.archive.rows.shape[1]), (0, 0)))
        if self.plan.longest_detour and not self.tuning.detour:  # a run keeps the rhythm that it began with
            self.plan = Plan(self.target, self.settings.model_copy(update={"detours": False}))
        self.forget_readings()

    def forget_readings(self) -> None:
        """For when replicas or the target have changed other than by a walk."""
        self._readings = {}

    def cheap_directions(self) -> np.ndarray:
        return self.directions.within(~self.target.solved) & bool(self.plan.cheap_moves)

    def blank_chains(self) -> Chains:
        count, (rungs, dimension) = self.settings.chains, self.tuning.worth.shape[:2]
        return Chains(
            points=np.zeros((count, rungs, dimension)),
            log_prior=np.zeros((count, rungs)),
            log_likelihood=np.full((count, rungs), np.nan),
            heading=np.zeros((count, rungs), np.int64),
            moves=np.zeros((count, *self.tuning.moves.shape)),
            levels=np.zeros((count, *self.tuning.levels.shape)),
            corrections=np.zeros((count, *self.tuning.corrections.shape)),
            directions=np.zeros((count, len(self.directions.scales) * self.warming, 3)),
            travel=np.zeros((count, rungs, dimension * self.warming, dimension)),
            swaps=np.zeros((count, rungs - 1, 2)),
            detours=np.zeros((count, rungs, 1, 3)),
            rough_solves=np.zeros(count, np.int64),
            round_trips=np.zeros(count, np.int64),
            recent=np.zeros(count),
            outcomes=np.zeros((count, len(self.target.causes)), np.int64),
        )

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _round(self) -> Round:
        settings, tuning, directions, solved = self.settings, self.tuning, self.directions, self.target.solved

        def sweep(kind_choice: np.ndarray, among: np.ndarray, allowed: np.ndarray) -> Sweep:
            table = directions.choice(among), directions.indices, directions.weights, directions.scales
            return Sweep(kind_choice, table, allowed)

        cheap = self.cheap_directions()
        sweeps = [sweep(tuning.kind_choice(settings), ~cheap, np.arange(len(solved)))]
        sweeps += [sweep(tuning.cheap_choice(settings), cheap, np.flatnonzero(~solved))] * self.plan.cheap_moves
        detour = [*sweeps[:2] * (int(tuning.detour) - 1), sweeps[0]] if tuning.detour else []
        betas = tuning.cooled_betas(self.warmup.cooling(self.step - self.step % self.meeting_steps))
        return Round(
            self.target,
            settings,
            self.archive,
            tuning,
            betas,
            self.plan.crossovers,
            tuning.level_choice(settings),
            sweeps,
            detour,
            0.0 if settings.tempered else np.inf,
            Corrections(tuning.tolerances, tuning.follow_shares(), tuning.guide) if self.plan.corrects else None,
            self.plan.thin,
        )

    def _walk(self, shared: Round, indices: range, steps: int) -> Report:
        target, first = self.target, self.step % self.meeting_steps
        chains = Chains(*(array[indices.start : indices.stop].copy() for array in self.chains))
        _, rungs, dimension = chains.points.shape
        if np.isnan(chains.log_likelihood).any():
            start(target, chains, [self._stream(_START, chain, self.step) for chain in indices])

        if target.solved.all() and not self.plan.corrects:
            readings = np.empty((len(indices) * rungs, 0))
        elif all(chain in self._readings for chain in indices):
            readings = np.concatenate([self._readings[chain] for chain in indices])
        else:
            readings = target.solve(chains.points.reshape(-1, dimension))[0]

        shape = rungs, kernel.uniforms_needed(dimension, shared.settings.pairs)
        streams = [self._stream(_ROUND, chain, self.step // self.meeting_steps) for chain in indices]
        for_prior = np.stack([s.random((self.meeting_steps, dimension))[first : first + steps] for s in streams], 1)
        prior_draws = target.draw_prior(for_prior.reshape(-1, dimension)).reshape(for_prior.shape)
        uniforms = _uniforms(streams, shape, first * len(shared.sweeps))

        def for_detour(step: int) -> Iterator[np.ndarray]:
            return _uniforms([self._stream(_DETOUR, chain, step) for chain in indices], shape)

        walk = Walk(shared, chains, readings)
        draws = walk.take(range(self.step, self.step + steps), uniforms, prior_draws, for_detour)
        self._readings.update(zip(indices, np.split(walk.readings, len(indices)), strict=True))
        return Report(self.step + steps, chains, draws)


def _uniforms(streams: list[np.random.Generator], shape: tuple[int, int], used: int = 0) -> Iterator[np.ndarray]:
    """(chain, *shape) for one move after another, past the first `used`. Each overwrites the last, to stay cached."""
    numbers = np.empty((len(streams), *shape))
    own = list(zip(streams, numbers, strict=True))
    for move in itertools.count():
        for stream, rows in own:
            stream.random(out=rows)
        if move >= used:
            yield numbers

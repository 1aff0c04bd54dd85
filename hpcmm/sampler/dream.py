"""Tempered DREAM(ZS): chains walk apart, and meet every so many steps to share what they have found.

A chain's random numbers follow from the seed, its index and the round alone, and what chains share changes
only at a meeting. So the draws do not depend on who advances which chain, nor on where a run is interrupted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.pool import allotted_threads, split, thread_map
from hpcmm.sampler import kernel
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.directions import Directions
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.state import ACCEPTED, TRIED, Chains, Draws, Report, join
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import SHORTEST_DETOUR, Tuning, rescaled
from hpcmm.sampler.walk import DIRECT_EVERY, Round, Sweep, Walk, evaluate, start
from hpcmm.sampler.warmup import Warmup

MAX_DIMENSION = 300
_MOST_RUNGS = 40
_RUNGS_PER_BARRIER = 1.7
_SLIDE_ACCEPTANCE = 0.25
_CHEAP_MOVES = 3  # extra moves a step, of the coordinates that need no solve, where solves are costly
_COSTLY_CELLS = 20  # from here on, a solve dwarfs a meeting or a score
_ARCHIVE, _START, _ROUND, _DIRECTIONS = range(4)


class Sampler:
    """Holds the whole state of a run. Any process may `advance` any chains; all must then `merge`."""

    def __init__(self, target: Target, settings: Settings, seed: int) -> None:
        self.target, self.settings, self.seed = target, settings, seed
        if not (dimension := len(target.solved)):
            raise InputError("No parameter has a prior, so there is nothing to sample. Give one a prior.")
        if dimension > MAX_DIMENSION:
            raise InputError(f"{dimension} parameters have priors; the limit is {MAX_DIMENSION}. Fix some of them.")
        costly = target.cells >= _COSTLY_CELLS
        # A walk on the rough target may cost about as much as two true solves, of which screening saves half.
        rough = target.rough if settings.tempered and settings.detours else None
        self._longest_detour = np.clip(3 * target.cells / rough.cells, SHORTEST_DETOUR, 40) if rough else 0.0
        usual = DIRECT_EVERY if rough else 10 if costly or not settings.tempered else 50
        self.meeting_steps = settings.history_thin or usual
        self.thin = settings.thin or (1 if costly else 10)
        self._cheap_moves = _CHEAP_MOVES if costly and target.solved.any() and not target.solved.all() else 0
        self._crossovers = np.concatenate([np.full(kernel.FIRST_CROSSOVER, np.nan), _crossovers(settings, dimension)])

        rungs = (settings.temperatures or (8 if costly else 16)) if settings.tempered else 1
        seeds = -(-max(settings.archive_seeds or 10 * dimension, 20) // settings.chains) * settings.chains
        draws = target.draw_prior(self._stream(_ARCHIVE).random((seeds, dimension)))
        self.step = 0
        self.archive = Archive.seeded(draws, rungs, settings.chains)
        self.tuning = Tuning.untuned(rungs, len(self._crossovers), settings.gamma_levels, dimension)
        self.tuning.detour = min(2 * SHORTEST_DETOUR, self._longest_detour)
        self.warmup = Warmup.plan(settings.warmup, dimension, self.meeting_steps, 10 if rough else 1)
        self.directions = Directions.untried(dimension, self._stream(_DIRECTIONS, 0))
        self.chains = self._blank_chains()
        # The last solution at each chain's points. It can be made again, so it is no part of the state.
        self._readings: dict[int, np.ndarray] = {}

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
        # A costly solve spreads itself over threads or workers, and does best with all replicas at once.
        groups = split(len(chains), 1 if self.target.cells >= _COSTLY_CELLS else allotted_threads())
        self._readings = {chain: self._readings[chain] for chain in chains if chain in self._readings}
        return list(thread_map(lambda group: self._walk(shared, chains[group[0] : group[1]], steps), list(groups)))

    def merge(self, reports: Sequence[Report]) -> Draws:
        """Take in the reports of all chains, in chain order. Gives the new draws."""
        self.step, self.chains = reports[0].step, join([report.chains for report in reports])
        if self.step % self.meeting_steps == 0:
            self.archive.extend(self.chains.points, self.step // self.meeting_steps)
            if self.step <= self.warmup.end:
                self._adapt()
        return join([report.draws for report in reports])

    def retarget(self, target: Target) -> None:
        """Go on with a more accurate version of the target. A replica that now fails starts afresh."""
        self.target, self._readings = target, {}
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
        return {name: np.array(value) for name, value in {**arrays, "step": self.step}.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        def read(part: str, names: Any) -> dict[str, Any]:
            found = {name: np.array(arrays[f"{part}.{name}"], order="C") for name in names}
            return {name: array if array.ndim else array.item() for name, array in found.items()}

        self.step, self.chains = int(arrays["step"]), Chains(**read("chains", Chains._fields))
        for part in _PARTS:
            setattr(self, part, replace(getattr(self, part), **read(part, vars(getattr(self, part)))))
        self._readings = {}

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _cheap_directions(self) -> np.ndarray:
        return self.directions.within(~self.target.solved) & bool(self._cheap_moves)

    def _round(self) -> Round:
        settings, tuning, directions, solved = self.settings, self.tuning, self.directions, self.target.solved

        def sweep(kind_choice: np.ndarray, among: np.ndarray, allowed: np.ndarray) -> Sweep:
            table = directions.choice(among), directions.indices, directions.weights, directions.scales
            return Sweep(kind_choice, table, allowed)

        cheap = self._cheap_directions()
        sweeps = [sweep(tuning.kind_choice(settings), ~cheap, np.arange(len(solved)))]
        sweeps += [sweep(tuning.cheap_choice(settings), cheap, np.flatnonzero(~solved))] * self._cheap_moves
        detour = [*sweeps[:2] * (int(tuning.detour) - 1), sweeps[0]] if tuning.detour else []
        betas = tuning.cooled_betas(self.warmup.cooling(self.step - self.step % self.meeting_steps))
        return Round(
            self.target,
            settings,
            self.archive,
            tuning,
            betas,
            self._crossovers,
            tuning.level_choice(settings),
            sweeps,
            detour,
            0.0 if settings.tempered else np.inf,
            self.thin,
        )

    def _walk(self, shared: Round, indices: range, steps: int) -> Report:
        target, first = self.target, self.step % self.meeting_steps
        chains = Chains(*(array[indices.start : indices.stop].copy() for array in self.chains))
        _, rungs, dimension = chains.points.shape
        if np.isnan(chains.log_likelihood).any():
            start(target, chains, [self._stream(_START, chain, self.step) for chain in indices])

        if target.solved.all():
            readings = np.empty((len(indices) * rungs, 0))
        elif all(chain in self._readings for chain in indices):
            readings = np.concatenate([self._readings[chain] for chain in indices])
        else:
            readings = target.solve(chains.points.reshape(-1, dimension))[0]

        shape = (
            first + steps,
            len(shared.sweeps) + len(shared.detour),
            rungs,
            kernel.uniforms_needed(dimension, shared.settings.pairs),
        )
        streams = [self._stream(_ROUND, chain, self.step // self.meeting_steps) for chain in indices]
        for_prior = np.stack([s.random((self.meeting_steps, dimension))[first : first + steps] for s in streams], 1)
        uniforms = np.stack([stream.random(shape)[first:] for stream in streams], axis=2)
        prior_draws = target.draw_prior(for_prior.reshape(-1, dimension)).reshape(for_prior.shape)

        walk = Walk(shared, chains, readings)
        draws = walk.take(range(self.step, self.step + steps), uniforms, prior_draws)
        self._readings.update(zip(indices, np.split(walk.readings, len(indices)), strict=True))
        return Report(self.step + steps, chains, draws)

    def _adapt(self) -> None:
        settings, chains, warmup = self.settings, self.chains, self.warmup
        meeting = self.step // self.meeting_steps
        self.tuning.learn(chains, settings)
        if meeting == 1:
            self.tuning.span_ladder(chains.log_likelihood)
        if meeting % 4 == 1 or not self.warming:  # these change slowly and cost the most
            self.archive.measure()
            self.tuning.appraise(self.archive.sample(), settings)
        tallies = chains.directions.sum(axis=0)
        self.directions.learn(tallies)
        self.directions.scales = rescaled(self.directions.scales, tallies, _SLIDE_ACCEPTANCE)
        if settings.tempered and warmup.cooling(self.step) > 1:
            self.directions.breed(
                ~self._cheap_directions(), len(self.target.solved), self._stream(_DIRECTIONS, self.step)
            )
        if warmup.cooling(self.step) > 1:
            self.tuning.space_ladder(chains, 1.0 if warmup.cooling(self.step) < 3 else 0.25)
        else:
            self.tuning.swaps[:] = 0
        if self.tuning.detour:
            self.tuning.fit_detour(chains, self._longest_detour)
        for tally in (
            chains.detours,
            chains.moves,
            chains.levels,
            chains.directions,
            chains.travel,
            chains.swaps,
            chains.round_trips,
        ):
            tally[:] = 0
        if settings.warmup is None:
            warmup.watch(self.step, chains.log_prior[:, 0] + chains.log_likelihood[:, 0])
        halfway = self.step == warmup.planned // (2 * self.meeting_steps) * self.meeting_steps
        if halfway and settings.tempered and settings.temperatures is None and self.tuning.swaps.any():
            # Where solves are cheap, further rungs cost less than they bring: they fill the solver's lanes.
            per_barrier = _RUNGS_PER_BARRIER * (2.5 if self.target.cells == 1 else 1)
            self._resize(int(np.clip(1 + np.ceil(per_barrier * self.tuning.barrier), 4, _MOST_RUNGS)))
        if not self.warming:
            blank = self._blank_chains()
            self.chains = self.chains._replace(directions=blank.directions, travel=blank.travel)

    def _resize(self, rungs: int) -> None:
        self.tuning, nearest = self.tuning.resized(rungs)
        self.archive.rows, self.archive.spread = self.archive.rows[nearest], self.archive.spread[nearest]
        old, self.chains, self._readings = self.chains, self._blank_chains(), {}
        for name in ("points", "log_prior", "log_likelihood"):
            getattr(self.chains, name)[:] = getattr(old, name)[:, nearest]
        self.chains.recent[:], self.chains.outcomes[:] = old.recent, old.outcomes
        self.chains.rough_solves[:] = old.rough_solves

    def _blank_chains(self) -> Chains:
        count, (rungs, dimension) = self.settings.chains, self.tuning.worth.shape[:2]
        return Chains(
            points=np.zeros((count, rungs, dimension)),
            log_prior=np.zeros((count, rungs)),
            log_likelihood=np.full((count, rungs), np.nan),
            heading=np.zeros((count, rungs), np.int64),
            moves=np.zeros((count, *self.tuning.moves.shape)),
            levels=np.zeros((count, *self.tuning.levels.shape)),
            directions=np.zeros((count, len(self.directions.scales) * self.warming, 3)),
            travel=np.zeros((count, rungs, dimension * self.warming, dimension)),
            swaps=np.zeros((count, rungs - 1, 2)),
            detours=np.zeros((count, rungs, 1, 3)),
            rough_solves=np.zeros(count, np.int64),
            round_trips=np.zeros(count, np.int64),
            recent=np.zeros(count),
            outcomes=np.zeros((count, len(self.target.causes)), np.int64),
        )


_PARTS = ("archive", "tuning", "directions", "warmup")


def _crossovers(settings: Settings, dimension: int) -> np.ndarray:
    """nCR evenly spaced values if it is given; else moves of 1, about 2, 4, 8, ... and all coordinates."""
    if settings.crossovers:
        return np.arange(1, settings.crossovers + 1) / settings.crossovers
    counts = [*(2**power for power in range(1, (dimension - 1).bit_length())), dimension]
    return np.array(counts) / dimension

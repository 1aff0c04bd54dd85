"""Tempered DREAM(ZS): chains walk apart for a round of steps, and then synchronise to share what they have found.

A chain's random numbers follow from the seed, its index and the round alone, and what chains share changes only
between rounds. So the draws do not depend on who advances which chain, nor on where a run is interrupted.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcmm.pool import allotted_threads, split, thread_map
from hpcmm.sampler import checkpoint
from hpcmm.sampler.adaptation.arrival import Modes, arrived
from hpcmm.sampler.adaptation.schedule import adapted, with_patience
from hpcmm.sampler.metropolis import Metropolis
from hpcmm.sampler.moves.base import uniforms_needed
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.rounds import Round
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.starting import Earlier, first_state, rescored, start
from hpcmm.sampler.state import Draws, Outcome, Record, Report, combined
from hpcmm.sampler.surrogate_transition import Workers, transition
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.target import Target
from hpcmm.sampler.travel import travel
from hpcmm.sampler.uniforms import uniforms_from
from hpcmm.sampler.walk import walk

_ARCHIVE, _START, _ROUND, _ADAPTATION, _TRANSITION, _TRAJECTORY, _LENGTH, _ARRIVAL, _PATIENCE = range(9)


class Sampler:
    """Holds the whole `state` of a run. Any process may `advance` any chains; all must then `merge`."""

    def __init__(
        self,
        target: Target,
        settings: Settings,
        seed: int,
        earlier: Earlier | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._workers = workers
        self.target, self.settings, self.seed, self.plan = target, settings, seed, Plan(target, settings)
        self.state = first_state(target, self.plan, self._stream(_ARCHIVE), self._stream(_ADAPTATION, 0), earlier)
        # The last solution at each chain's points. It can be made again, so it is no part of the state.
        self._readings: dict[int, np.ndarray] = {}

    @property
    def step(self) -> int:
        return self.state.step

    @property
    def steps_left_in_round(self) -> int:
        return self.plan.round_steps - self.step % self.plan.round_steps

    @property
    def warming(self) -> bool:
        """Whether the next draws belong to warm-up."""
        return self.step < self.state.warmup.end

    @property
    def wants_modes(self) -> bool:
        """Whether it is time to `arrive`."""
        warmup = self.state.warmup
        return (
            self.settings.tempered
            and not warmup.has_modes
            and 0 < self.step == warmup.step_at(2, self.plan.round_steps)
        )

    @property
    def is_about_to_jump(self) -> bool:
        """Whether the next step is a long one."""
        return bool(self.state.tuning.trajectories.length) and self.step == self.state.tuning.trajectories.next_jump

    def has_trajectory(self, steps: int) -> bool:
        """Whether any of so many next steps has one."""
        return any(map(self.state.tuning.trajectories.is_due, range(self.step, self.step + steps)))

    def advance(self, chains: range, steps: int) -> list[Report]:
        """Take at most `steps_left_in_round` steps with these chains, on the allotted threads.

        All of a team make the same call, for one chain, and get the same report.
        """
        if not 0 < steps <= self.steps_left_in_round:
            raise ValueError(f"cannot take {steps} steps with {self.steps_left_in_round} left in the round")
        if not chains:
            return []
        shared = Round(self.plan, self.state)
        # Costly solves and surrogate transitions spread themselves over threads or workers.
        groups = split(len(chains), 1 if self.plan.costly else allotted_threads())
        self._readings = {chain: self._readings[chain] for chain in chains if chain in self._readings}
        return list(thread_map(lambda group: self._walk(shared, chains[group[0] : group[1]], steps), list(groups)))

    def merge(self, reports: Sequence[Report], steps: int) -> Draws:
        """Take in the reports of all chains on these steps, in chain order. Gives the new draws."""
        (chains, counts, draws), tallies = combined(reports)
        tallies.add(self.state.tallies)
        state = self.state._replace(step=self.step + steps, chains=chains, tallies=tallies, counts=counts)
        number, rest = divmod(state.step, self.plan.round_steps)
        if not rest:
            state = state._replace(archive=state.archive.extended(chains.points, number))
            state = adapted(state, self.plan, self.target, self._stream(_ADAPTATION, state.step))
        self.state, self._readings = state, self._readings if state.chains is chains else {}
        return draws

    def run_round(self) -> Draws:
        """Advance all chains here, to the end of the round."""
        steps = self.steps_left_in_round
        return self.merge(self.advance(range(self.settings.chains), steps), steps)

    def arrive(self, modes: Modes) -> None:
        """Move the chains to these modes, and go through the second half of warm-up."""
        rng = self._stream(_ARRIVAL, self.step)
        self.state, self._readings = arrived(self.state, modes, self.plan, self.target, rng), {}

    def retarget(self, target: Target, workers: Workers | None = None) -> None:
        """Go on with a more accurate version of the target."""
        self.target, self._workers, self._readings = target, workers, {}
        state = self.state._replace(chains=rescored(target, self.state.chains))
        self.state = with_patience(state, self.plan, target, self._stream(_PATIENCE, self.step))

    def statistics(self) -> dict[str, Any]:
        """Counts for the whole run; and rates for each rung since warm-up, or lately while in it."""
        tallies, counts, tuning = self.state.tallies, self.state.counts, self.state.tuning
        moves, swaps = tallies.moves, tallies.swaps
        if self.warming:
            moves, swaps = tuning.memory.moves, tuning.memory.swaps[:-1]
        moves = moves[:, [not move.cheap for move in self.plan.moves]].sum(axis=1)
        outcomes = counts.outcomes.sum(axis=0).tolist()
        return {
            "evaluations": sum(outcomes),
            "surrogate_evaluations": int(counts.surrogate_solves.sum()),
            "failures": {cause: n for cause, n in zip(self.target.causes[1:], outcomes[1:], strict=True) if n},
            "betas": tuning.betas.tolist(),
            "acceptance": (moves[:, ACCEPTED] / np.maximum(moves[:, TRIED], 1)).tolist(),
            "swap_rates": (swaps[:, ACCEPTED] / np.maximum(swaps[:, TRIED], 1)).tolist(),
            "trajectory_length": tuning.trajectories.length,
            **({"accepted_jumps": tuning.trajectories.accepted_jumps} if self.plan.has_trajectories else {}),
            "round_trips": int(tallies.round_trips.sum()),
        }

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Copies of all that `restore` needs."""
        return checkpoint.to_arrays(self.state, [move.name for move in self.plan.moves])

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        names = [move.name for move in self.plan.moves]
        self.state, self._readings = checkpoint.from_arrays(arrays, self.state, names), {}

    def _stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(self._seed(*key))

    def _seed(self, *key: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=key)

    def _walk(self, shared: Round, indices: range, steps: int) -> Report:
        def own(record: Record) -> Record:
            return type(record)(*(array[indices.start : indices.stop].copy() for array in record))

        target, state, round_steps = self.target, self.state, self.plan.round_steps
        chains, tallies, counts = own(state.chains), state.tallies.blank(), own(state.counts)
        (number, first), (_, rungs, dimension) = divmod(state.step, round_steps), chains.points.shape
        if np.isnan(chains.log_likelihood).any():
            start(target, chains, counts.outcomes, [self._stream(_START, chain, state.step) for chain in indices])

        if target.solved.all() and not self.plan.shifts_thresholds:
            readings = np.empty((len(indices) * rungs, 0))
        elif all(chain in self._readings for chain in indices):
            readings = np.concatenate([self._readings[chain] for chain in indices])
        else:
            readings = target.solve(chains.points.reshape(-1, dimension))[0]

        shape = rungs, uniforms_needed(dimension, self.settings.pairs)
        streams = [self._stream(_ROUND, chain, number) for chain in indices]
        for_prior = np.stack([s.random((round_steps, dimension))[first : first + steps] for s in streams], 1)
        drawn = target.priors.draw(for_prior.reshape(-1, dimension))
        prior_draws = np.column_stack([drawn, target.priors.log_density(drawn)]).reshape(steps, len(indices), -1)
        uniforms = uniforms_from(streams, shape, first * len(shared.sweeps))

        walker = Metropolis(shared, target, chains, readings, counts.outcomes)

        def on_surrogate(step: int, numbers: np.ndarray, prior_draw: np.ndarray) -> np.ndarray:
            seeds = [self._seed(_TRANSITION, chain, step) for chain in indices]
            return transition(walker, self._workers, seeds, numbers, prior_draw, tallies, counts)

        def far_move(step: int) -> None:
            if shared.tuning.trajectories.is_due(step):
                length = round(shared.tuning.trajectories.length * self._stream(_LENGTH, step).uniform(0.5, 1.5))
                own = [self._seed(_TRAJECTORY, chain, step) for chain in indices]
                travel(walker, own, length, step == shared.tuning.trajectories.next_jump, tallies)

        taken = range(state.step, state.step + steps)
        draws = walk(walker, taken, uniforms, prior_draws, on_surrogate, far_move, tallies, counts)
        self._readings.update(zip(indices, np.split(readings[walker.holders], len(indices)), strict=True))
        return Report(Outcome(chains, counts, draws), tallies)

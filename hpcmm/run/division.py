"""Which chains a rank advances, and how the ranks' reports become one."""

import numpy as np

from hpcmm.cluster.exchange import Exchange, teams_of
from hpcmm.pool import split
from hpcmm.sampler.state import Report, leaves, refilled
from hpcmm.sampler.tallies import Tallies


class Division:
    """Each rank gets some `chains`. If there are more ranks, each chain gets a `team`, whose first reports for it."""

    def __init__(self, everyone: Exchange, count: int) -> None:
        self._everyone, rank, size = everyone, everyone.rank, everyone.size
        if size <= count:
            parts = [range(*part) for part in split(count, size)]
            self.chains, self.team, self._reported = parts[rank], Exchange(), np.array(list(map(len, parts)))
        else:
            chain, self.team = everyone.team_among(count)
            self.chains = range(chain, chain + 1)
            self._reported = np.isin(np.arange(size), [team[0] for team in teams_of(size, count)]).astype(int)

    def synchronised(self, own: Report, note: list[float]) -> tuple[Report, np.ndarray]:
        """The report of all chains; and the largest of all ranks' numbers at each place of their notes."""
        count = self._reported[self._everyone.rank]
        notes = np.tile(np.max(self.team.gather(note), axis=0), (count, 1))
        arrays = [notes, *(array[:count] for _, array in leaves(own.outcome))]
        notes, *arrays = self._everyone.concatenate(arrays, self._reported)
        tallies = Tallies(*self._everyone.total(own.tallies if count else own.tallies.blank()))
        return Report(refilled(own.outcome, iter(arrays)), tallies), notes.max(axis=0)

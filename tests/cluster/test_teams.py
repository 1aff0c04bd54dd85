"""Ranks that are left over help with the pieces of work that there are."""

import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpcmm
from hpcmm.network import Network, Reaction
from hpcmm.team import ALONE, working_as

PROGRAM = """
from hpcmm.cluster import world
from hpcmm.cluster.crew import Crew
from hpcmm.pool import Interruption, heed_interruption
from hpcmm.team import by_rows, current_team

everyone = world()

def helpers(item):
    heed_interruption()
    rows, ranks = by_rows(lambda rows: heed_interruption() or ([rows.start], [everyone.rank]), 9)
    return item, current_team().size, list(ranks)

assert Crew(everyone).map(helpers, "ab") == [("a", 2, [0, 1]), ("b", 3, [2, 3, 4])]
assert Crew(everyone).map(helpers, "ab", helped=False) == [("a", 1, [0]), ("b", 1, [1])]
assert [ranks for *_, ranks in Crew(everyone).map(helpers, range(7))] == [[0], [1], [2], [3], [4], [0], [1]]
try:
    Crew(everyone, lambda: "SIGINT" if everyone.rank == 3 else None).map(helpers, "ab")
except Interruption:
    print(sum(everyone.gather(1)), end="", flush=True)
everyone.disband()
"""


def test_teams_within_a_team_share_work_and_break_off_together(offline):
    done = offline.run("mpiexec", "-n", 5, sys.executable, "-c", PROGRAM, env={"HPCMM_THREADS": "1"})
    assert (done.returncode, done.stdout) == (0, "55555"), done.stderr


class InTurn:
    def __init__(self, size):
        self.size, self.most_items = size, 0

    def map(self, function, items, helped=True):
        self.most_items = max(self.most_items, len(items))
        with working_as(InTurn(self.size // len(items)) if helped else ALONE):
            return list(map(function, items))


@pytest.fixture(scope="module")
def target():
    """Two experiments, of seven cells and of one."""
    model = Network({"A": "A0"}, {"k": 1.0, "A0": 2.0}, (Reaction(("*", "k", "A", "A"), {"A": -1.0}),))
    data = {"time": "time", "observable": "A", "sd": 0.1}
    doses = {"file": pd.DataFrame({"time": 1, "dose": range(1, 8), "value": 0.5}), "set": {"A0": "dose"}}
    fed = {"file": pd.DataFrame({"time": [1, 2], "value": 0.5}), "condition": "fed"}
    return hpcmm.build(
        model=model,
        parameters={"k A0": {"prior": "log-normal", "sd_log10": 0.5}},
        conditions={"fed": {"changes": [{"time": 0.5, "add": {"A": 1}}]}},
        data={"doses": data | doses, "fed": data | fed},
    ).target()


@settings(max_examples=20)
@given(st.integers(2, 40), st.integers(4, 30))
def test_a_team_changes_no_bit_of_a_solve_or_a_gradient(target, members, count):
    points = target.priors.draw(np.random.default_rng(count).random((count, 2)))
    expected = *target.solve(points), *target.derivatives(points)
    with working_as(team := InTurn(members)):
        solved = target.solve(points)
        assert team.most_items == min(members, count * 8 // 16)
        for found, wanted in zip((*solved, *target.derivatives(points)), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)

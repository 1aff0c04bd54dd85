import numpy as np
import pandas as pd
import pytest

from hpcmm.network import Network, Reaction


@pytest.fixture(scope="session")
def chain():
    """A -> B at k1, and B -> nothing at k2. `growth` makes A explode in finite time."""
    reactions = (
        Reaction(("*", "k1", "A"), {"A": -1.0, "B": 1.0}),
        Reaction(("*", "k2", "B"), {"B": -1.0}),
        Reaction(("*", "growth", "A", "A"), {"A": 1.0}),
    )
    parameters = {"k1": 1.0, "k2": 1.0, "growth": 0.0, "idle": 1.0}
    return Network({"A": 100.0, "B": 30.0}, parameters, reactions, {"total": ("+", "A", "B")}, ("A", "B"))


@pytest.fixture(scope="session")
def cells():
    """Snapshots of the chain at k1 = 0.6 and k2 = 0.2, from its closed form."""

    def draw(time, count=2000, noise=0.0, seed=0, b=None):
        random = np.random.default_rng([seed, round(100 * time)])
        a, drawn = random.lognormal([4.6, 3.4], [0.3, 0.4], (count, 2)).T
        first, second = np.exp(-0.6 * time), np.exp(-0.2 * time)
        later = {"A": a * first, "B": (drawn if b is None else b) * second + 1.5 * a * (second - first)}
        return pd.DataFrame(later) * random.lognormal(0, noise, (count, 2))

    return draw


@pytest.fixture
def scenario(chain, cells):
    def make(times=(0, 1), tables=None, **changes):
        tables = [cells(time) for time in times] if tables is None else tables
        return {
            "model": chain,
            "snapshots": [{"time": time, "file": table} for time, table in zip(times, tables, strict=True)],
            "candidates": {
                "wrong": {"fit": ["k1"], "set": {"k2": "k1"}},
                "right": {"fit": ["k1"], "set": {"k2": "k1 / 3"}},
                "free": {"fit": ["k1", "k2"]},
            },
            "resamples": 0,
        } | changes

    return make

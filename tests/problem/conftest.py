import pytest

from hpcmm.network import Network, Reaction


@pytest.fixture(scope="session")
def conversion():
    """A -> B at rate k, so that B = A_0 (1 - exp(-k t))."""
    return Network({"A": "A_0", "B": 0.0}, {"k": 0.5, "A_0": 10.0}, (Reaction(("*", "k", "A"), {"A": -1.0, "B": 1.0}),))

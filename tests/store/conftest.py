import pandas as pd
import pytest

from hpcmm.network import Network, Reaction


@pytest.fixture(scope="session")
def decay():
    """A scenario in which A decays from 10 at the rate 0.1. Keywords go to its data set."""
    network = Network({"A": "A0"}, {"k": 0.1, "A0": 10.0}, (Reaction(("*", "k", "A"), {"A": -1.0}),))
    table = pd.DataFrame({"time": [0, 5, 10, 20], "value": [10, 6.07, 3.68, 1.35]})

    def scenario(**keys):
        data = {"file": table, "time": "time", "observable": "A"} | ({} if "kind" in keys else {"sd": 0.5}) | keys
        return {
            "model": network,
            "parameters": {"k": {"prior": "log-normal", "sd_log10": 1}},
            "sampler": {"warmup": 100, "temperatures": 3},
            "data": {"a": data},
        }

    return scenario

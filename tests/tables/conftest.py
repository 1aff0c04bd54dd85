import pytest

import hpcmm
from hpcmm.network import Network, Reaction


@pytest.fixture
def sodium(tmp_path):
    """Builds a problem in which Na falls as 10 exp(-0.1 t), from data sets whose `file` is a table's text."""
    model = Network({"Na": 10.0}, {"k": 0.1}, (Reaction(("*", "k", "Na"), {"Na": -1.0}),), {}, ("Na",))

    def build(*data_sets, time_unit=None, **keys):
        data = {}
        for number, spec in enumerate(data_sets):
            (path := tmp_path / f"table{number}.csv").write_text(spec["file"], encoding="utf-8")
            data[f"set{number}"] = spec | {"file": path}
        simulation = {"time_unit": time_unit, "duration": 60, "rtol": 1e-8}
        return hpcmm.build(model=model, data=data, simulation=simulation, **keys)

    return build

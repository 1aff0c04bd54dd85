import pandas as pd
import pytest

import hpcmm
from hpcmm.network import Network, Reaction, parse

WIDE = {"prior": "log-normal", "sd_log10": 0.3}


def problem(rate, parameters, **data):
    reactions = (Reaction(parse(rate), {"A": -1.0}), Reaction(parse("elsewhere * A"), {"B": 1.0}))
    names = ("k", "a", "b", "elsewhere", "late")
    table = pd.DataFrame({"time": [1, 2, 3, 4], "value": [0.6, None, 0.2, 0.1]})
    return hpcmm.build(
        model=Network({"A": 1.0, "B": 0.0}, dict.fromkeys(names, 0.5), reactions),
        parameters=parameters,
        data={"decay": {"file": table, "time": "time", "observable": "A", **data}},
    )


def test_names_the_parameters_that_the_data_cannot_inform():
    rate = "k * A + a * b * A^2 + if(time > 100, late, 0)"
    found = hpcmm.check(problem(rate, {"k a b elsewhere late": WIDE}), draws=20)
    assert found.uninformed.keys() == {"a", "b", "elsewhere", "late"}
    assert "same effect as b" in found.uninformed["a"]
    assert "nothing that is measured" in found.uninformed["elsewhere"]
    assert "changed no reading" in found.uninformed["late"]
    assert "3 rows fitted, 1 without a value" in str(found)
    assert 0 < found.seconds[0] < found.seconds[1]
    assert f"it can use {found.cores} core" in str(found)


def test_counts_failed_draws_by_cause():
    found = hpcmm.check(problem("sqrt(k) * A", {"k": {"prior": "uniform", "lower": -1, "upper": 1}}), draws=200)
    assert found.failures == {"not_finite": pytest.approx(100, abs=25)}
    assert "has no likelihood" in found.warnings[0]
    assert not found.uninformed


def test_refuses_what_cannot_run():
    with pytest.raises(hpcmm.InputError, match="none of 10 draws"):
        hpcmm.check(problem("sqrt(-k) * A", {"k": WIDE}), draws=10)
    with pytest.raises(hpcmm.InputError, match="nothing to sample"):
        hpcmm.check(problem("k * A", {}, sd=0.1))


def test_checks_a_selection(scenarios):
    found = hpcmm.check(scenarios / "snapshots" / "medium.toml")
    assert [line.split(":")[0] for line in found.sections["Candidates"]] == ["small", "medium", "large"]

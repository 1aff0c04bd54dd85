"""Comparisons against the closed-form courses A = exp(-k t) and B = 1 - A."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import hpcmm
from hpcmm.errors import InputError
from hpcmm.network import Network, Reaction
from tests.support.ranks import MODEL

SCENARIO = {
    "model": MODEL,
    "simulation": {"rtol": 1e-9, "duration": 8, "points": 2001, "time_unit": "min"},
    "conditions": {"wt": {}, "ko": {"scale": {"k": 0.5}}},
}


def b(time, k=0.5):
    return 1 - np.exp(-k * time)


def chance(difference, tolerance=0.2, confidence=0.98):
    return (1 - confidence) / 2 + confidence * norm.cdf(difference / tolerance)


def build(file, scenario=SCENARIO, **keys):
    file = pd.DataFrame(file) if isinstance(file, list) else file
    return hpcmm.build(scenario, data={"d": {"kind": "comparison", "file": file, **keys}})


def probability(file, scenario=SCENARIO, **keys):
    return np.exp(hpcmm.evaluate(build(file, scenario, **keys)).log_likelihood[0])


@pytest.mark.parametrize(
    ("row", "difference"),
    [
        ({"right": 0.5, "time": 2}, b(2) - 0.5),
        ({"right": "A", "time": "120 s", "relation": "Lower than"}, 1 - 2 * b(2)),
        ({"left_condition": "WT", "right condition": "ko", "time": 3}, b(3) - b(3, 0.25)),
        ({"left_time": 1, "right_time": 4, "condition": "ko"}, b(1, 0.25) - b(4, 0.25)),
        ({"left": 0.9, "right": "B", "time": "inf"}, -0.1),
        ({"left_rate": 2, "right_rate": 1, "time": 0.5}, b(0.5, 2) - b(0.5, 1)),
        ({"right": 0.3, "time": "always", "from": 1, "to": 3}, b(1) - 0.3),
        ({"right": 0.9, "time": "Once", "to": 3}, b(3) - 0.9),
        ({"right": 0.9, "time": "always", "relation": "<"}, 0.9 - b(8)),
        ({"left_condition": "wt", "right_condition": "ko", "time": "once"}, 0.25),
        ({"right": 0.5, "time": "A = 0.4"}, 0.1),
        ({"right": 0.5, "time": "always", "relation": "<", "from": 0.5, "to": "A=0.6"}, 0.1),
        ({"right": 1.2, "time": "rises_to", "level": 0.5, "read": "time"}, 2 * np.log(2) - 1.2),
        ({"right": 1.2, "time": "rises to", "level": 2, "read": "time"}, np.inf),
        ({"right": "B", "left_time": "peak", "right_time": 2, "left_condition": "ko"}, b(8, 0.25) - b(2)),
    ],
)
def test_each_form_gives_its_difference(row, difference):
    keys = {"set": {"k": "rate"}} if "left_rate" in row else {}
    found = probability([{"left": "B", "relation": ">"} | row], tolerance=0.2, **keys)
    assert found == pytest.approx(chance(difference), abs=1e-4)


def test_three_outcomes_share_the_margin():
    row, difference = {"left": "B", "right": 0.5, "time": 2}, b(2) - 0.5
    seen = np.diff(norm(difference, 0.2).cdf([-np.inf, -0.1, 0.1, np.inf]))
    for relation, share in zip(("<", "no clear difference", "higher"), seen, strict=True):
        found = probability([row | {"relation": relation}], tolerance=0.2, margin=0.1, confidence=0.94)
        assert found == pytest.approx(0.02 + 0.94 * share)


def test_no_difference_at_any_time_goes_by_the_widest_gap():
    row = {"left": "B", "relation": "=", "left_condition": "ko", "right_condition": "wt", "time": "always"}
    assert probability([row], tolerance=0.2, margin=0.1) == pytest.approx(chance(0.1 - 0.25), abs=1e-5)


def test_the_default_tolerance_is_a_share_of_each_quantity():
    rows = [
        {"left": left, "relation": ">", "right": right, "time": 2} for left, right in (("B", 0.6), ("1e6 * B", 6e5))
    ]
    assert probability(rows) == pytest.approx(chance(b(2) - 0.6, 0.05 * b(2)) ** 2)
    assert build(rows).names == ("d_tolerance",)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("B > 0.5 at 2 confidence 0.9 tolerance 0.1", chance(b(2, 0.25) - 0.5, 0.1, 0.9)),
        ("wt.B>0.5 AT time = 2\tpmin 0.01 pmax 0.9 tolerance 0.1 # seen", 0.01 + 0.89 * norm.cdf((b(2) - 0.5) / 0.1)),
        ("B < 2 always confidence 0.98", 0.99),
        ("B > 0 always confidence 0.98", 0.01),
        ("B >= 0 always confidence 0.98", 0.99),
        ("B < wt.B between 1, 2 confidence 0.98 tolerance 0.2", chance(b(1) - b(1, 0.25))),
        ("0.5 < B once between 1,4 confidence 0.98 tolerance 0.2", chance(b(4, 0.25) - 0.5)),
        ("B at 4 > wt.B at A=0.5 confidence 0.98 tolerance 0.2", chance(b(4, 0.25) - 0.75)),
        ("B > 0.4 at wt.A=0.25 before confidence 0.98 tolerance 0.2", chance(0.1)),
        ("B > 5 at A=7 confidence 0.98", 1),
        ("B > 0.5 at 4 weight 3 altpenalty A<1 min 2", chance(b(4, 0.25) - 0.5, 0.05 * b(4, 0.25))),
        ("B > 0.5 at 4 logit scale 0.1", norm.cdf((b(4, 0.25) - 0.5) / 0.16)),
    ],
)
def test_a_property_file_is_of_the_condition_that_it_is_named_after(line, expected, tmp_path):
    (path := tmp_path / "ko.prop").write_text(f"# made up\n\n{line}\n")
    assert probability(path) == pytest.approx(expected, abs=2e-3)
    assert any("penalty" in note for note in build(path).datasets["d"].table.notes) == ("weight" in line)


def test_every_crossing_counts_by_the_worst(tmp_path):
    swing = Network({"x": 1.0, "y": 0.0}, {}, (Reaction("y", {"x": -1.0}), Reaction("x", {"y": 1.0})))
    (path := tmp_path / "p.prop").write_text("y > 0 at x=0.5 everytime confidence 0.98 tolerance 1")
    found = probability(path, {"model": swing, "simulation": SCENARIO["simulation"]})
    assert found == pytest.approx(chance(-(0.75**0.5), 1), abs=1e-4)


def test_a_property_file_follows_its_models_simulations(tmp_path):
    (model := tmp_path / "m.bngl").write_text(
        """begin model
begin parameters
k 0.5
end parameters
begin seed species
A() 1
end seed species
begin observables
Molecules A A()
end observables
begin reaction rules
A() -> 0 k
end reaction rules
end model
generate_network()
simulate({method=>"ode",t_end=>4,suffix=>"wt"})
resetConcentrations()
setParameter("k",0.25)
simulate({method=>"ode",t_end=>4,suffix=>"mut"})
resetConcentrations()
parameter_scan({parameter=>"k",par_scan_vals=>[0.1,1,3],method=>"ode",t_end=>2,suffix=>"doses"})
"""
    )
    lines = {"mut": ("A > wt.A at 4", np.exp(-1) - np.exp(-2)), "wt": ("A > 0.1 always", np.exp(-2) - 0.1)}
    lines |= {"doses": ("A < 0.5 between 1, k=3", 0.5 - np.exp(-2))}
    for name, (line, difference) in lines.items():
        (path := tmp_path / f"{name}.prop").write_text(f"{line} confidence 0.98 tolerance 0.2")
        assert probability(path, {"model": model}) == pytest.approx(chance(difference), abs=1e-3)
        written = hpcmm.init(model, path, out=tmp_path / f"{name}.toml")
        assert np.exp(hpcmm.evaluate(written).log_likelihood[0]) == pytest.approx(chance(difference), abs=1e-3)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"relation": "up?"}, "row 1, column 'relation'.*Write >"),
        ({"right": None}, "both sides are the same"),
        ({"time": None}, "row 1: say when"),
        ({"left": 1}, "nothing of the model"),
        ({"left": "C"}, "row 1.*no observable, species or parameter 'C'"),
        ({"condition": "mut"}, "row 1.*no condition 'mut'"),
        ({"time": "soon"}, "row 1, column 'time'"),
        ({"to": 3}, "go with always or once"),
        ({"time": "always", "left_time": 2}, "of both sides"),
        ({"time": "once", "from": 3, "to": 1}, "must come before"),
        ({"confidence": 98}, "Give a probability"),
    ],
)
def test_a_bad_row_is_named(row, words):
    with pytest.raises(InputError, match=words):
        build([{"left": "B", "relation": ">", "right": 0.5, "time": 1} | row])


def test_a_bad_property_is_named(tmp_path):
    (path := tmp_path / "p.prop").write_text("B > 1 at 2\nB > 1 sometimes\n")
    with pytest.raises(InputError, match=r"p\.prop, line 2"):
        build(path)

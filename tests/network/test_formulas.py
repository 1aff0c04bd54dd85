import json
import math

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from hpcmm import InputError
from hpcmm.network import Network, Reaction, parse
from hpcmm.network.formula import evaluate, from_json
from hpcmm.network.model import MAX_SPECIES
from hpcmm.network.symbolic import from_sympy

VALUES = {"x": 0.7, "y": 2.5}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("8 - 2 - 1", 5),
        ("8 / 2 / 2", 2),
        ("8 / 2 * 2", 8),
        ("2^3^2", 512),
        ("-2^2", -4),
        ("2**-1", 0.5),
        ("1e-3 * .5e1", 0.005),
        ("x < y && !(y <= x) || 0", 1),
        ("x != x", 0),
        ("if(x > y, 1, 2)", 2),
        ("piecewise(1, x > 1, 2, x > 0.5, 3)", 2),
        ("min(3, x, y) + max(x, y)", 3.2),
        ("mod(-1, 3) + ceil(x) + floor(-x) + sign(-y)", 1),
        ("log10(1000) + log2(8) + ln(exp(1)) + sqrt(`y` * 10)", 12),
    ],
)
def test_grammar(text, expected):
    assert evaluate(parse(text), VALUES) == pytest.approx(expected)


@pytest.mark.parametrize(
    "name", [a + f + h for a in ("", "a") for f in ("sin", "cos", "tan", "sec", "csc", "cot") for h in ("", "h")]
)
def test_trigonometry_agrees_with_sympy(name):
    exact = getattr(sympy, name)
    point = next(p for p in (0.4, 1.7) if exact(p).is_real)
    assert evaluate(parse(f"{name}(x)"), {"x": point}) == pytest.approx(float(exact(point)))


def _extend(inner):
    binary = st.tuples(inner, st.sampled_from(["+", "-", "*", "/"]), inner).map(" ".join)
    return binary | inner.map("({})".format) | inner.map("-{}".format) | inner.map("abs({})**2".format)


@given(st.recursive(st.sampled_from(["x", "y", "3.25", "0.125"]), _extend, max_leaves=10))
def test_arithmetic_agrees_with_sympy_and_survives_json(text):
    exact = sympy.sympify(text)
    expected = exact.subs(VALUES)
    formula = parse(text)
    assert from_json(json.loads(json.dumps(formula))) == formula
    if expected.is_finite:
        assert evaluate(formula, VALUES) == pytest.approx(float(expected), abs=1e-9)
        assert evaluate(from_sympy(exact, "test"), VALUES) == pytest.approx(float(expected), abs=1e-9)


@given(st.text("xy12.e+-*/^()<>=!&|,` minf", max_size=12))
def test_any_text_is_a_formula_or_bad_input(text):
    try:
        formula = parse(text, "here")
    except InputError as error:
        assert str(error).startswith("here: ")
    else:
        assert isinstance(formula, float | str | tuple)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found the end"),
        ("2 x", "found 'x'"),
        ("x.real", "found '.'"),
        ("expp(x)", "Did you mean 'exp'"),
        ("exp(x, y)", "does not take 2"),
        ("0 < x < 1", "do not chain"),
        ("(" * 500 + "x" + ")" * 500, "nested"),
        ("x" + "/x" * 500, "nested"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_long_sum_is_fine():
    assert evaluate(parse(" + ".join(["x"] * 3000)), {"x": np.ones(2)}).tolist() == [3000, 3000]


def test_network_checks_names_circles_and_size():
    decay = (Reaction(parse("k * A"), {"A": -1.0}),)
    network = Network({"A": 1.0}, {"k": math.pi}, decay)
    assert Network.from_json(network.to_json()) == network
    with pytest.raises(InputError, match="'k'"):
        Network({"A": 1.0}, {}, decay)
    with pytest.raises(InputError, match="defined by each other"):
        Network({"A": 1.0}, {}, decay, {"k": "j", "j": "k"}).expand("k")
    with pytest.raises(InputError, match="the limit is 2,000"):
        Network({f"s{i}": 0.0 for i in range(MAX_SPECIES + 1)}, {}, ())

"""Blots, fold changes and monotone readouts against SciPy, through whole scenarios."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.interpolate import PPoly

import hpcmm
from hpcmm.errors import InputError
from tests.support.ranks import MODEL

TIMES = np.tile([0.5, 1, 2, 4, 8], 2)
SIGNAL = 1 - np.exp(-0.5 * TIMES)
GEL = np.repeat([0, 1], 5)
TABLE = pd.DataFrame(
    {
        "t": TIMES,
        "gel": np.repeat(["Gel 1", "B"], 5),
        "value": [0.6, 1.1, 1.3, 2.2, 1.9, 2.0, 2.1, 4.5, 5.2, 6.1],
        "actin": [1.0, 1.3, 0.8, 1.2, 0.9, 30, 22, 35, 27, 33],
    }
)
BLOT = {"kind": "blot", "gel_column": "gel", "scale": [2, 6], "background": [0.1, 0.3], "sd": 0.2}
FOLD = {"kind": "fold-change", "gel_column": "gel", "reference": {"t": 0.5}, "background": [0.05, 0.1], "sd": 0.2}
MEANS = np.array([2, 6])[GEL] * SIGNAL + np.array([0.1, 0.3])[GEL]
FOLD_MEANS = SIGNAL / SIGNAL.max() + np.array([0.05, 0.1])[GEL]


def problem(keys, table=TABLE, **more):
    data = {"file": table, "time": "t", "observable": "B"} | keys
    return hpcmm.build(model=MODEL, simulation={"rtol": 1e-9}, data={"d": data}, **more)


def score(keys, table=TABLE):
    return hpcmm.evaluate(problem(keys, table)).log_likelihood[0]


def test_each_gel_has_its_scale_and_background():
    assert score(BLOT) == pytest.approx(stats.lognorm(0.2, scale=MEANS).logpdf(TABLE.value).sum())
    assert problem({"kind": "blot", "gel_column": "gel"}).names == tuple(
        f"d_{name}" for name in ("scale_Gel_1", "scale_B", "background_Gel_1", "background_B", "sd")
    )


def test_saturation_bends_and_a_limit_censors():
    bands = stats.lognorm(0.2, scale=MEANS * 9 / (9 + MEANS))
    expected = np.where(TABLE.value >= 5, bands.logsf(5), bands.logpdf(TABLE.value)).sum()
    assert score(BLOT | {"saturation": 9, "upper_limit": 5}) == pytest.approx(expected)


def test_a_band_below_zero_is_fainter_than_the_rest_of_its_gel():
    table, bands = TABLE.assign(value=np.where(np.arange(10) == 5, -0.2, TABLE.value)), stats.lognorm(0.2, scale=MEANS)
    expected = np.where(table.value < 0, bands.logcdf(2.1), bands.logpdf(TABLE.value)).sum()
    assert score(BLOT, table) == pytest.approx(expected)


def test_a_loading_control_is_the_normal_conditional_on_it():
    offsets = np.log(TABLE.actin) - np.log(TABLE.actin).groupby(GEL).transform("mean")
    lanes = (offsets**2).sum() / 8 - 0.1**2
    joint = stats.multivariate_normal(cov=[[lanes + 0.2**2, lanes], [lanes, lanes + 0.1**2]])
    residuals = np.log(TABLE.value / (np.array([2, 6])[GEL] * SIGNAL))
    expected = joint.logpdf(np.column_stack([residuals, offsets])) - stats.norm(0, joint.cov[1, 1] ** 0.5).logpdf(
        offsets
    )
    keys = BLOT | {"loading_column": "actin", "loading_sd": 0.1, "background": 0}
    assert score(keys) == pytest.approx((expected - np.log(TABLE.value)).sum())


def test_a_perfect_control_is_divided_out_and_a_constant_one_changes_nothing():
    loads = TABLE.actin / np.exp(np.log(TABLE.actin).groupby(GEL).transform("mean"))
    keys = BLOT | {"background": 0}
    divided = score(keys, TABLE.assign(value=TABLE.value / loads)) - np.log(loads).sum()
    assert score(keys | {"loading_column": "actin", "loading_sd": 0}) == pytest.approx(divided)
    assert score(keys | {"loading_column": "actin"}, TABLE.assign(actin=7)) == pytest.approx(score(keys))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.permutations(range(10)))
def test_ratios_share_their_reference_lanes_error(order):
    table = TABLE.assign(value=TABLE.value / TABLE.value.groupby(GEL).transform("first"))
    shared = stats.multivariate_normal(cov=0.2**2 * (np.eye(4) + 1))
    residuals = np.log(table.value.to_numpy() / FOLD_MEANS).reshape(2, 5)
    expected = shared.logpdf(residuals[:, 1:] - residuals[:, :1]).sum() - np.log(table.value).sum()
    backgrounds = FOLD["background"][:: 1 if order[0] < 5 else -1]
    assert score(FOLD | {"background": backgrounds}, table.iloc[order]) == pytest.approx(expected)


def test_saturated_ratios_integrate_over_the_scale():
    def gel(rows):
        def density(log_scale):
            bands, y = stats.lognorm(0.2, scale=FOLD_MEANS[rows] * np.exp(log_scale)), TABLE.value[rows]
            return np.where(y >= 5, bands.sf(5), bands.pdf(y)).prod() * y.iloc[0]

        return np.log(integrate.quad(density, -1, 4, points=[0.7, 1.8])[0])

    assert score(FOLD | {"upper_limit": 5}) == pytest.approx(gel(GEL == 0) + gel(GEL == 1), abs=1e-6)


def test_a_monotone_readout_is_the_integral_of_its_slopes():
    rises, knots = np.array([1.0, 0.2, 2.5, 0.4]), np.linspace(0, 1, 4) ** 2
    slopes = 2 * rises / (knots[[1, 2, 3, 3]] - knots[[0, 0, 1, 2]])
    curve = PPoly(np.array([np.diff(slopes) / np.diff(knots), slopes[:-1]]), knots).antiderivative()
    risen, keys = (
        curve((SIGNAL - SIGNAL.min()) / np.ptp(SIGNAL)),
        {"kind": "monotone", "knots": 4, "offset": 0.5, "sd": 1},
    )
    assert risen.max() == pytest.approx(rises.sum())
    for falling, means in ((False, 0.5 + risen), (True, 0.5 + rises.sum() - risen)):
        expected = stats.norm(means).logpdf(TABLE.value).sum()
        assert score(keys | {"rises": rises.tolist(), "falling": falling}) == pytest.approx(expected)


@pytest.mark.parametrize("link", ["cumulative", "adjacent"])
def test_ordinal_gels_are_data_sets_that_share_a_slope(link):
    table, keys = TABLE.assign(value=[0, 1, 1, 2, 2, 0, 0, 1, 1, 2]), {"kind": "ordinal", "categories": 3, "slope": 9}
    keys["link"], gaps = link, [[0.3, 0.4], [0.5, 0.45]]
    apart = sum(score(keys | {"gaps": gaps[gel]}, table[gel == GEL]) for gel in (0, 1))
    assert score(keys | {"gel_column": "gel", "gaps": [*gaps[0], *gaps[1]]}, table) == pytest.approx(apart)


def test_a_formula_takes_columns_at_no_further_solve():
    keys = {"observable": "B * actin + gain * t", "sd": 2}
    built = problem(keys, parameters={"gain": {"prior": "normal", "mean": 0.1, "sd": 1}})
    expected = stats.norm(SIGNAL * TABLE.actin + 0.1 * TIMES, 2).logpdf(TABLE.value).sum()
    assert hpcmm.evaluate(built).log_likelihood[0] == pytest.approx(expected)
    assert built.cells == 1
    assert not built.target().solved.any()


@pytest.mark.parametrize("target", ["A_0", "A"])
def test_a_parameter_differs_by_day(target):
    built = problem({"varies_by": {target: "gel"}, "sd": 1})
    assert built.names == tuple(f"{target}_gel_{name}" for name in ("spread", "Gel_1", "B"))
    found = hpcmm.evaluate(built, dict(zip(built.names, (0.4, 2, 6), strict=True)))
    assert found.log_likelihood[0] == pytest.approx(
        stats.norm(np.array([2, 6])[GEL] * SIGNAL).logpdf(TABLE.value).sum()
    )
    assert found.log_prior[0] == pytest.approx(
        stats.expon(0, 0.3).logpdf(0.4) + stats.lognorm(0.4).logpdf([2, 6]).sum()
    )


def test_a_gel_that_is_held_out_keeps_its_parameters():
    built = problem({"kind": "blot", "gel_column": "gel", "hold_out": {"gel": "Gel 1"}})
    assert "d_scale_Gel_1" in built.names == built.for_prediction().names
    with pytest.raises(InputError, match="a new gel"):
        built.for_prediction({"d": pd.concat([TABLE, TABLE.assign(gel="C", value=np.nan)])})


@pytest.mark.parametrize(
    ("keys", "changes", "words"),
    [
        (BLOT, {"gel": ["a"] * 9 + [None]}, "row 10, column 'gel'.*Name one"),
        (BLOT, {"gel": ["a.1"] * 5 + ["a_1"] * 5}, "differ only in their signs"),
        (BLOT | {"loading_column": "actin"}, {"actin": 0}, "row 1, column 'actin'.*above zero"),
        (FOLD, {"value": [1.0] * 5 + [np.nan] + [2.0] * 4}, "row 7.*no reference lane"),
        ({"observable": "B * actin", "normalize": "max"}, {}, "uses a column"),
    ],
)
def test_bad_tables_are_named(keys, changes, words):
    with pytest.raises(InputError, match=words):
        problem(keys, TABLE.assign(**changes))

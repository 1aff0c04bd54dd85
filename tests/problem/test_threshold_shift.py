import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import hpcmm
from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.network import Network, Reaction, parse
from hpcmm.priors.densities import Priors
from hpcmm.priors.written import make_prior
from hpcmm.scenario.schema import ParameterSpec
from hpcmm.store import RunStore

TIMES = np.linspace(0.5, 12, 24)
BANDS = np.repeat([0, 1, 0, 1, 2], [4, 1, 1, 5, 13])
WIDE = {"prior": "log-normal", "sd_log10": 0.4}


def network(*rates, **parameters):
    reactions = tuple(Reaction(parse(rate, "test"), {"A": -1.0, "B": 1.0}) for rate in rates)
    return Network({"A": "A_0", "B": 0.01}, {"A_0": 0.99, **parameters}, reactions)


def blot(**more):
    """Logistic growth in one of two rates, seen through three bands."""
    data = {"kind": "ordinal", "file": pd.DataFrame({"t": TIMES, "value": BANDS}), "time": "t", "observable": "B"}
    gaps = {"prior": "exponential", "scale": 0.25}
    return hpcmm.build(
        model=network("k * A * B", "leak * A", k=1.0, leak=0.01),
        simulation={"rtol": 1e-6},
        parameters={"k leak": WIDE},
        data={"d": data | {"categories": 3, "slope": 15, "gaps": gaps, "misclassification": 0} | more},
    )


def test_thresholds_follow_the_readings_and_come_back():
    target, points = blot().target(), np.log([[1.0, 0.01, 0.15, 0.55], [1.2, 0.01, 0.15, 0.55]])
    thresholds, (readings, _) = target.thresholds, target.solve(points)
    guide, before, after = thresholds.guide(points[0]), readings[:1], readings[1:]
    move, log_jacobian = thresholds.shift(guide, points[:1, 2:], before, after)
    back, log_back = thresholds.shift(guide, points[:1, 2:] + move, after, before)
    assert (back, log_back) == (pytest.approx(-move), pytest.approx(-log_jacobian))
    start, stayed = target.score(points, readings)[0]
    followed = target.score(points[1:] + np.pad(move, ((0, 0), (2, 0))), after)[0]
    assert abs(followed - start) < abs(stayed - start) / 3


def test_fixed_thresholds_do_not_follow():
    assert blot(gaps=[0.3, 0.4]).target().thresholds is None


@given(st.floats(0.2, 3), st.floats(-0.15, 2))
def test_a_shift_in_natural_units_has_the_right_jacobian(value, shift):
    specs = [{"prior": "exponential", "scale": 1}, {"prior": "cauchy", "location": 1, "scale": 0.1}]
    for spec in [*specs, {"prior": "normal", "mean": 0, "sd": 1}]:
        priors = Priors({"p": make_prior(ParameterSpec(**spec), None, False, "test")})
        points = priors.from_natural(np.array([[value]])) + np.array([[0], [-1e-6], [1e-6]])
        moves, log_jacobians = priors.shifted(points, np.full((3, 1), shift))
        assert priors.to_natural(points + moves)[0, 0] == pytest.approx(value + shift)
        assert np.exp(log_jacobians[0]) == pytest.approx(1 + (moves[2, 0] - moves[1, 0]) / 2e-6, rel=1e-4)


def test_a_corrected_run_matches_importance_sampling_of_the_closed_form(tmp_path):
    rng, count = np.random.default_rng(0), 400_000
    k, leak = [[1.0], [0.01]] * 10 ** rng.normal(0, 0.4, (2, count))
    gaps, offset = rng.exponential(0.25, (2, count)), (leak / k)[:, None]
    odds = (0.01 + offset) / 0.99 * np.exp(np.minimum(np.outer(k + leak, TIMES), 50))
    above = [expit(15 * ((odds - offset) / (1 + odds) - threshold[:, None])) for threshold in gaps.cumsum(axis=0)]
    weights = np.choose(BANDS, [1 - above[0], above[0] - above[1], above[1]]).prod(axis=1)
    weights /= weights.sum()

    problem = blot()
    hpcmm.calibrate(problem, tmp_path / "run.zarr", stop="strict", progress=False)
    store = RunStore(tmp_path / "run.zarr")
    assert (store.sampler_state()["tallies.shifts"][:4, :, 1].sum(axis=0) > 0).all()
    for draws, prior in zip(np.moveaxis(store.points(store.judged), 2, 0), [k, leak, *gaps], strict=True):
        for level in np.quantile(draws, [0.1, 0.5, 0.9]):
            expected, below = weights @ (prior < level), 1.0 * (draws < level)
            error = np.sqrt(expected * (1 - expected) * (1 / ess_mean(below) + weights @ weights))
            assert abs(below.mean() - expected) < 4 * error

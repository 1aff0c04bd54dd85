"""Modes are found and weighed, a missed one is caught, and the evidence is right or is not given."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm.analysis import evidence
from hpcmm.diagnostics import mode_audit
from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.diagnostics.evidence import Evidence, bridge, halves_of
from hpcmm.diagnostics.obstacles import obstacle
from hpcmm.network import Network, Reaction, parse
from hpcmm.optimization.modes import Survey
from hpcmm.posterior.function import FunctionPosterior
from hpcmm.run import scouting
from hpcmm.sampler import Sampler, Settings
from hpcmm.sampler.adaptation.arrival import Modes
from hpcmm.sampler.mixture import Mixture
from tests.support import twisted
from tests.support.mixtures import BOX, LOG_EVIDENCE, NAMES, mixture, narrow_draws


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_narrow_mode_gets_its_weight(tmp_path, share):
    run = hpcmm.sample(mixture(share), BOX, tmp_path / "run.zarr", batched=True, stop="strict", progress=False)
    inside, found = narrow_draws(run), run.summary()
    assert run.converged and 0 < inside.mean() < 1
    assert inside.mean() == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / ess_mean(inside)))
    assert found.log_evidence == pytest.approx(LOG_EVIDENCE, abs=4 * found.log_evidence_error)
    assert found.to_dict()["log_evidence_error"] < 0.1


def test_many_short_chains_stop_no_sooner_than_they_are_right(tmp_path):
    run, errors = twisted.calibrated(tmp_path / "run.zarr", chains=32)
    assert run.converged
    assert np.abs(errors).max() < 2


def test_chains_that_never_cross_between_modes_disagree():
    """Each chain's twins start in one mode. Dealt out at random, they would often give every chain the same mixture."""
    priors = {"a": {"prior": "uniform", "lower": -10, "upper": 10}}
    target = FunctionPosterior(lambda values: -100 * (abs(values["a"]) - 5) ** 2, priors, True, {}).target()
    points = np.repeat([-5.0, 5.0], 8)[:, None] + np.linspace(0, 0.01, 16)[:, None]
    modes = Modes(Mixture.of(np.ones(2), points[[0, -1]], np.full((2, 1, 1), 0.01)), points, np.ones(16), False)
    sampler = Sampler(target, Settings(), 0)
    while not sampler.wants_modes:
        sampler.run_round()
    sampler.arrive(modes)
    sides = np.sign(sampler.state.chains.points[:, sampler.state.tuning.betas == 1, 0])
    assert sides.tolist() == [[-1] * 4] * 2 + [[1] * 4] * 2


def test_the_audit_catches_a_mode_that_warm_up_missed(tmp_path, monkeypatch, caplog):
    def needle(values):
        x = np.array([values[name] for name in NAMES])
        return np.logaddexp(
            stats.norm.logpdf(x, -4).sum(axis=0), np.where(is_shown[0], mixture(1 - 1e-9)(values) + 3, -np.inf)
        )

    def blind_survey(scout, survey=scouting.Scout.first_survey):
        found, is_shown[0] = survey(scout), True
        return found

    is_shown = [False]
    monkeypatch.setattr(scouting.Scout, "first_survey", blind_survey)
    run = hpcmm.sample(needle, BOX, tmp_path / "run.zarr", batched=True, progress=False)
    assert run.converged and run.status.first_draw > 0 and "mass that the chains had not seen" in caplog.text
    assert [audit["passed"] for audit in run.status.mode_audits] == [False, True]
    assert narrow_draws(run).mean() == pytest.approx(1 / (1 + np.exp(-3)), abs=0.05)
    assert evidence(run).log_evidence == pytest.approx(np.logaddexp(0, 3) + LOG_EVIDENCE, abs=0.2)
    assert "an earlier one found a missed mode" in str(run.summary())


@pytest.mark.parametrize(("highest_start", "passes"), [(None, False), (0.0, False), (40.0, True)])
def test_a_basin_that_the_chains_have_not_tried_is_set_against_the_searchs_own_weights(
    toy_halves, highest_start, passes
):
    """The search has weighed both basins 12 nats too low."""
    halves, heights = toy_halves
    points = np.array([[[0.0] * 4], [[8.0] * 4]])
    found = Survey(None, points, np.array([[heights.mean()], [40.0]]), np.full((2, 1), -12.0), 1, 0, 0)
    record = mode_audit.judge(found, halves, heights, highest_start, Evidence.of((0.0, 0.0), (0.1, 0.1), 0))
    assert record["passed"] == passes


@pytest.fixture
def toy_halves():
    draws = np.random.default_rng(0).normal(size=(4, 200, 4))
    target = FunctionPosterior(mixture(0.5), BOX, True, {}).target()
    return halves_of(target, draws, 0), stats.norm.logpdf(draws).sum(axis=2).ravel()


def test_a_search_never_calls_a_function_at_a_bound(tmp_path):
    def log_likelihood(values):
        assert 0 < values["p"] < 1 and 0.1 < values["k"] < 7
        return -20 * values["p"] + values["k"]

    priors = {
        "p": {"prior": "uniform", "lower": 0, "upper": 1},
        "k": {"prior": "log-uniform", "lower": 0.1, "upper": 7},
    }
    assert hpcmm.sample(log_likelihood, priors, tmp_path / "run.zarr", progress=False).converged


def test_a_narrow_curved_ridge_and_its_evidence(tmp_path):
    """The data fix the sum of two rates to 0.1%, and nothing else."""
    model = Network({"A": 1.0}, {"k1": 1.0, "k2": 1.0}, (Reaction(parse("(k1 + k2) * A", "test"), {"A": -1.0}),))
    data = {"file": pd.DataFrame({"t": [1.0], "value": [np.exp(-1)]}), "time": "t", "observable": "A", "sd": 4e-4}
    prior = {"prior": "log-uniform", "lower": 1e-4, "upper": 100}
    problem = hpcmm.build(model=model, parameters={"k1 k2": prior}, data={"d": data}, simulation={"rtol": 1e-6})
    run = hpcmm.calibrate(problem, tmp_path / "run.zarr", stop="strict", progress=False)
    # On k1 + k2 = 1 the prior 1 / (k1 k2) makes the log ratio uniform.
    span, draws = np.log((1 - 1e-4) / 1e-4), hpcmm.open_run(run.path).read
    assert np.quantile(np.log(draws("k1") / draws("k2")), [0.1, 0.5, 0.9]) == pytest.approx(
        span * np.array([-0.8, 0, 0.8]), abs=1.5
    )
    assert evidence(run).log_evidence == pytest.approx(1 + np.log(2 * span / np.log(1e6) ** 2), abs=0.3)


@pytest.mark.parametrize("gap", [0.5, 4.0])
def test_the_bridges_error_is_its_spread(gap):
    """Normal log weights with Crooks's relation between the two kinds, for a log evidence of 7."""
    rng = np.random.default_rng(0)
    values, errors = np.transpose(
        [bridge(*rng.normal([[7 + gap / 2], [7 - gap / 2]], np.sqrt(gap), (2, 32))) for _ in range(300)]
    )
    assert values.mean() == pytest.approx(7, abs=0.05)
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.25)


def test_draws_that_the_landscape_cannot_score_still_count():
    """Half of the posterior is out of reach, so the evidence is twice that of the other half."""
    assert bridge(np.tile([0.0, np.inf], 50), np.zeros(100))[0] == pytest.approx(np.log(2))


def test_no_number_without_overlap_or_agreement():
    rng = np.random.default_rng(0)
    assert bridge(rng.normal(30, 3, 64), rng.normal(-30, 3, 64))[1] == np.inf
    assert bridge(rng.normal(0, 1, 64), np.full(64, -np.inf))[1] == np.inf
    apart, vague = Evidence.of((-10.0, -13.0), (0.3, 0.3), 0), Evidence.of((-10.0, -10.0), (0.3, np.inf), 0)
    assert np.isnan([apart.log_evidence, vague.log_evidence]).all()
    assert "disagree" in apart.doubt and "uncertain" in vague.doubt
    assert Evidence.of((-10.0, -11.0), (0.3, 0.3), 0).error == 0.5


def test_obstacles_are_told_apart():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 5))
    points[:, 1] = np.exp(points[:, 0]) + 0.01 * points[:, 1]
    points[:200, 2:4] += 20
    found = [obstacle(points, list("vwxyz"), index) for index in (0, 2, 4)]
    assert [(one.kind, one.parameters) for one in found] == [
        ("ridge", ["v", "w"]),
        ("modes", ["x", "y"]),
        ("slow", ["z"]),
    ]

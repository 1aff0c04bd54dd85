import os
import signal

import numpy as np
import pytest

import hpcmm
from hpcmm.diagnostics.audit import weigh
from hpcmm.store import RunStore
from tests.support.chain import contents, write_scenario

POINTS = np.random.default_rng(0).normal(size=(100_000, 2))


@pytest.mark.parametrize(("moved", "passed"), [(0.0, True), (0.05, True), (0.2, False), (0.7, False)])
def test_weights_recover_a_known_shift(moved, passed):
    """Weights exp(m x) move a standard normal by m, with an efficiency of exp(-m^2)."""
    audit = weigh(POINTS, 1000 + moved * POINTS[:, 0])
    assert (audit.shift, audit.efficiency) == pytest.approx((moved, np.exp(-(moved**2))), abs=0.01)
    assert audit.passed == passed


def test_a_change_of_width_alone_fails():
    assert not weigh(POINTS, -(POINTS[:, 0] ** 2)).passed


@pytest.mark.parametrize(("share", "passed"), [(0.01, True), (0.5, False), (1, False)])
def test_draws_without_an_accurate_solution_cannot_vouch(share, passed):
    log_weights = np.where(np.arange(len(POINTS)) < share * len(POINTS), np.nan, 0)
    assert weigh(POINTS, log_weights).passed == passed


@pytest.fixture
def loose(tmp_path):
    """Precise data, whose truth is k = (1, 0.3), and a solver that is far too loose for them."""
    return hpcmm.load(write_scenario(tmp_path, "[simulation]\nrtol = 0.1", sd=0.002))


@pytest.fixture
def sloppy(loose, monkeypatch):
    """The same where warm-up's look at the solver sees nothing, so that all rests on the last audit."""
    monkeypatch.setattr("hpcmm.diagnostics.audit.sufficient_rtol", lambda log_weights, rtol: rtol)
    monkeypatch.setenv("HPCMM_THREADS", "1")  # A further process, which a slow run recruits, would lack that change.
    return loose


def test_warm_up_tightens_the_tolerance_once_however_it_is_interrupted(loose, tmp_path):
    whole = hpcmm.calibrate(loose, tmp_path / "a.zarr", max_steps=2000, progress=False)
    assert (whole.status.rtol, whole.status.audits, whole.status.first_draw) == (0.001, [], 0)
    for steps in (1499, 1500, 1500, 1501, 2000):
        hpcmm.calibrate(loose, tmp_path / "b.zarr", max_steps=steps, progress=False)
    assert contents(tmp_path / "b.zarr") == contents(whole.path)


def errors_in_sd(run):
    store = RunStore(run)
    points = store.points(store.judged).reshape(-1, 2)
    return np.abs(points.mean(axis=0) - [1.0, 0.3]) / points.std(axis=0)


def test_the_audit_repairs_a_posterior_that_the_solver_moved(sloppy, tmp_path):
    unaudited = hpcmm.calibrate(sloppy, tmp_path / "a.zarr", audit=False, progress=False)
    assert errors_in_sd(unaudited).max() > 1
    run = hpcmm.calibrate(sloppy, tmp_path / "b.zarr", progress=False)
    assert errors_in_sd(run).max() < 0.3
    first, *_, last = run.status.audits
    assert (first["passed"], first["step"], last["passed"], run.converged) == (False, unaudited.steps, True, True)
    assert run.status.rtol == last["rtol"] < 0.1
    steps = RunStore(run).read("sample_stats", "step")[0]
    assert steps[run.status.first_draw - 1] == run.status.audits[-2]["step"]
    assert run.posterior.sizes["draw"] == len(steps) - run.status.first_draw


def test_a_run_resumes_exactly_around_a_failed_audit(sloppy, tmp_path):
    def interrupt(progress):
        if progress.phase == "audit":
            os.kill(os.getpid(), signal.SIGTERM)

    whole, out = hpcmm.calibrate(sloppy, tmp_path / "a.zarr", progress=False), tmp_path / "b.zarr"
    stopped = hpcmm.calibrate(sloppy, out, progress=interrupt)
    assert (stopped.converged, stopped.status.stopped_by, stopped.status.audits) == (False, "SIGTERM", [])
    for further in (0, 33):
        capped = hpcmm.calibrate(sloppy, out, max_steps=stopped.steps + further, progress=False)
        assert (capped.converged, len(capped.status.audits)) == (False, 1)
    assert hpcmm.calibrate(sloppy, out, progress=False).status.audits == whole.status.audits
    assert contents(out) == contents(whole.path)

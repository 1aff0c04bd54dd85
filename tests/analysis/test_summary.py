import json
import shutil
import tracemalloc

import numpy as np
import pytest

import hpcmm
from hpcmm.analysis.interchange import arviz
from hpcmm.scenario import kinds
from hpcmm.store import RunStatus, RunWriter
from tests.support.stores import write_store

OWN_CLASS = """
from pathlib import Path
import hpcmm

class Own(hpcmm.Measurement):
    Path({marker!r}).touch()
    def pointwise(self, x, p):
        return -(x[:, :, 0] - self.observed) ** 2
    def simulate(self, x, p, rng):
        return x[:, :, 0] + rng.standard_normal(x.shape[:2]) / 2**0.5
"""


def test_estimates_match_the_closed_form(line, exact):
    found = hpcmm.summary(exact).to_frame()
    sd = np.sqrt(np.diag(line.covariance))
    assert np.abs((found["median"] - line.mean) / sd).max() < 0.08
    assert np.abs((found["upper"] - line.mean) / sd - 1.96).max() < 0.15
    np.testing.assert_allclose(1 - found["contraction"], sd**2 / line.prior_sd**2, rtol=0.08)


def test_diagnostics_are_those_of_arviz(sampled):
    found, data = hpcmm.summary(sampled), hpcmm.open_run(sampled).to_arviz()
    for name, estimate in found.parameters.items():
        assert estimate.rhat == pytest.approx(float(arviz().rhat(data)[name]))
        assert estimate.ess_bulk == pytest.approx(float(arviz().ess(data)[name]), rel=0.01)


def test_the_command_agrees_with_the_stopping_rule(cli, sampled):
    found = json.loads(cli("summary", sampled, "--json").stdout, parse_constant=pytest.fail)
    assert found["converged"] and found["max_rhat"] <= 1.01 and found["min_ess"] >= 400
    assert found["evaluations"] > found["steps"] > 0 and found["max_gelman_rubin"] < 1.2
    text = str(hpcmm.summary(sampled))
    assert "round trips" in text and "Solver audit:  passed" in text
    assert "Converged by the strict rule" in text and text.splitlines()[-1].startswith("Next:")


def test_a_stuck_chain_is_named(line, tmp_path):
    draws = line.draws(200)
    draws[2, :, 1] += 5
    failures = {"failures": {"step_budget": 30}, "evaluations": 100}
    found = hpcmm.summary(write_store(tmp_path / "run.zarr", line.problem(), [draws], **failures))
    assert [(apart.chain, apart.variables) for apart in found.apart] == [(2, ["log density", "b"])]
    assert "Chain 2 is stuck apart" in str(found) and "Raise max_steps" in str(found)
    assert found.verdict.headline.startswith("Not converged: interrupted")


def test_draws_from_before_a_tightening_do_not_count(line, tmp_path):
    draws = line.draws(400)
    draws[:, :300] += 100
    found = hpcmm.summary(write_store(tmp_path / "run.zarr", line.problem(), [draws], first_draw=300))
    assert found.draws == 200 and found.parameters["a"].upper < 5


def test_derived_quantities(every_kind):
    found, run = hpcmm.summary(every_kind), hpcmm.open_run(every_kind)
    second = run.read("=blot_gap1") + run.read("=blot_gap2")
    assert found.derived["=blot_threshold2"].median == pytest.approx(np.median(second))


def test_a_live_run_without_draws(line, tmp_path):
    problem, path, status = line.problem(), tmp_path / "run.zarr", RunStatus(steps=70, slurm_job="12")
    start = {"names": problem.names, "chains": 4, "seed": 0, "settings": {}, "observed": {}}
    with RunWriter.start(path, bundle=problem.bundle(), status=status, **start):
        text = str(hpcmm.summary(path, job_state={"12": "RUNNING"}.get))
        assert "Still running, at step 70" in text and "12, RUNNING" in text
        assert "Still running" in hpcmm.report(path).to_html()
        with pytest.raises(hpcmm.InputError, match="Wait for the run"):
            hpcmm.predict(path)
    assert "wait" in hpcmm.summary(path, job_state={"12": "PENDING"}.get).verdict.next_step
    assert hpcmm.summary(path).to_dict()["max_rhat"] is None


@pytest.mark.parametrize("count", [1, 2, 7])
def test_very_few_or_constant_draws(line, tmp_path, count):
    path = write_store(tmp_path / "run.zarr", line.problem(), [np.ones((4, count, 2))])
    assert "too few to judge" in str(hpcmm.summary(path))
    assert {"traces", "marginals", "bands"} <= hpcmm.report(path).figures.keys()
    assert np.isnan(hpcmm.compare([path]).runs["log_evidence"]).all()


@pytest.mark.parametrize("analyse", [hpcmm.summary, hpcmm.predict, hpcmm.report])
def test_bad_stores(exact, tmp_path, analyse):
    def copy(name):
        return shutil.copytree(exact, tmp_path / name)

    (tmp_path / "empty").mkdir()
    next(copy("chunk").glob("posterior/a/c*")).write_bytes(b"garbled")
    (copy("bundle") / "problem.zip").write_bytes(b"garbled")
    root = copy("newer") / "zarr.json"
    content = json.loads(root.read_text())
    content["attributes"]["hpcmm_format"] += 1
    root.write_text(json.dumps(content))
    causes = {"none": "not exist", "empty": "is empty", "chunk": "damaged", "bundle": "damaged", "newer": "Upgrade"}
    for name, cause in causes.items():
        with pytest.raises(hpcmm.InputError, match=cause):
            analyse(tmp_path / name)


def test_code_in_a_store_runs_only_when_trusted(line, tmp_path):
    marker, source = tmp_path / "ran", tmp_path / "own.py"
    source.write_text(OWN_CLASS.format(marker=str(marker)))
    table = line.problem().datasets["y"].table.frame()
    data = {"kind": f"{source}:Own", "file": table, "time": "time", "observable": line.formula}
    path = write_store(tmp_path / "run.zarr", line.problem(data={"y": data}), [line.draws(100)])
    marker.unlink()
    kinds._module.cache_clear()
    assert "--trust-code" in str(hpcmm.summary(path))
    assert "fit-y" not in hpcmm.report(path).figures
    with pytest.raises(hpcmm.InputError, match="trust"):
        hpcmm.predict(path)
    assert not marker.exists()
    assert "fit-y" in hpcmm.report(path, trust_code=True).figures
    assert marker.exists()


def test_memory_holds_one_parameter_at_a_time(line, tmp_path):
    names = [f"p{number}" for number in range(80)]
    parameters = {name: {"value": 0, "prior": "normal", "mean": 0, "sd": 1} for name in names}
    problem = line.problem(" + ".join(names), parameters=parameters)
    draws = np.random.default_rng(0).standard_normal((4, 10_000, len(names)))
    path = write_store(tmp_path / "run.zarr", problem, [draws])
    hpcmm.summary(path)
    tracemalloc.start()
    hpcmm.summary(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes / 4

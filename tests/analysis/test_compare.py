import json

import numpy as np
import pytest
from scipy import stats

import hpcmm
from hpcmm.analysis import evidence, loo
from tests.support.stores import write_store


def test_evidence_of_a_known_target(line, sampled):
    found = evidence(sampled)
    assert found.error < 0.15
    assert abs(found.log_evidence - line.log_evidence) < 4 * found.error


def test_evidence_when_half_the_prior_fails(line, tmp_path):
    """The posterior has no mass at b < 0, so the evidence is as before. A lost factor 2 is 0.69 nats."""
    problem = line.problem("a + exp(log(b)) * T")
    found = evidence(hpcmm.calibrate(problem, tmp_path / "run.zarr", stop="strict", progress=False))
    assert found.error < 0.15
    assert abs(found.log_evidence - line.log_evidence) < 4 * found.error


def test_evidence_of_a_store_that_has_none(line, exact):
    assert hpcmm.summary(exact).to_dict()["log_evidence"] is None
    assert abs((found := evidence(exact)).log_evidence - line.log_evidence) < 4 * found.error < 0.2


def test_loo_matches_refitting_without_each_row(line, exact):
    precision = np.linalg.inv(line.marginal)
    sds = 1 / np.sqrt(np.diag(precision))
    expected = stats.norm(scale=sds).logpdf(precision @ line.values * sds**2)
    found = loo(exact, draws=4000)
    np.testing.assert_allclose(found.pointwise, expected, atol=0.02, rtol=0.05)
    variances = np.diag(line.design @ line.covariance @ line.design.T) + line.sd**2
    within_sample = stats.norm(line.design @ line.mean, np.sqrt(variances)).logpdf(line.values)
    assert found.effective_parameters == pytest.approx((within_sample - expected).sum(), rel=0.1)


def test_loo_leaves_out_what_does_not_factorise(every_kind):
    found = hpcmm.compare([every_kind], "A", draws=8)
    assert any("leaves out process, flow" in note for note in found.notes)
    assert np.isfinite(found.runs["elpd_loo"].item())
    assert np.isfinite(loo(every_kind).pareto_k).all()  # Even for rows that no parameter moves.


def test_seeds_that_disagree_are_caught(line, exact, tmp_path):
    def store(name, shift, seed):
        draws = [line.draws(600, seed) + shift]
        return write_store(tmp_path / f"{name}.zarr", line.problem(), draws, seed, converged=True)

    same, moved, repeat = store("same", 0, 1), store("moved", [0, 0.2], 2), store("repeat", 0, 0)
    assert hpcmm.compare([exact, same], draws=8).seeds[0]["agree"]
    found = hpcmm.compare([exact, moved, repeat], draws=8)
    (group,) = found.seeds
    assert (group["runs"], group["parameter"], group["agree"]) == (["exact", "moved"], "b", False)
    assert "no independent check" in str(found) and not hpcmm.report(found).good


def test_the_command_prefers_the_true_model(cli, line, sampled, every_kind, tmp_path):
    flat = hpcmm.calibrate(line.problem("a + b + 0 * T"), tmp_path / "flat.zarr", progress=False)
    done = cli("compare", sampled, flat.path, "--json", "--out", tmp_path / "page.html", "--draws", 50)
    assert done.returncode == 0, done.stderr
    true, wrong = json.loads(done.stdout, parse_constant=pytest.fail)["runs"]
    assert true["data"] == wrong["data"] and true["log_evidence"] > wrong["log_evidence"] + 5
    assert true["elpd_difference"] == 0 and wrong["elpd_difference"] < -5
    assert (tmp_path / "page.html").read_text().count("<img") == 2
    assert "different data" in str(hpcmm.compare([sampled, every_kind], "A", draws=8))

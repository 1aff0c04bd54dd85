"""`hpcmm.sample`: a user's own log-likelihood, with no reaction model."""

import os
import threading
import time

import numpy as np
import pytest
from scipy import stats

import hpcmm
from hpcmm import InputError
from hpcmm.analysis import evidence
from tests.support.chain import contents

PRIORS = {"a": {"prior": "normal", "mean": 0, "sd": 2}, "b": {"prior": "log-normal", "median": 1, "sd_log": 1}, "y": 1}


def line(p):
    return -(((p["a"] - p["y"]) / 0.5) ** 2 + (np.log(p["b"]) / 0.5) ** 2) / 2 - 2 * np.log(0.5 * np.sqrt(2 * np.pi))


def sample(function, out, priors=PRIORS, **options):
    return hpcmm.sample(function, priors, out, progress=False, **options)


@pytest.mark.parametrize("batched", [False, True])
def test_the_posterior_and_the_evidence_match_the_closed_form(tmp_path, batched):
    run = sample(line, tmp_path / "run.zarr", batched=batched, stop="strict")
    assert run.converged
    assert float(run.posterior["a"].mean()) == pytest.approx(4 / 4.25, abs=0.07)
    assert float(np.log(run.posterior["b"]).std()) == pytest.approx(0.2**0.5, rel=0.1)
    expected = stats.norm(0, 4.25**0.5).logpdf(1) + stats.norm(0, 1.25**0.5).logpdf(0)
    assert evidence(run).log_evidence == pytest.approx(expected, abs=0.15)


def test_the_commands_take_its_store(tmp_path, cli):
    first, second = (sample(line, tmp_path / f"{seed}.zarr", seed=seed).path for seed in (1, 2))
    assert "Converged" in cli("summary", first).stdout
    done = cli("compare", first, second, "--out", tmp_path / "both.html")
    assert (done.returncode, "log evidence" in done.stdout, "The seeds 1, 2 agree" in done.stdout) == (0, True, True)
    assert set(hpcmm.report(first).figures) == {"marginals", "correlations", "traces"}
    for _ in range(2):
        assert cli("export", first, "--out", tmp_path / "draws.csv").returncode == 0
    assert set(hpcmm.open_run(first).to_arviz().posterior.data_vars) == {"a", "b"}
    with pytest.raises(InputError, match="sampled a Python function"):
        hpcmm.predict(first)


def test_it_resumes_exactly_and_only_with_the_same_function(tmp_path):
    whole, out = sample(line, tmp_path / "whole.zarr"), tmp_path / "cut.zarr"
    assert not sample(line, out, max_steps=433).converged
    with pytest.raises(InputError, match="other log-likelihoods"):
        sample(lambda p: line(p) + p["a"], out)
    with pytest.raises(InputError, match="fixed values"):
        sample(line, out, PRIORS | {"y": 2})
    assert sample(lambda p: line(p), out).converged
    assert contents(out) == contents(whole.path)


def test_it_is_never_called_twice_at_once_nor_outside_the_prior(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCMM_THREADS", "4")
    alone = threading.Lock()

    def jealous(p):
        assert alone.acquire(blocking=False) and (p["a"] >= 0).all()
        time.sleep(1e-4)
        alone.release()
        return -p["a"]

    priors = {"a": {"prior": "uniform", "lower": 0, "upper": 1}}
    assert sample(jealous, tmp_path / "run.zarr", priors, batched=True, max_steps=200).steps == 200


def test_workers_take_a_slow_function_and_change_no_draw(tmp_path):
    def slow(p):
        time.sleep(2e-3)
        (tmp_path / f"{os.getpid()}.pid").touch()
        return -(p["a"] ** 2)

    for workers in (0, 2):
        sample(slow, tmp_path / f"{workers}.zarr", workers=workers, max_steps=12)
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert contents(tmp_path / "0.zarr") == contents(tmp_path / "2.zarr")


@pytest.mark.parametrize(("beyond", "converged"), [(-np.inf, True), (np.nan, False)])
def test_nan_is_no_likelihood_of_zero(tmp_path, beyond, converged):
    run = sample(lambda p: np.where(p["a"] > 1, beyond, line(p)), tmp_path / "run.zarr", batched=True)
    assert run.converged == converged
    assert ("return -inf" in str(run.summary())) != converged


@pytest.mark.parametrize(
    ("function", "priors", "message"),
    [
        (lambda p: None, PRIORS, "must return one number"),
        (lambda p: [1.0, 2.0], PRIORS, "must return one number"),
        (line, {"a": {"prior": "gauss"}}, "no prior 'gauss'"),
        (line, {"a": stats.norm()}, "priors.a"),
        (line, {"a": 1, "b": 1, "y": 1}, "nothing to sample"),
        (PRIORS, line, "a function"),
    ],
)
def test_bad_input_leaves_no_store(tmp_path, function, priors, message):
    with pytest.raises(InputError, match=message):
        sample(function, tmp_path / "run.zarr", priors)
    assert not list(tmp_path.iterdir())


def test_a_fault_names_the_parameters(tmp_path):
    with pytest.raises(ZeroDivisionError) as caught:
        sample(lambda p: 1 / (p["a"] < 1), tmp_path / "run.zarr")
    assert "The parameters were: a = " in caught.value.__notes__[0]

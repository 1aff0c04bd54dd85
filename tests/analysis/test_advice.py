import numpy as np
import pandas as pd
import pytest

import hpcmm
from tests.support.stores import write_store


def test_narrowing_matches_the_closed_form(line, exact):
    """For normal T and y, the variance falls by Cov(T, y)^2 / Var(y)."""
    options = {"candidates": line.formula, "times": [0, 2, 3.25, 6], "noise": 0.05, "draws": 4000}
    ranking = hpcmm.advise(exact, line.formula, at=10, **options)
    target = np.array([1, 10])
    for row in ranking.itertuples():
        read = np.array([1, row.time])
        share = (target @ line.covariance @ read) ** 2 / (read @ line.covariance @ read + row.sd**2)
        expected = 1 - np.sqrt(1 - share / (target @ line.covariance @ target))
        assert row.narrowing == pytest.approx(expected, abs=0.025)
    assert ranking["time"].tolist()[0] == 6 and ranking["narrowing"].is_monotonic_decreasing


def test_repeated_draws_invent_no_gain(line, tmp_path):
    """A precise measurement of a says nothing of an independent b, though it tells these draws apart."""
    draws = np.random.default_rng(0).standard_normal((4, 50, 2)).repeat(10, axis=1)
    path = write_store(tmp_path / "run.zarr", line.problem(), [draws])
    ranking = hpcmm.advise(path, "b", candidates=["a + 0 * T"], times=[1], noise=1e-4)
    assert ranking["narrowing"].item() < 0.02


def test_the_command(cli, line, exact, tmp_path):
    candidates = ["--candidate", "A", "--candidate", line.formula]
    done = cli("advise", exact, "--target", "a", *candidates, "--out", tmp_path / "advice.csv")
    assert done.returncode == 0, done.stderr
    ranking = pd.read_csv(tmp_path / "advice.csv")
    assert len(ranking) == 24 and ranking["observable"][0] == line.formula and ranking["time"][0] < 1.1
    assert ranking.query("observable == 'A'")["narrowing"].max() < 1e-9


def test_bad_requests(exact, every_kind):
    with pytest.raises(hpcmm.InputError, match="does not vary"):
        hpcmm.advise(exact, "A")
    with pytest.raises(hpcmm.InputError, match="which condition"):
        hpcmm.advise(every_kind, "A")
    with pytest.raises(hpcmm.InputError, match="noise"):
        hpcmm.advise(exact, "a", noise=0)

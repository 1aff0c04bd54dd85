import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special

import hpcmm
from hpcmm.analysis import predict_data, predict_doses, save_prediction
from hpcmm.analysis.bands import band
from hpcmm.analysis.courses import min_max
from hpcmm.pool import LocalPool
from tests.support.stores import write_store


def test_bands_match_the_closed_form(line, exact):
    found = hpcmm.predict(exact, draws=4000).squeeze()
    design = np.column_stack([np.ones(100), found["time"]])
    prior = (np.zeros(2), line.prior_sd**2 * np.eye(2))
    for source, (mean, covariance) in {"posterior": (line.mean, line.covariance), "prior": prior}.items():
        sd = np.sqrt(np.einsum("ti,ij,tj->t", design, covariance, design))
        for name, score in {"lower": -1.96, "median": 0, "upper": 1.96}.items():
            assert np.abs((found[name].sel(source=source) - design @ mean) / sd - score).max() < 0.15


def test_area_is_the_papers_sum(every_kind):
    times = np.linspace(0, 6, 100)
    found = hpcmm.predict(every_kind, "A", conditions="=1+1", times=times, prior=False)
    decay = np.exp(-hpcmm.open_run(every_kind).read("k").reshape(-1, 1) * times)
    low, high = np.quantile((decay - decay[:, -1:]) / (1 - decay[:, -1:]), [0.025, 0.975], axis=0)
    assert found["area"].item() == pytest.approx((high - low).sum(), rel=0.01)


def test_conditions_that_were_never_measured(exact):
    new = {"late": {"start": 1}, "boost": {"changes": [{"time": 2, "add": {"A": 5}}]}}
    found = hpcmm.predict(exact, "A", conditions=new, set={"A0": "2 * k"}, times=[0, 3], draws=8)
    medians = found["median"].sel(source="posterior").squeeze()
    expected = [[np.nan, np.exp(-1)], [1, np.exp(-1.5) + 5 * np.exp(-0.5)]]
    np.testing.assert_allclose(medians, expected, rtol=2e-3)


def test_population_mean_is_the_same_in_any_blocks(every_kind):
    class Fine(LocalPool):
        def blocks(self, seconds):
            return 7

    options = {"population": "cells", "conditions": "=1+1", "times": [2.0], "prior": False, "keep_draws": True}
    found, run = hpcmm.predict(every_kind, "A", **options), hpcmm.open_run(every_kind)
    xr.testing.assert_identical(found, hpcmm.predict(every_kind, "A", pool=Fine(), **options))
    cells = run.problem.sources.tables["populations.cells"]
    rates = run.sample(1000)[:, [run.names.index("k")]] * cells.numbers("k")
    expected = (10 * cells.numbers("A0") * np.exp(-2 * rates)).mean(axis=1)
    np.testing.assert_allclose(found["courses"].squeeze(), expected, rtol=3e-3)


def test_failed_draws_are_counted(line, tmp_path):
    draws = line.draws(100)
    draws[0, :, 0] = -1000  # The amount overflows.
    problem = line.problem(conditions={"odd": {"set": {"k": "a"}}})
    found = hpcmm.predict(write_store(tmp_path / "run.zarr", problem, [draws]), "A", prior=False)
    assert found["failed"].item() == 50 and np.isfinite(found["upper"]).all()


def test_predictive_intervals_include_the_noise(line, exact):
    new = pd.DataFrame({"time": [*line.times, 9.0], "value": [*line.values, None]})
    found = predict_data(exact, tables={"y": new}, draws=4000)["y"]
    design = np.column_stack([np.ones(13), new["time"]])
    sd = np.sqrt(np.einsum("ti,ij,tj->t", design, line.covariance, design) + line.sd**2)
    assert np.abs((found["upper"] - design @ line.mean) / sd - 1.96).max() < 0.15
    assert found["fitted"].values.tolist() == [True] * 12 + [False]


def test_every_kind_predicts_the_data_that_it_made(every_kind):
    found = predict_data(every_kind, draws=200)
    assert len(found) == 8 and found["flow"]["simulated"].shape == (200, 60, 2)
    for name, data in found.items():
        if "category" in data.dims:
            np.testing.assert_allclose(data["probability"].sum("category"), 1)
            shares = (data["simulated"] == 0).mean("draw")
            assert np.abs(shares - data["probability"][:, 0]).max() < 0.15, name
        else:
            inside = (data["lower"] <= data["observed"]) & (data["observed"] <= data["upper"])
            assert inside.mean() > 0.8, name
    assert (~found["held"]["fitted"]).sum() == 2


def test_dose_response_keeps_the_fitted_standardisation(every_kind):
    run, fates = hpcmm.open_run(every_kind), predict_data(every_kind)["fate"]
    found = predict_doses(run, "fate", [5, 7, 1000]).squeeze().sel(category="dies")
    cells, k = run.problem.sources.tables["populations.cells"], np.median(run.read("k"))

    def features(dose):
        start = dose * cells.numbers("A0")
        return np.column_stack([start * np.exp(-2 * k * cells.numbers("k")), start])

    fitted = features(fates["x"].values)
    for dose, median in zip(found["dose"].values, found["median"].values, strict=True):
        scores = (features(dose) - fitted.mean(axis=0)) / fitted.std(axis=0)
        assert median == pytest.approx(special.expit(0.2 + scores @ [3, -1]).mean(), abs=0.02)


def test_files(every_kind, exact, tmp_path):
    data, bands = predict_data(every_kind, draws=8), hpcmm.predict(every_kind, "A", draws=8)
    for prediction in (data, bands):
        save_prediction(prediction, text := io.StringIO())
        cells = pd.read_csv(io.StringIO(text.getvalue()), dtype=str).fillna("").to_numpy().ravel()
        assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)
        save_prediction(prediction, tmp_path / "out.zarr")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "out.zarr")["upper"], bands["upper"])
    with pytest.raises(hpcmm.InputError, match="is no prediction"):
        save_prediction(bands, exact)
    assert hpcmm.summary(exact).converged


def test_the_command_on_workers(cli, exact, tmp_path):
    (tmp_path / "new.toml").write_text("[conditions.half]\nscale = { k = 0.5 }\n")
    options = ["--conditions-file", tmp_path / "new.toml", "--set", "A0=4", "--time", 2, "--workers", 1]
    done = cli("predict", exact, "--observable", "A", *options)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(pd.read_csv(io.StringIO(done.stdout))["median"], 4 * np.exp(-0.5), rtol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observables": "AA"}, "Did you mean"),
        ({"conditions": ["none"]}, "no condition"),
        ({"conditions": {"new": {"sett": {}}}}, "Did you mean"),
        ({"set": {"kk": 1}}, "not a single species or a parameter. Did you mean 'k'"),
        ({"times": [2, 1]}, "increase"),
        ({"times": np.arange(1e6)}, "limit"),
        ({"draws": 0}, "Ask for 1"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_requests(exact, options, message):
    with pytest.raises(hpcmm.InputError, match=message):
        hpcmm.predict(exact, **options)


@given(arrays(float, (7, 5), elements=st.floats(-1e9, 1e9)))
def test_scaled_bands_are_ordered_within_the_unit_range(courses):
    lower, median, upper = band(min_max(courses))
    assert ((lower >= 0) & (lower <= median) & (median <= upper) & (upper <= 1)).all()

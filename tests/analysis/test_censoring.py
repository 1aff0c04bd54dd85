import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm.analysis import predict_data, save_prediction
from hpcmm.analysis.censoring import misfit
from hpcmm.analysis.observations import same_observations
from hpcmm.analysis.predictive import fits_poorly, judge_censored
from tests.support.stores import near_nominal, write_store

BOUNDED = {"lower_column": "low", "upper_column": "high"}


def problem(line, columns=(), unit="h", **keys):
    """The line, with further columns in its table, each as {row: number}, and further keys."""
    table = pd.DataFrame({"time": line.times, "value": line.values, "low": np.nan, "high": np.nan})
    for name, cells in dict(columns).items():
        table.loc[list(cells), name] = list(cells.values())
    data = {"file": table, "time": "time", "observable": line.formula, "sd": line.sd} | keys
    return line.problem(
        data={"y": {key: v for key, v in data.items() if v is not None}}, simulation={"time_unit": unit}
    )


def store(line, path, *columns, **keys):
    return write_store(path, problem(line, *columns, **keys), [line.draws(500)], converged=True)


def test_chances_match_the_closed_form(line, tmp_path):
    columns = {"value": {0: np.nan}, "low": {0: 2.0, 5: 2.5}, "high": {5: 2.501, 11: 3.0}}
    found = predict_data(store(line, tmp_path / "run.zarr", columns, **BOUNDED))
    sd = np.sqrt(np.einsum("ti,ij,tj->t", line.design, line.covariance, line.design) + line.sd**2)
    low, high, expected = np.full(12, -np.inf), np.full(12, np.inf), np.full(12, np.nan)
    low[[0, 5]], high[[5, 11]] = [2, 2.5], [2.501, 3]
    predictive = stats.norm(line.design @ line.mean, sd)
    expected[[0, 5, 11]] = np.minimum(predictive.sf(low), predictive.cdf(high))[[0, 5, 11]]
    np.testing.assert_allclose(found["y"]["chance"], expected, rtol=0.1)
    for _ in range(2):
        save_prediction(found, tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").loc[0, ["at_least", "at_most"]].tolist() == [2, np.inf]


def test_one_violated_bound_is_drawn_counted_and_flagged(line, tmp_path):
    columns = {"value": dict.fromkeys([0, 1, 11], np.nan), "low": {0: 100.0, 11: 2.0}, "high": {1: 5.0, 11: 9.0}}
    run = hpcmm.open_run(store(line, tmp_path / "run.zarr", columns, hold_out={"time": 6}, **BOUNDED))
    finding = "Misfit in y: the fit violates the bounds of 1 of 2 censored rows."
    assert judge_censored(run) == ({"y": 2}, [finding])
    assert finding in str(summary := hpcmm.summary(run)) and "Censored rows: 2 in y" in str(summary)
    page = hpcmm.report(run, draws=200)
    assert page.verdict.findings.count(finding) == 1 and not page.good
    fit, held_out = page.sections["Data against fit"]
    assert "of 11 fitted rows" in fit.caption and "1 of 1 held-out" in fit.caption and "Censored: 2" in fit.caption
    assert held_out.table[1][2] == "at least 2, at most 9"
    drawn = {mark.get_label(): mark.get_xydata().tolist() for mark in fit.figure.axes[0].lines}
    assert drawn["censored: at least"] == [[0.5, 100]] and drawn["censored: at most"] == [[1, 5]]
    assert len(drawn["data"]) == 9


def test_readings_past_a_limit_are_no_misfit(line, tmp_path):
    """Simulated values stop at the limit, and the recorded ones do not."""
    run = hpcmm.open_run(store(line, tmp_path / "run.zarr", upper_limit=2.0))
    assert not fits_poorly(predict_data(run)["y"])
    assert judge_censored(run) == ({"y": (line.values >= 2).sum()}, [])


@pytest.mark.parametrize(("survivors", "flagged"), [(20, False), (80, True)])
def test_censored_event_times(line, tmp_path, survivors, flagged):
    """A falls to a half at log(2) / k, which is after the end for a fifth of the cells."""
    times = pd.DataFrame({"value": [1.4] * (100 - survivors) + [5] * survivors})
    feature = {"observable": "A", "at": "falls_to", "level": 5.0, "read": "time"}
    deaths = hpcmm.build(
        model=line.network,
        simulation={"duration": 6},
        parameters={"k": {"prior": "log-normal", "sd_log10": 1}},
        populations={"p": {"file": pd.DataFrame({"k": [1, 1, 1, 1, 0.01]}), "relative": {"k": "k"}}},
        data={"d": {"kind": "event-times", "file": times, "population": "p", "features": [feature], "end": 5}},
    )
    run = hpcmm.open_run(write_store(tmp_path / "run.zarr", deaths, near_nominal(deaths, 20)))
    counts, findings = judge_censored(run)
    assert counts == {"d": survivors} and bool(findings) == flagged
    np.testing.assert_allclose(predict_data(run)["d"]["chance"][-1], 0.2)


@pytest.mark.parametrize("rows", [3, 30, 1000])
def test_a_right_model_is_seldom_flagged(rows):
    rng, flagged = np.random.default_rng(rows), 0
    for _ in range(1000):
        limits = rng.normal(1, 1, rows)
        flagged += bool(misfit("y", np.where(rng.standard_normal(rows) > limits, stats.norm.sf(limits), np.nan)))
    assert flagged <= 2


def test_which_observations_are_the_same(line):
    top = {int(row): 3.0 for row in np.flatnonzero(line.values >= 3)}
    codes = {"value": dict(enumerate([0, 1, 2] * 4))}
    groups = [
        [{}, {"noise": "laplace"}, {"upper_limit": 100}, {"unit": "min", "time_unit": "h"}],
        [{"upper_limit": 3}, {"columns": {"low": top, "value": dict.fromkeys(top, np.nan)}, **BOUNDED}],
        [{"upper_limit": 3.001}],
        [{"columns": {"high": top}, **BOUNDED}],
        [{"columns": {"time": {0: 0.1}}}],
        [{"hold_out": {"time": 6}}],
        [{"columns": codes}],
        [{"columns": codes, "kind": "ordinal", "categories": 3, "sd": None}],
    ]
    made = [(number, problem(line, **keys)) for number, group in enumerate(groups) for keys in group]
    for number, one in made:
        assert [same_observations(one, other) for _, other in made] == [n == number for n, _ in made]


def test_scores_of_different_data_share_no_table(line, exact, tmp_path):
    censored = [store(line, tmp_path / f"{name}.zarr", upper_limit=3) for name in "ab"]
    found = hpcmm.compare([censored[0], exact, censored[1]], draws=8)
    assert found.runs["data"].tolist() == [1, 2, 1] and np.isnan(found.runs["elpd_difference"]["exact"])
    scores = [[row[0] for row in rows[1:]] for rows in found.tables().values() if "elpd LOO" in rows[0]]
    assert scores == [["a", "b"], ["exact"]]

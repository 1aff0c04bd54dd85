from dataclasses import replace

import flowio
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hpcmm
from hpcmm import InputError
from tests.support import published_selection as reference


def select(scenario, **options):
    return hpcmm.select(scenario, progress=False, **options)


def rates(result, name="free"):
    return [item["estimate"] for item in result.candidates[name]["estimates"].values()]


@pytest.mark.parametrize("name", ["small", "medium", "large", "medium_late", "medium_few_cells", "cascade"])
def test_shipped_scenarios_pick_their_truth(scenarios, name):
    result = select(scenarios / "snapshots" / f"{name}.toml", resamples=0)
    assert result.selected == name.replace("cascade", "medium").partition("_")[0]
    assert result.fits_well and result.decisive


def test_the_papers_method_estimates_the_rates(scenarios):
    result = select(scenarios / "snapshots" / "medium.toml", resamples=3, method="paper")
    assert (result.criterion, result.scale) == ("ace_copula", "raw")
    assert_allclose(rates(result, "large"), [0.1, 0.9, 0.18], rtol=0.05)
    assert sum(result.probabilities.values()) == pytest.approx(1)


def test_bootstrap(scenario):
    result = select(scenario(), resamples=40)
    assert result.selected == "right" and result.probabilities["right"] >= 0.8
    assert result.probabilities["wrong"] == 0
    for item, truth in zip(result.candidates["free"]["estimates"].values(), [0.6, 0.2], strict=True):
        assert 0.8 * truth < item["lower"] < truth < item["upper"] < 1.2 * truth


def test_several_times_give_a_calibrated_misfit(scenario, cells):
    times, right = (0, 0.5, 1, 2), {"right": {"fit": ["k1"], "set": {"k2": "k1 / 3"}}}
    fits = []
    for seed in range(12):
        tables = [cells(time, 1500, seed=seed) for time in times]
        fits.append(select(scenario(times, tables, candidates=right, noise="none")).candidates["right"])
    assert np.mean([fit["chi_square"] for fit in fits]) == pytest.approx(fits[0]["degrees_of_freedom"], rel=0.3)


@pytest.mark.parametrize("first_noise", [0.15, 0.0])
def test_noise_is_estimated(scenario, cells, first_noise):
    tables = [cells(0, 8000, first_noise), cells(1, 8000, 0.15), cells(3, 8000, 0.15)]
    result = select(scenario((0, 1, 3), tables))
    assert result.selected == "right" and result.fits_well
    assert_allclose(list(result.candidates["right"]["noise_sd"].values()), 0.15, atol=0.03)
    assert not select(scenario((0, 1, 3), tables, noise="none")).fits_well


def test_negative_readings_are_kept(scenario, cells):
    random = np.random.default_rng(0)
    tables = [cells(time) + random.normal(0, 12, (2000, 2)) for time in (0, 1)]
    result = select(scenario(tables=tables))
    assert result.scale == "asinh" and not any("dropped" in note for note in result.notes)
    assert_allclose(rates(result), [0.6, 0.2], atol=0.04)
    with pytest.raises(InputError, match="no logarithm"):
        select(scenario(tables=tables, scale="log"))


def test_unmeasured_species_and_sums(scenario, cells):
    tables = [cells(time, 4000, b=10.0).eval("total = A + B")[["A", "total"]] for time in (0, 2)]
    tables = [table * np.random.default_rng(i).lognormal(0, 0.01, table.shape) for i, table in enumerate(tables)]
    for start in (10, "total - A"):
        assert_allclose(rates(select(scenario((0, 2), tables, start={"B": start}))), [0.6, 0.2], atol=0.02)
    assert "start at the model's own amounts: B" in select(scenario((0, 2), tables)).notes[-1]


def test_files_of_every_form_give_one_result(scenario, cells, tmp_path):
    tables = [cells(time, 300).astype("float32").astype(float) for time in (0, 1)]
    expected = select(scenario(tables=tables)).criteria

    def fcs(table, path):
        with path.open("wb") as file:
            flowio.create_fcs(file, table.to_numpy().ravel(), ["FL1", "FL2"])

    forms = [
        (".csv", lambda t, path: t.to_csv(path, header=False, index=False), ["A", "B"]),
        (".csv", lambda t, path: t.to_csv(path, header=False), {"2": "A", "3": "B"}),
        (".csv", lambda t, path: t[["B", "A"]].to_csv(path, sep=";", decimal=","), ["a", "b"]),
        (".fcs", fcs, {"FL1": "A", "FL2": "B"}),
    ]
    for suffix, write, columns in forms:
        paths = [tmp_path / f"{index}{suffix}" for index in range(2)]
        for table, path in zip(tables, paths, strict=True):
            write(table, path)
        assert select(scenario(tables=paths, columns=columns)).criteria == expected


def test_twins_cannot_be_told_apart(scenario):
    twins = {"a": {"fit": ["k1"], "set": {"k2": "k1 / 3"}}, "b": {"fit": ["k2"], "set": {"k1": "3 * k2"}}}
    result = select(scenario(candidates=twins), resamples=10)
    assert not result.decisive and "cannot tell" in result.verdict[1]


def test_a_bad_best_is_called_bad(scenario):
    result = select(scenario(candidates={"a": {"fit": ["k1"]}, "b": {"set": {"k1": 5}}}))
    assert result.selected == "a" and not result.fits_well
    assert "Even the best candidate fits badly" in str(result)


def test_an_undetermined_parameter_gets_a_wide_interval(scenario, chain):
    model = replace(chain, parameters=chain.parameters | {"other": 1.0})
    product = {"a": {"fit": ["k2", "idle", "other"], "set": {"k1": "idle * other"}}}
    estimates = select(scenario(model=model, candidates=product), resamples=15).candidates["a"]["estimates"]
    assert [item["determined"] for item in estimates.values()] == [True, False, False]
    assert estimates["idle"]["upper"] > 5 * estimates["idle"]["lower"]


def test_a_failed_candidate_does_not_sink_the_others(scenario, cells):
    content = scenario(tables=[cells(0, 60), cells(1, 60)], starts=1)
    content["candidates"]["broken"] = {"fit": ["k1"], "set": {"growth": "sqrt(-1)"}}
    result = select(content, resamples=5)
    assert result.selected == "right" and result.probabilities["broken"] == 0
    assert result.unsolved == ["broken"] and not result.decisive
    assert "'broken' is left out, because it cannot be solved" in str(result)
    content["candidates"] = {"explodes": {"set": {"growth": 10}}}
    with pytest.raises(InputError, match=r"explodes: it cannot be solved.*60 of 60 cells failed"):
        select(content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(B=1.0), "column 'B' is constant"),
        (lambda table: table.assign(B=table.A), "column 'B' duplicates column 'A'"),
        (lambda table: table[:20], "too few cells: 20"),
        (lambda table: table.assign(B=np.nan), "column 'B' has no readings"),
        (lambda table: table.rename(columns={"B": "pErk"}), "column 'pErk' matches no observable"),
        (lambda table: pd.DataFrame(table.to_numpy()), "has no header"),
    ],
)
def test_bad_tables_are_named(scenario, cells, spoil, message):
    with pytest.raises(InputError, match=message):
        select(scenario(tables=[spoil(cells(0)), spoil(cells(1))]))


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        ({"fit": ["k11"]}, "no parameter 'k11'. Did you mean 'k1'"),
        ({"fit": ["idle"]}, "no column depends on 'idle'"),
        ({"fit": ["growth"]}, "Give bounds"),
        ({"fit": {"k1": [2, 1]}}, "do not increase"),
        ({"fit": ["k1"], "set": {"k1": 1}}, "both fitted and set"),
        ({"set": {"k1": "k2", "k2": "k1"}}, "tied to each other"),
        ({"start": {"total": 1}}, "not a single species"),
        ({"start": {"A": 1, "B": 1}}, "all cells would be alike"),
        ({"fits": ["k1"]}, "Did you mean 'fit'"),
    ],
)
def test_bad_candidates_are_named(scenario, candidate, message):
    with pytest.raises(InputError, match=message):
        select(scenario(candidates={"a": candidate}))


def test_reference_cell():
    assert_allclose(reference.median_cell(), reference.CELL, rtol=1e-6)


def test_reference_fits(outside):
    folder = outside / "data" / "snapshots"
    assert_allclose(reference.rates_of_published_cells(folder), reference.RATES, atol=5e-4)
    costs = reference.cd8_costs(folder)
    for name, (_, cost) in reference.CD8.items():
        assert costs[f"{name} fixed"] == pytest.approx(cost, abs=1e-4)
        assert costs[name] <= costs[f"{name} fixed"] + 1e-5


def test_cd8(scenarios, outside):
    result = select(scenarios / "snapshots" / "cd8.toml", resamples=0, data_dir=outside / "data" / "snapshots")
    assert result.scale == "asinh" and not any("dropped" in note for note in result.notes)
    # A search that sticks where rates vanish ends at 29 and 48.
    assert all(fit["chi_square"] < 15 for fit in result.candidates.values())

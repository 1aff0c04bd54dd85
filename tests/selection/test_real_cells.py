"""Cells as instruments measure them, in panels of doses and replicates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hpcmm
from hpcmm import InputError
from hpcmm.measurement.cytometer import Cytometer, dropouts
from hpcmm.measurement.moments import Scale, moments
from hpcmm.selection.first_cells import true_amounts
from tests.support import cytometry

FREE = {"free": {"fit": ["k1", "k2"]}}
SCALE = Scale("asinh", np.array([10.0, 20.0]))
CYTOMETER = Cytometer(*np.array([[1.2, 0.8], [5, 0], [10, 3], [0, 36], [0.01, 0]]), np.array([0.04]))


def select(scenario, **options):
    return hpcmm.select(scenario, progress=False, **options)


def rates(result, name="free"):
    return [item["estimate"] for item in result.candidates[name]["estimates"].values()]


def amounts_and_readings(count):
    rng = np.random.default_rng(0)
    amounts = np.exp(rng.multivariate_normal([3, 4.5], [[0.15, 0.08], [0.08, 0.2]], count))
    level = amounts + rng.permutation(amounts) * (rng.random((count, 1)) < 0.04) + [5, 0]
    seen = [1.2, 0.8] * (rng.poisson(level / [10, 3]) * [10, 3] + rng.normal(0, [0, 6], level.shape))
    return amounts, SCALE.forward(seen) + rng.normal(0, [0.1, 0], level.shape)


def test_expected_readings_are_those_of_drawn_ones():
    """Three points give the variance of the first column, which has two or three counts, 7% too high."""
    amounts, seen = amounts_and_readings(200_000)
    assert_allclose(CYTOMETER.read(amounts, np.ones(len(seen)), SCALE).moments(), moments(seen), rtol=0.08, atol=0.002)
    assert_allclose(CYTOMETER.read(amounts, np.ones(len(seen)), SCALE).moments()[:2], seen.mean(axis=0), atol=0.01)
    drawn = SCALE.forward(CYTOMETER.draw(amounts, SCALE, np.random.default_rng(1)))
    assert_allclose(moments(drawn), moments(seen), atol=0.005)


def test_first_cells_get_back_the_moments_of_their_amounts():
    amounts, seen = amounts_and_readings(50_000)
    found = true_amounts(seen, np.ones(len(seen)), CYTOMETER, SCALE, len(seen))
    errors = np.abs(moments(SCALE.forward(found)) - moments(SCALE.forward(amounts)))
    # The first column's variance is short by what three points add to that of its readings, which is 0.04.
    assert (errors < [0.02, 0.02, 0.045, 0.01, 0.01]).all()


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.05]))
def test_dropouts_are_told_from_real_zeros(seed, share):
    rng = np.random.default_rng(seed)
    true = np.column_stack([rng.poisson([40, 2], (3000, 2)), rng.normal(1, 1, 3000).clip(0)])
    seen = true * (rng.random(true.shape) >= share)
    kept = seen[~dropouts(seen)]
    assert_allclose((kept == 0).mean(axis=0), (true == 0).mean(axis=0), atol=0.035 * bool(share))


@pytest.mark.parametrize(
    ("nuisance", "kind"),
    [
        ("dropouts", "counting"),
        ("non-responders", "lacking"),
        ("varying rates", "variation"),
        ("tube gain", "tube gain"),
        ("Gillespie", "molecules"),
    ],
)
def test_a_feedback_is_found_through_a_nuisance(nuisance, kind):
    result = select(cytometry.CASCADE.scenario(cytometry.snapshots(cytometry.CASCADE, True, nuisance, 0)), resamples=0)
    assert result.selected == "larger" and result.fits_well
    assert kind in [one["kind"] for one in result.candidates["larger"]["allows_for"]]
    assert_allclose(rates(result, "larger"), list(cytometry.CASCADE.rates.values()), rtol=0.25)


def test_support_is_told_from_no_power():
    for cells, nuisance, words in (
        (3000, "clean", "support leaving out 'kf'"),
        (100, "dropouts", "no power to exclude"),
    ):
        snapshots = cytometry.snapshots(cytometry.CASCADE, False, nuisance, 0, cells)
        result = select(cytometry.CASCADE.scenario(snapshots), resamples=0)
        assert result.selected == "smaller" and words in str(result)
        assert result.decisive == (result.dropped["kf"]["effect"] < 0.1) == (nuisance == "clean")


def test_a_bright_stain_is_named_and_widens_the_intervals(scenario, cells):
    tables = [cells(time) * ([1, 1.1] if time == 2 else 1) for time in (0, 1, 2)]
    result = select(scenario((0, 1, 2), tables, candidates=FREE), resamples=40)
    assert "between tubes by about" in str(result) and "most for B at time" in str(result)
    for item, truth in zip(result.candidates["free"]["estimates"].values(), [0.6, 0.2], strict=True):
        assert item["lower"] < truth < item["upper"]


def test_a_misfit_widens_the_intervals_and_is_never_decisive(scenario):
    result = select(scenario(candidates={"wrong": {"fit": ["k1"]}}, allow_for=[]), resamples=40)
    honest = select(scenario(candidates={"right": {"fit": ["k1"], "set": {"k2": 0.2}}}, allow_for=[]), resamples=40)
    wide, narrow = (
        np.log(k["upper"] / k["lower"]) for r in (result, honest) for k in [r.candidates[r.selected]["estimates"]["k1"]]
    )
    assert wide > 5 * narrow and not result.decisive and "it misses mean(B) at time 1" in str(result)


def test_doses_gates_and_channels_from_one_table(scenario, cells, tmp_path):
    """At half the rate of both steps, cells at time 2 are as the others at time 1."""
    tubes = {"rest": cells(0), "full": cells(2), "half": cells(1), "knocked down": cells(2, seed=1) * 0.5}
    table = pd.concat(one.assign(tube=name, CD4=100.0) for name, one in tubes.items())
    table = pd.concat([table, table.assign(A=table.A * 3, CD4=1.0)]).eval("B = 40 + 2.5 * B")
    settings = [{}, {}, {"k1": "k1 / 2", "k2": "k2 / 2"}, {"a": "A / 2", "B": "B / 2"}]
    snapshots = [
        {"time": 2 * (name != "rest"), "file": table, "where": {"tube": name, "CD4": {"above": 10}}, "set": own}
        for name, own in zip(tubes, settings, strict=True)
    ]
    content = scenario(candidates=FREE, columns=["A", "B"], channels={"B": {"gain": 2.5, "background": 40}})
    result = select(content | {"snapshots": snapshots}, out=tmp_path / "out.zarr")
    assert result.fits_well and not result.candidates["free"]["allows_for"]
    assert_allclose(rates(result), [0.6, 0.2], atol=0.02)
    assert (
        hpcmm.store.Tree(tmp_path / "out.zarr", "selection").attributes["snapshots"][1]
        == "time 2, k1 = k1 / 2, k2 = k2 / 2"
    )
    with pytest.raises(InputError, match="`where` picks no cell"):
        select(content | {"snapshots": [snapshots[0], snapshots[1] | {"where": {"CD4": {"below": 0}}}]})
    with pytest.raises(InputError, match="a range has `above`"):
        select(content | {"snapshots": [snapshots[0], snapshots[1] | {"where": {"CD4": {"over": 0}}}]})


def test_donors_are_the_unit_of_error(scenario, cells):
    paces = dict(zip("abcd", (0.8, 0.9, 1.1, 1.25), strict=True))
    snapshots = [
        {"time": time, "file": cells(time * pace, 1000, seed=seed), "replicate": donor}
        for seed, (donor, pace) in enumerate(paces.items())
        for time in (0, 1, 3)
    ]
    content = scenario(candidates={"one": {"fit": ["k1"], "set": {"k2": "k1 / 3"}}})
    result = select(content | {"snapshots": snapshots}, resamples=60)
    k1 = result.candidates["one"]["estimates"]["k1"]
    # Student's interval over the four donors is 0.44 to 0.82. That over cells would be a thirtieth as wide.
    assert 0.35 < k1["lower"] < 0.54 and 0.66 < k1["upper"] < 1 and result.fits_well
    with pytest.raises(InputError, match="not clear which first snapshot"):
        select(content | {"snapshots": [*snapshots, snapshots[1] | {"replicate": "e"}]})
    with pytest.raises(InputError, match="starts no later snapshot"):
        select(content | {"snapshots": snapshots[:-2]})


def test_a_first_snapshot_may_have_none_of_a_species(scenario, cells):
    assert_allclose(rates(select(scenario(tables=[cells(time, b=0.0) for time in (0, 1)]))), [0.6, 0.2], atol=0.03)

"""What a selection shares with a calibration: the document, the names, and each cell's values."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hpcmm
from hpcmm import InputError
from hpcmm.experiment.measured import MeasuredCells
from hpcmm.selection import load_study


def test_ties_come_before_start_and_derived_amounts_after(chain):
    model = replace(chain, species={"A": 100.0, "B": ("*", "idle", "A")})
    ties, start = {"k2": "2 * k1", "k1": "0 * idle"}, {"IDLE": "idle + k2 + a / 10"}
    cells = MeasuredCells(model, ["a", "total"], 2.0, ties, start, 1e-6, "here")
    first = np.array([[10.0, np.nan], [20.0, np.nan], [-5.0, np.nan]])
    assert cells.inputs == [0] and cells.unmeasured() == ["B"]
    for idle, totals in ((1.0, [30, 80, 0]), (2.0, [40, 100, 0])):
        readings, status = cells.solve({"idle": idle}, first, np.array([3.0]))
        assert not status.any()
        assert_allclose(readings[0].T, [[10, 20, 0], totals], atol=1e-9)


def test_each_kind_of_scenario_is_sent_to_its_command(scenario, chain):
    with pytest.raises(InputError, match="Give it to `hpcmm select`"):
        hpcmm.load(scenario())
    with pytest.raises(InputError, match="nothing to select"):
        load_study({"model": chain})


@pytest.mark.parametrize(
    ("change", "data_dir", "message"),
    [({"file": 5}, None, "name the table in `file`"), ({}, "absent", "no folder absent")],
)
def test_both_kinds_refuse_a_table_alike(scenario, chain, cells, change, data_dir, message):
    selection, data = scenario(), {"file": cells(0), "value": "A", "features": [{"observable": "A", "at": 1}]}
    selection["snapshots"][0] |= change
    for read, content in ((load_study, selection), (hpcmm.load, {"model": chain, "data": {"d": data | change}})):
        with pytest.raises(InputError, match=message):
            read(content, data_dir)


def test_the_description_is_that_of_earlier_stores(scenario):
    candidates = {"a": {"fit": {"k1": [0.1, 2]}, "set": {"k2": 1}}}
    description = load_study(scenario(candidates=candidates, start={"B": 3}), method="paper").description
    assert description["settings"] == (
        b'{"method": "paper", "scale": "raw", "cofactor": null, "negatives": "keep", "weights": "diagonal", '
        b'"centre_weights": true, "shrinkage": 0.01, "noise": "none", "criterion": "ace_copula", "fit_share": 0.2, '
        b'"starts": 4, "rtol": 0.0001}'
    )
    assert description["candidates"] == (
        b'[{"B": 3.0}, {"a": {"fit": {"k1": [0.1, 2.0]}, "set": {"k2": 1.0}, "start": {}}}]'
    )
    assert description["columns and times"] == b'[["A", "B"], [0.0, 1.0]]'

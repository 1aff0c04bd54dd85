"""Ratios between conditions, Bayes factors in words, and where the report draws a row."""

import numpy as np
import pandas as pd
import pytest

import hpcmm
from hpcmm.analysis import predict_data, save_prediction
from hpcmm.analysis.bayes_factors import in_words
from hpcmm.analysis.layout import layout
from tests.support.ranks import CASES, scenario
from tests.support.stores import near_nominal, write_store


def test_a_ratio_is_taken_draw_by_draw(exact, cli):
    conditions, times = {"wt": {}, "double": {"scale": {"a": 2, "b": 2}}}, [1.0, 4.0]
    ratio = hpcmm.predict(exact, conditions=conditions, times=times, ratio_to="WT", prior=False)
    assert ratio["condition"].values.tolist() == ["double"]
    assert np.allclose([ratio["lower"], ratio["upper"]], 2)
    assert (ratio["higher"] == 1).all()
    difference = hpcmm.predict(exact, conditions={"double": conditions["double"]}, times=times, difference_from="model")
    assert difference["upper"].values == pytest.approx(hpcmm.predict(exact, times=times)["upper"].values)
    assert "no condition to compare" in cli("predict", exact, "--ratio-to", "model").stderr


@pytest.mark.parametrize(
    ("gap", "error", "words"),
    [
        (0.5, 0.1, "do not choose"),
        (2, 1.5, "do not choose"),
        (2, 0.1, "positive.* 7.4 "),
        (40, 1, r"very strong.*10\^17"),
    ],
)
def test_a_bayes_factor_has_words(gap, error, words):
    assert pd.Series([in_words("a", "b", gap, error)]).str.contains(words).item()


def test_compare_names_the_better_model(line, sampled, tmp_path):
    flat = hpcmm.calibrate(line.problem("a + 0 * b * T"), tmp_path / "flat.zarr", progress=False)
    assert "very strong evidence for sampled over flat" in hpcmm.compare([flat.path, sampled]).notes[0]


def test_rows_go_along_time_then_dose_then_condition(line):
    doses = {f"d{dose}_{k}": {"set": {"A0": dose, "k": k}} for dose in (1, 10, 100) for k in (0.5, 2)}
    rows = [("T", "wt", time) for time in (1, 2, 3)] + [("A", name, 2) for name in doses]
    rows += [("2 * A", "wt", 5), ("2 * A", "ko", 5)]
    table = pd.DataFrame(rows, columns=["what", "where", "time"]).assign(value=1.0)
    data = {"file": table, "time": "time", "observable_column": "what", "condition_column": "where"}
    problem = line.problem(data={"y": data}, conditions=doses | {"wt": {}, "ko": {"set": {"k": 0}}})
    found = layout(problem, problem.datasets["y"])
    assert found.along.tolist() == ["time"] * 3 + ["dose"] * 6 + ["condition"] * 2
    assert found.x.tolist() == [1, 2, 3, 1, 1, 10, 10, 100, 100, 0, 1]
    assert set(zip(found.series[3:9], found.x_label[3:9], found.y_label[3:9], strict=True)) == {
        ("A, time 2 h, k 0.5", "A0", "A"),
        ("A, time 2 h, k 2", "A0", "A"),
    }
    assert (found.series[-1], found.tick[-2:].tolist()) == (found.series[-2], ["wt", "ko"])


@pytest.mark.parametrize("case", ["blot", "fold-change", "pooled", "monotone", "with a margin", "ordinal gels"])
def test_each_kind_is_simulated_predicted_and_plotted(case, tmp_path):
    data = CASES[case] | ({} if "margin" in case else {"set": {"k": "k * (1 + 0 * t)"}})
    problem = hpcmm.build(scenario(data | {"file": hpcmm.synthesize(scenario(data), seed=1)["d.csv"]}))
    path = write_store(tmp_path / "run.zarr", problem, near_nominal(problem, 60, 0.02), steps=60)
    save_prediction(found := predict_data(path), tmp_path / "data.csv")
    page = hpcmm.report(path, tmp_path / "page.html")
    assert not [block for blocks in page.sections.values() for block in blocks if "Not shown" in block.caption]
    assert problem.datasets["d"].measurement.method in page.sections["Methods"][0].text
    assert not any("area" in ax.get_title() for ax in page.figures["bands"].axes)
    if "holds" in found["d"]:
        lengths = [bar.get_width() for bar in page.figures["fit-d"].axes[0].patches]
        assert lengths == sorted(found["d"]["holds"].values)
        assert "holds" in pd.read_csv(tmp_path / "data.csv")
    else:
        assert any(line.get_marker() == "o" for line in page.figures["doses-d"].axes[0].lines)

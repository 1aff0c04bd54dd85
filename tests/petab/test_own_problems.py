"""What the published suite leaves out, against SciPy and the `petab` library."""

import antimony
import numpy as np
import pandas as pd
import pytest
import yaml
from petab.v1.math import sympify_petab
from petab.v1.priors import Prior
from scipy import stats

import hpcmm

MODEL = "compartment c = 1; species A in c; A = a0; a0 = 4; k = 0.5; s = 0; A -> ; c * k * A; -> A; c * s;"
RATE = {"parameterId": "k", "parameterScale": "log10", "lowerBound": 0.01, "upperBound": 10}
RATE |= {"nominalValue": 0.5, "estimate": 1}
OBSERVABLE = {"observableId": "y", "observableFormula": "A", "noiseFormula": 0.3}


def decay(time):
    return 4 * np.exp(-0.5 * np.asarray(time))


@pytest.fixture
def write(tmp_path):
    def write(measurement, version=1, model=MODEL, top=None, **tables):
        language, file = ("pysb", "model.py") if "pysb" in model else ("sbml", "model.xml")
        if language == "sbml":
            antimony.clearPreviousLoads()
            antimony.loadAntimonyString(model)
            model = antimony.getSBMLString(antimony.getMainModuleName())
        (tmp_path / file).write_text(model)
        shared = {"observableId": "y"} | ({"simulationConditionId": "plain"} if version == 1 else {})
        tables = {"parameter": [RATE], "observable": [OBSERVABLE], **tables}
        tables["measurement"] = [shared | row for row in measurement]
        if version == 1:
            tables.setdefault("condition", [{"conditionId": "plain"}])
        for kind, rows in tables.items():
            pd.DataFrame(rows).to_csv(tmp_path / f"{kind}.tsv", sep="\t", index=False)
        files = {f"{kind}_files": [f"{kind}.tsv"] for kind in tables}
        if version == 1:
            config = {"parameter_file": files.pop("parameter_files")[0]}
            config["problems"] = [files | {"sbml_files": ["model.xml"]}]
        else:
            config = files | {"model_files": {"m": {"language": language, "location": file}}}
        (tmp_path / "problem.yaml").write_text(yaml.dump(config | {"format_version": version} | (top or {})))
        return tmp_path / "problem.yaml"

    return write


def log_likelihood(problem):
    return hpcmm.evaluate(problem, rtol=1e-9).log_likelihood[0]


def test_censored_rows(write):
    rows = [
        {"time": 1, "measurement": 2.0},
        {"time": 2, "measurement": 9, "measurementType": "left-censored", "censoringBounds": 1.5},
        {"time": 3, "measurement": 9, "measurementType": "right-censored", "censoringBounds": 1.0},
        {"time": 4, "measurementType": "interval-censored", "censoringBounds": "0.2;0.7"},
    ]
    one, two, three, four = (stats.norm(decay(time), 0.3) for time in (1, 2, 3, 4))
    expected = one.logpdf(2) + two.logcdf(1.5) + three.logsf(1) + np.log(four.cdf(0.7) - four.cdf(0.2))
    assert log_likelihood(write(rows)) == pytest.approx(expected)


def test_ordinal_rows_equal_the_same_scenario(write, tmp_path):
    times, grades = [0, 1, 2, 4, 8], [3, 3, 2, 1, 1]
    rows = [
        {"time": time, "measurementType": "ordinal", "measurementCategory": grade}
        for time, grade in zip(times, grades, strict=True)
    ]
    problem = hpcmm.load(write(rows))
    assert problem.names == ("k", "y_ordinal_slope", "y_ordinal_gap1", "y_ordinal_gap2")
    data = {"file": pd.DataFrame({"t": times, "value": grades}), "time": "t", "observable": "A"}
    same = hpcmm.build(model=tmp_path / "model.xml", data={"y": data | {"kind": "ordinal", "categories": [1, 2, 3]}})
    assert log_likelihood(problem) == pytest.approx(log_likelihood(same))


def test_laplace_noise_on_a_log10_scale(write):
    observable = OBSERVABLE | {"observableTransformation": "log10", "noiseDistribution": "laplace"}
    expected = stats.laplace(np.log10(decay(1)), 0.3).logpdf(np.log10(2)) - np.log(2 * np.log(10))
    path = write([{"time": 1, "measurement": 2}], observable=[observable])
    assert log_likelihood(path) == pytest.approx(expected)


@pytest.mark.parametrize("scale", ["lin", "log", "log10"])
def test_version_1_priors_agree_with_the_library(write, scale):
    kinds = ["uniform", "normal", "laplace", "logNormal", "logLaplace", ""]
    kinds += [f"parameterScale{name}" for name in ("Uniform", "Normal", "Laplace")]
    rows = [
        RATE | {"parameterId": f"p{i}", "parameterScale": scale, "nominalValue": 1.5}
        | ({"objectivePriorType": kind, "objectivePriorParameters": "0.1;2"} if kind else {})
        for i, kind in enumerate(kinds)
    ]  # fmt: skip
    expected = sum(np.log(Prior.from_par_dict(row, "objective").distribution.pdf(1.5)) for row in rows)
    found = hpcmm.evaluate(write([{"time": 1, "measurement": 2}], parameter=rows))
    assert found.log_prior[0] == pytest.approx(expected)


def test_formulas_agree_with_the_library(write):
    text = "-A^2 + log(A, 3) * arctan(k) + piecewise(1, true || A > 9 && false, 2, !(k >= 1) && true, 3)"
    text += " + 2^-1^2 + time"
    expected = sympify_petab(text)
    expected = expected.subs({s: {"A": float(decay(1)), "k": 0.5, "time": 1}[s.name] for s in expected.free_symbols})
    path = write([{"time": 1, "measurement": 0}], observable=[OBSERVABLE | {"observableFormula": text}])
    assert log_likelihood(path) == pytest.approx(stats.norm(float(expected), 0.3).logpdf(0))


def test_many_equilibrated_conditions_with_their_own_noise_are_one_batch(write):
    supplies = np.arange(1, 41) / 10
    conditions = [{"conditionId": "rest", "s": 1}, {"conditionId": "back"}]
    conditions += [{"conditionId": f"c{i}", "s": s} for i, s in enumerate(supplies)]
    rows = [
        {"preequilibrationConditionId": "rest", "simulationConditionId": f"c{i}", "time": time}
        | {"measurement": 3, "noiseParameters": s}
        for i, s in enumerate(supplies)
        for time in (2, np.inf)
    ]
    # Where the simulation condition is silent, a parameter goes back to the model's value.
    rows.append(rows[0] | {"simulationConditionId": "back", "noiseParameters": 1})
    observable = OBSERVABLE | {"noiseFormula": "noiseParameter1_y"}
    problem = hpcmm.load(write(rows, condition=conditions, observable=[observable]))
    assert (len(problem.datasets), len(problem.experiments), problem.cells) == (1, 1, 41)
    levels = np.array([2 * supplies + (2 - 2 * supplies) / np.e, 2 * supplies])
    expected = stats.norm(levels, supplies).logpdf(3).sum() + stats.norm(2 / np.e).logpdf(3)
    assert log_likelihood(problem) == pytest.approx(expected)


def test_version_2_periods_aliases_and_a_growing_compartment(write):
    path = write(
        [{"experimentId": "e", "time": 3, "measurement": 1}],
        version=2,
        model="compartment c = 1; c' = 1; species A in c; A = a0; a0 = 4; k = 1;",
        mapping=[{"petabEntityId": "drug", "modelEntityId": "A"}],
        condition=[
            {"conditionId": "first", "targetId": "drug", "targetValue": 6},
            {"conditionId": "second", "targetId": "drug", "targetValue": "drug + 10 * k"},
            {"conditionId": "second", "targetId": "a0", "targetValue": 100},
        ],
        experiment=[
            {"experimentId": "e", "time": 0, "conditionId": "first"},
            {"experimentId": "e", "time": 1, "conditionId": "second"},
        ],
    )
    assert log_likelihood(path) == pytest.approx(stats.norm((6 / 2 + 5) * 2 / 4, 0.3).logpdf(1))


@pytest.mark.parametrize(
    ("row", "tables", "message"),
    [
        ({"observableId": "yy"}, {}, r"measurement.tsv, line 2: there is no observable 'yy'. Did you mean 'y'"),
        ({"simulationConditionId": "other"}, {}, "no condition 'other'"),
        ({"time": -1}, {}, "before its experiment starts"),
        ({"time": "soon"}, {}, "time is 'soon'"),
        ({"noiseParameters": "1;2"}, {}, "has 2 entries, and 'y' takes 0"),
        ({"measurementType": "interval"}, {}, "'interval' is not supported"),
        ({"measurementType": "interval-censored", "censoringBounds": 1}, {}, "Give 2 numbers"),
        ({}, {"observable": [OBSERVABLE | {"noiseFormula": 0}]}, "must be above zero"),
        ({}, {"observable": [OBSERVABLE | {"observableFormula": "B"}]}, "parameter 'B'"),
        ({}, {"parameter": [RATE, RATE]}, "defined twice"),
        ({}, {"parameter": [RATE | {"parameterId": "A"}]}, "'A' is a species"),
        ({}, {"condition": [{"conditionId": "plain", "k": 1}]}, "and by the parameter table"),
        ({}, {"top": {"extensions": {"sciml": {}}}}, "`extensions` are not supported"),
        ({}, {"top": {"format_version": 3}}, "no PEtab problem"),
        ({}, {"top": {"parameter_file": "absent.tsv"}}, "absent.tsv cannot be read"),
    ],
)
def test_bad_input(write, row, tables, message):
    with pytest.raises(hpcmm.InputError, match=message):
        hpcmm.load(write([{"time": 1, "measurement": 2} | row], **tables))


BINDING = """from pysb import *
Model()
Compartment("cell", size={size})
Monomer("A", ["b", "y"], {{"y": ["u", "p"]}})
Initial(A(b=None, y="p") ** cell, Parameter("a0", 1))
Rule("pair", A(b=None) + A(b=None) >> A(b=1) % A(b=1), Parameter("k", 1))
"""


@pytest.mark.parametrize("size", ["None", "Parameter('V', 7)"])
def test_a_pysb_models_species_and_compartments(write, size):
    patterns = {"free": "A(y='p', b=None) ** cell", "pair": "A(b=1, y='p') ** cell % A(b=1, y='p') ** cell"}
    changes = {"free": 4, "cell": 3, "offset": 0.25}
    problem = write(
        [{"experimentId": "e", "time": 2, "measurement": 1.0}],
        version=2,
        model=BINDING.format(size=size),
        mapping=[{"petabEntityId": name, "modelEntityId": pattern} for name, pattern in patterns.items()],
        condition=[{"conditionId": "c", "targetId": name, "targetValue": value} for name, value in changes.items()],
        experiment=[{"experimentId": "e", "time": 0, "conditionId": "c"}],
        observable=[OBSERVABLE | {"observableFormula": "pair / cell + offset"}],
    )
    free = 1 / (1 / 4 + 0.5 / 3 * 2)
    assert log_likelihood(problem) == pytest.approx(stats.norm((4 - free) / 2 / 3 + 0.25, 0.3).logpdf(1))


def test_a_condition_may_give_a_parameter_its_only_value(write):
    rows, condition = [{"time": 1, "measurement": 2.0}], [{"conditionId": "plain", "s": 0}]
    problem = write(rows, model=MODEL.replace("s = 0; ", ""), condition=condition)
    assert log_likelihood(problem) == pytest.approx(stats.norm(decay(1), 0.3).logpdf(2))

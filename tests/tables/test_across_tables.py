import numpy as np
import pytest
from scipy.stats import norm

import hpcmm
from hpcmm import InputError

MODEL = """begin parameters
  k 0.3
  NA 4
end parameters
begin seed species
  X() 10
end seed species
begin observables
  Molecules Na X()
end observables
begin reaction rules
  X() -> 0 k
end reaction rules
"""


def test_headings_in_two_units_need_the_models(sodium):
    tables = [("time (min)", 6), ("time_h", 0.1)]
    specs = [{"file": f"{name},value\n{time},5\n", "time": name, "observable": "Na", "sd": 1} for name, time in tables]
    with pytest.raises(InputError, match="different units of time"):
        sodium(*specs)
    found = hpcmm.evaluate(sodium(*specs, time_unit="min")).log_likelihood[0]
    assert found == pytest.approx(2 * norm.logpdf(5, 10 * np.exp(-0.6)))


def test_petab_names_are_no_gaps(tmp_path):
    tables = {
        "condition": "conditionId\tk\nnull\tNA\n",
        "observable": "observableId\tobservableFormula\tnoiseFormula\tObservableTransformation\no\tNa\t0.5\tlog\n",
        "measurement": "observableId\tsimulationConditionId\ttime\tmeasurement\no\tnull\t0.5\t2\no\tnull\t1\tNaN\n",
        "parameter": "parameterId\tparameterScale\tlowerBound\tupperBound\tnominalValue\testimate\n"
        "NA\tlin\t1\t9\t4\t1\n",
    }
    for kind, text in tables.items():
        (tmp_path / f"{kind}.tsv").write_text(text, encoding="utf-16")
    (tmp_path / "model.bngl").write_text(MODEL)
    files = "".join(f"{kind}_files: [{kind}.tsv]\n" for kind in tables)
    (tmp_path / "problem.yaml").write_text(f"format_version: 1\nmodel_files: [model.bngl]\n{files}")
    problem = hpcmm.load(tmp_path / "problem.yaml")
    wanted = norm.logpdf(np.log(2), np.log(10) - 2, 0.5) - np.log(2)
    assert hpcmm.evaluate(problem).log_likelihood[0] == pytest.approx(wanted, abs=1e-4)
    (data,) = problem.datasets.values()
    assert data.missing == 1 and "measurement.tsv: The text is read as utf-16le." in data.table.notes

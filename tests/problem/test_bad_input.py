import shutil

import pytest

import hpcmm
from hpcmm import InputError

# Scenario, file to change, old text, new text, and what the message must say.
MISTAKES = [
    ("fluorescence", ".toml", "fluorescence.csv", "gone.csv", r"no file .*gone\.csv"),
    ("fluorescence", ".toml", "model.py", "gone.py", r"no model file .*gone\.py"),
    ("fluorescence", ".toml", "duration", "duraton", "simulation: unknown key 'duraton'. Did you mean 'duration'"),
    ("fluorescence", ".toml", "[parameters]", "[paramters]", "Did you mean 'parameters'"),
    (
        "fluorescence",
        ".toml",
        "normalize",
        "normalise",
        "data.IC_RP: unknown key 'normalise'. Did you mean 'normalize'",
    ),
    ("fluorescence", ".toml", "observable =", "observabel =", "Did you mean 'observable'"),
    ("fluorescence", ".toml", '"tBID"', '"tBIDD"', "no observable.*'tBIDD'. Did you mean 'tBID'"),
    ("fluorescence", ".toml", "kc[0-9]", "kc99", "no parameter 'kc99'.*Did you mean 'kc9'"),
    ("fluorescence", ".toml", "[parameters]", "[parameters]\nL0 = 5", "no parameter 'L0'.*Did you mean 'L_0'"),
    ("fluorescence", ".toml", "kc[0-9]", "q*", r"'q\*' matches none"),
    ("fluorescence", ".toml", '"log-normal"', '"lognormal"', "Did you mean 'log-normal'"),
    ("fluorescence", ".toml", "sd_log10", "sd", "takes median and sd_log10, or median and sd_log"),
    ("fluorescence", ".toml", "1.5 }", "-1 }", "sd_log10: this should be greater than 0"),
    ("fluorescence", ".toml", "1.5 }", "0.1, lower = 1e9 }", "next to no probability"),
    ("fluorescence", ".toml", '"gaussian"', '"gausian"', "Did you mean 'gaussian'"),
    ("fluorescence", ".toml", '"norm_IC-RP"', '"norm_IC"', "has no column 'norm_IC'. Did you mean"),
    ("fluorescence", ".toml", '"min"', '"h"', r"line 3, column 'Time': the time 21600 is outside"),
    ("fluorescence", ".toml", "points = 100", "points = 100 100", "not valid TOML.*line 8"),
    ("fluorescence", "fluorescence.csv", "\n3,0.00063", "\n3,0", "line 2, column 'nrm_var_IC-RP'.*above zero"),
    ("fluorescence", "fluorescence.csv", "\n3,", "\n,", "line 2, column 'Time'.*needs a time"),
    ("ic_disc", "ic_disc.csv", "\n300,1", "\n300,4", "line 3, column 'IC_DISC_blot': found '4'.*0, 1, 2, 3"),
    ("ic_disc", ".toml", "0.05, 0.35, ", "0.05, ", "one for each of gap1, gap2, gap3"),
    ("nominal", ".toml", '"peak_rate", read', '"peakrate", read', "Did you mean 'peak_rate'"),
    ("nominal", ".toml", 'population = "cells"', 'population = "cell"', "Did you mean 'cells'"),
    ("nominal", ".toml", "60 * dose_ng_per_ml", "__import__(1)", "no function '__import__'"),
    ("nominal", ".toml", 'value = "fate"', 'value = "fate"\ntime_unit = "h"', "unit of the `time` column"),
    ("nominal", "cell_fates.csv", "\n1,10", "\n0,10", "names a cell twice"),
    ("viability", "viability.csv", "\nWT,", "\nWild,", "line 2, column 'genotype'.*no condition 'Wild'"),
    ("viability", ".toml", '"test"', '"tset"', "hold_out picks no row"),
    ("viability_fraction", ".toml", "cells = 50", "cells = 50000000", "less than or equal to 1000000"),
]


def spoiled(scenarios, folder, study, file, old, new):
    shutil.copytree(scenarios / "aearm", folder, dirs_exist_ok=True)
    path = folder / (study + file if file == ".toml" else file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    return folder / f"{study}.toml"


@pytest.mark.parametrize(("study", "file", "old", "new", "message"), MISTAKES)
def test_a_mistake_is_named_with_its_file(scenarios, tmp_path, study, file, old, new, message):
    with pytest.raises(InputError, match=message) as error:
        hpcmm.load(spoiled(scenarios, tmp_path, study, file, old, new))
    assert str(tmp_path) in str(error.value)


def test_the_command_exits_2_and_leaves_results_alone(scenarios, tmp_path, cli):
    out = tmp_path / "run.zarr"
    assert cli("run", scenarios / "aearm/fluorescence.toml", "--out", out, "--max-steps", 20).returncode == 3
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    result = cli("run", spoiled(scenarios, tmp_path, *MISTAKES[6][:4]), "--out", out)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert "Did you mean 'tBID'" in result.stderr
    assert before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("text", "message"), [("kf00\n1\n", "Did you mean 'kf0'"), ("kf0,kr0\n1,\n", "line 2.*is empty")]
)
def test_bad_parameter_tables(scenarios, tmp_path, text, message):
    (tmp_path / "sets.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        hpcmm.evaluate(scenarios / "aearm/fluorescence.toml", tmp_path / "sets.csv")

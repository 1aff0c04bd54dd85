"""Model files: the cache, bad input and the limits."""

import os
import subprocess
import sys

import pytest

from hpcmm import InputError
from hpcmm.network import bionetgen, load_network, process

DECAY = """from pysb import *
{imports}
Model()
Monomer("A")
Initial(A(), Parameter("A_0", 10))
Rule("decay", A() >> None, Parameter("k", {k}))
"""
BNGL = """begin parameters
k 1
end parameters
begin species
A(l,r) 1
end species
begin reaction rules
{rule} k
end reaction rules
"""
ENDLESS = BNGL.format(rule="A(r) + A(l,r) -> A(r!1).A(l!1,r)")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCMM_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_warm_load_needs_no_pysb_sympy_or_perl(scenarios):
    path = scenarios / "aearm" / "model.py"
    network = load_network(path)
    assert (len(network.species), len(network.reactions)) == (34, 48)
    code = (
        "import subprocess, sys; subprocess.Popen = None; from hpcmm.network import load_network;"
        "print(load_network(sys.argv[1]).to_json()); assert not {'pysb', 'sympy'} & set(sys.modules)"
    )
    warm = subprocess.run(
        [sys.executable, "-c", code, path], env=os.environ | {"PATH": ""}, capture_output=True, text=True
    )
    assert (warm.returncode, warm.stdout.strip()) == (0, network.to_json()), warm.stderr


@pytest.mark.parametrize(
    ("imports", "k", "file", "content"),
    [("import rates", "rates.K", "rates.py", "K = {}"), ("", "float(open('k.txt').read())", "k.txt", "{}")],
)
def test_a_changed_sibling_is_never_stale(write, imports, k, file, content):
    model = write("model.py", DECAY.format(imports=imports, k=k))
    for value in (1, 2):
        write(file, content.format(value))
        assert load_network(model).parameters == {"A_0": 10, "k": value}
    assert "rates" not in sys.modules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from pysb import *\nModel()\nMonomer('A')", "no rules"),
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
        ("model = 3", "defines no PySB model"),
    ],
)
def test_bad_model_file(write, text, message):
    with pytest.raises(InputError, match=message):
        load_network(write("model.py", text))


def test_what_is_no_model(write, tmp_path):
    for source, message in (
        (tmp_path / "absent.py", "no model file"),
        (write("model.txt", ""), "must end in"),
        (3, "not a model"),
        (write("model.xml", "<sbml"), "not valid SBML"),
        (
            write("model.bngl", BNGL.format(rule="A(l,r) -> B(")),
            r"line 8, at 'A.*BioNetGen refused the model: (?!Reaction rule list)",
        ),
    ):
        with pytest.raises(InputError, match=message):
            load_network(source)


@pytest.mark.parametrize(("variable", "message"), [("PATH", "Install Perl"), ("BNGPATH", "pip install")])
def test_missing_program(write, tmp_path, monkeypatch, variable, message):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(InputError, match=message):
        load_network(write("model.bngl", ENDLESS))


def test_endless_network_meets_the_size_limit(write, monkeypatch):
    monkeypatch.setattr(bionetgen, "MAX_SPECIES", 10)
    with pytest.raises(InputError, match="grew to 11 species"):
        load_network(write("model.bngl", ENDLESS))


@pytest.mark.parametrize(("name", "text"), [("model.bngl", ENDLESS), ("model.py", "while True: pass")])
def test_time_limit(write, monkeypatch, name, text):
    monkeypatch.setenv("HPCMM_GENERATION_SECONDS", "1")
    with pytest.raises(InputError, match=r"took over 1 s of CPU"):
        load_network(write(name, text))


def test_waiting_is_not_limited_but_shown(write, monkeypatch, capsys):
    monkeypatch.setenv("HPCMM_GENERATION_SECONDS", "1")
    monkeypatch.setattr(process, "_REPORT_SECONDS", 0.2)
    assert process.run_limited(["sleep", "1.3"], ".", "Waiting").returncode == 0
    with pytest.raises(InputError, match="CPU"):
        load_network(write("model.bngl", ENDLESS))
    assert "reactions so far" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cap", ["max_stoich=>{A=>4}", "max_stoich=>{'A'=>2**2}", 'max_agg=>"3+k"', "max_iter => (9-3)/2"]
)
def test_a_bngl_files_own_cap_holds(write, cap):
    capped = ENDLESS + f"generate_network({{{cap}, overwrite=>1}})"
    assert len(load_network(write("model.bngl", capped)).species) == 4


@pytest.mark.parametrize(
    ("imports", "initialiser"),
    [
        ("from .. import rates", "from .models.decay import model"),
        ("from study import rates", ""),
        ("import study.rates as rates", None),
    ],
)
def test_a_model_imports_from_its_own_package(write, tmp_path, imports, initialiser):
    (tmp_path / "study" / "models").mkdir(parents=True)
    if initialiser is not None:
        write("study/__init__.py", initialiser)
    write("study/rates.py", "K = 3")
    model = write("study/models/decay.py", DECAY.format(imports=imports, k="rates.K"))
    assert load_network(model).parameters["k"] == 3

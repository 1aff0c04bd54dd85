"""BNGL and .net files against BioNetGen's own simulator."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcmm
from hpcmm import InputError, Simulator
from hpcmm.network import Network, load_network
from hpcmm.network.bionetgen import bionetgen_folder
from hpcmm.network.formula import evaluate
from hpcmm.network.patterns import SpeciesFinder
from hpcmm.network.table_functions import extract_tables

MODEL = """# every kind of rate law
begin model
begin parameters
  radius 1.3
  V  4/3*_pi()*radius^3
  k  1/7
  Km 2
  n  2.5
end parameters
begin compartments
  cell 3 V
end compartments
begin molecule types
  S(s~u~p~q~r)
  E(b)
  F()
end molecule types
begin seed species
  S(s~u)@cell 10*Km
  E(b)@cell   3
  $F()@cell   2
end seed species
begin observables
  Molecules U S(s~u)
  Molecules P S(s~p)
  Molecules Q S(s~q)
  Molecules R S(s~r)
  Molecules Bound E(b!+)
  Species Dimers E(b!+)
end observables
begin functions
  back() = if(R > 1 && U >= 0, k * R / (1 + R), k / 10) + ln(1 + P) * -k^2
end functions
begin reaction rules
  E(b) + E(b) <-> \\
      E(b!1).E(b!1)  k, k/2
  S(s~u) + E(b) -> S(s~p) + E(b)  MM(n, Km)
  S(s~p) + F() -> S(s~q) + F()    Sat(n, Km)
  S(s~q) -> S(s~r)                Hill(Km, Km, n)
  S(s~r) -> S(s~u)                back()
  0 -> S(s~u)@cell                k
end reaction rules
end model
generate_network({overwrite=>1})
simulate({method=>"ode", t_end=>8, n_steps=>16, rtol=>1e-11, atol=>1e-11})
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bngl")
    (folder / "model.bngl").write_text(MODEL)
    subprocess.run(["perl", bionetgen_folder() / "BNG2.pl", "model.bngl"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("file", ["model.bngl", "model.net"])
def test_matches_bionetgen(folder, file):
    times, *expected = np.loadtxt(folder / "model.gdat").T
    result = Simulator(folder / file, rtol=1e-9).run(times)
    assert result.observables == ("U", "P", "Q", "R", "Bound", "Dimers")
    np.testing.assert_allclose(result.values[0], expected, rtol=1e-5, atol=1e-7)


def test_a_net_files_volume_can_vary(folder, tmp_path):
    (tmp_path / "wider.bngl").write_text(MODEL.replace("radius 1.3", "radius 2"))
    varied = Simulator(folder / "model.net", rtol=1e-9).run([0, 8], {"radius": 2})
    written = Simulator(tmp_path / "wider.bngl", rtol=1e-9).run([0, 8])
    np.testing.assert_allclose(varied.values, written.values, rtol=1e-7)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("model.bngl", "simulate(", 'setVolume("cell",1)\nsimulate(', "action setVolume"),
        ("model.bngl", "back()\n  0", "back() TotalRate\n  0", "TotalRate"),
        ("model.net", "begin groups", "begin population maps", "'population maps' block"),
        ("model.net", "end groups", "", "ends inside"),
        ("model.net", "begin reactions\n", "begin reactions\n 0 99 1 k\n", r"line \d+: cannot read '0 99 1 k'"),
        ("model.net", "ln(", "mratio(", "no function 'mratio'"),
    ],
)
def test_refused_by_name(folder, tmp_path, file, old, new, message):
    (tmp_path / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_network(tmp_path / file)


SOURCE = """begin parameters
  k {k}
end parameters
begin species
  A() 0
end species
begin observables
  Molecules A A()
end observables
begin functions
  f() = {rate}
end functions
begin reaction rules
  0 -> A() f()
end reaction rules
"""


@pytest.fixture
def source(tmp_path):
    def source(rate, k=1.5):
        (tmp_path / "table.tfun").write_text("# time f\n1 2\n2 4  # the peak\n\n4 0\n")
        (tmp_path / "source.bngl").write_text(SOURCE.format(rate=rate, k=k))
        return tmp_path / "source.bngl"

    return source


@pytest.mark.parametrize(
    ("rate", "total"),
    [
        ("tfun([1,2,4], [2,4,0], time)", 2 + 3 + 4),
        ('tfun(\'table.tfun\') + 2 * tfun("table.tfun", time(), method=>"step")', 9 + 2 * (2 + 2 + 8)),
        ("tfun('table.tfun', k)", 5 * 3),
        ("tfun([0,2], [1,3], A)", 2 + 3 * (5 - np.log(3))),
        ("TFUN(time, 'table.tfun') / k", (0 + 2 + 8) / 1.5),
    ],
)
def test_table_functions_integrate_to_their_areas(source, rate, total):
    assert Simulator(source(rate), rtol=1e-8).run([0, 5]).values[0, 0, 1] == pytest.approx(total, rel=1e-6)


@given(st.dictionaries(st.integers(-50, 50), st.integers(-9, 9), min_size=1))
def test_a_table_is_numpys_interpolation(points):
    xs, ys = map(list, zip(*sorted(points.items()), strict=True))
    lines = [f"tfun({xs}, {ys}, x)", f"tfun({xs}, {ys}, x, method=>'step')"]
    linear, step = extract_tables(lines, Path("model.bngl"))[1].values()
    x = np.arange(-52, 52, 0.5)
    np.testing.assert_allclose(evaluate(linear, {"x": x}), np.interp(x, xs, ys), atol=1e-12)
    assert (evaluate(step, {"x": x}) == np.take(ys, np.searchsorted(xs, x, "right") - 1, mode="clip")).all()


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("tfun([1,1], [2,3], time)", "line 11, tfun: .* must rise"),
        ("tfun([1,2], [2], time)", "same length"),
        ("tfun('absent.tfun', time)", "absent.tfun: No such file"),
        ("tfun([1,2], [2,3], time, method=>'cubic')", "linear"),
        ("tfun([1,2], [2,3], B)", "no observable, species or parameter 'B'"),
        ("k__FREE * (2", r"source.bngl, line 11, at 'f\(\) = k__FREE \* \(2': BioNetGen refused the model: \w"),
        ("kk", "BioNetGen refused the model: .*kk"),
    ],
)
def test_errors_name_their_place(source, rate, message):
    with pytest.raises(InputError, match=message):
        load_network(source(rate))


def test_a_placeholder_is_a_parameter_without_a_value(source, tmp_path):
    file = source("k + b__FREE", k="2*a__FREE")
    assert hpcmm.simulate(file, {"a__FREE": 3, "b__FREE": 1}, times=[0, 2]).A[1] == pytest.approx(14)
    with pytest.raises(InputError, match="no value for b__FREE"):
        hpcmm.simulate(file, {"a__FREE": 3}, times=[0, 2])
    priors = {"*__FREE": {"prior": "uniform", "lower": 0, "upper": 4}}
    assert hpcmm.simulate({"model": file, "parameters": priors}, times=[0, 1]).A[1] == pytest.approx(6)
    (tmp_path / "data.csv").write_text("time,A\n1,0.5\n2,1.1\n")
    assert hpcmm.load(hpcmm.init(file, tmp_path / "data.csv", out=tmp_path)).names[:2] == ("a__FREE", "b__FREE")


LABELS = [
    "@m::L(r!1)@out.R(d,l!1,y~p)",
    "@m::R(d!1,l,y~p).R(d!1,l,y~u)",
    "@out::L(r)",
    "@in::L(r)",
    "@in::T(s!1!2).U(t!1,t!2)",
]


@pytest.mark.parametrize(
    ("pattern", "index"),
    [
        ("R(y~p,l!7,d)@m.L(r!7)@out", 0),
        ("R(d=None, l=1, y='p') ** m % L(r=1) ** out", 0),
        ("R(d!0,l,y~u).R(d!0,l,y~p)", 1),
        ("(R(d=1, l=None, y='u') % R(d=1, l=None, y='p')) ** m", 1),
        ("@out:$L(r)", 2),
        ("L(r=None) ** in", 3),
        ("T(s=[1, 2]) % U(t=2, t=1)", 4),
        ("L(r)", None),
        ("R(d!1,l,y~p).R(d,l!1,y~u)", None),
    ],
)
def test_a_pattern_finds_its_species(pattern, index):
    labels = {f"s{i}": label for i, label in enumerate(LABELS)}
    finder = SpeciesFinder(Network(dict.fromkeys(labels, 0.0), {}, (), labels=labels))
    if index is None:
        with pytest.raises(InputError, match="not one species"):
            finder.find(pattern, "here")
    else:
        assert finder.find(pattern, "here") == f"s{index}"

"""BNGL and .net files against BioNetGen's own simulator."""

import subprocess

import numpy as np
import pytest

from hpcmm import InputError, Simulator
from hpcmm.network import load_network
from hpcmm.network.bionetgen import bionetgen_folder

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
        ("model.bngl", "simulate(", 'setConcentration("E(b)",0)\nsimulate(', "action setConcentration"),
        ("model.bngl", "back()\n  0", "back() TotalRate\n  0", "TotalRate"),
        ("model.net", "begin groups", "begin population maps", "'population maps' block"),
        ("model.net", "end groups", "", "ends inside"),
        ("model.net", "begin reactions\n", "begin reactions\n 0 99 1 k\n", r"line \d+: cannot read '0 99 1 k'"),
        ("model.net", "ln(", "TFUN(", "no function 'TFUN'"),
    ],
)
def test_refused_by_name(folder, tmp_path, file, old, new, message):
    (tmp_path / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_network(tmp_path / file)

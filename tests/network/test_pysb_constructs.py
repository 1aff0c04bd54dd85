"""Each part of PySB that has an ODE meaning, against a closed form."""

import numpy as np
import pysb
import pytest
import sympy
from pysb import time
from pysb.core import SelfExporter

from hpcmm import InputError, Simulator

T = np.linspace(0, 4, 9)


class Builder:
    """PySB's constructors, adding to one model: `m.Parameter("k", 1)`."""

    def __init__(self):
        self.model = pysb.Model("test")

    def __getattr__(self, kind):
        def add(*arguments, **options):
            made = getattr(pysb, kind)(*arguments, **options)
            (self.model.add_initial if kind == "Initial" else self.model.add_component)(made)
            return made

        return add

    def seed(self, pattern, amount, **options):
        self.Initial(pattern, self.Parameter(f"start{len(self.model.initials)}", amount), **options)

    def solve(self, pattern, parameters=None, times=T, rtol=1e-9):
        name = pattern
        if not isinstance(pattern, str):
            name = self.Observable(f"watched{len(self.model.observables)}", pattern).name
        result = Simulator(self.model, [name], rtol=rtol).run(times, parameters)
        assert not result.status.any()
        return result.values[:, 0].squeeze()


@pytest.fixture
def m(monkeypatch):
    monkeypatch.setattr(SelfExporter, "do_export", False)
    return Builder()


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


def test_expressions_in_rates_initials_and_outputs_follow_each_cell(m):
    a, half_life, dose = m.Monomer("A"), m.Parameter("half_life", 1), m.Parameter("dose", 1)
    m.Initial(a(), m.Expression("copies", 60 * dose))
    m.Rule("decay", a() >> None, m.Expression("k", sympy.log(2) / half_life))
    m.Expression("share", m.Observable("left", a()) / (dose + 1))
    lives, doses = np.array([[0.5], [3.0]]), np.array([[2.0], [7.0]])
    found = m.solve("share", {"half_life": lives[:, 0], "dose": doses[:, 0]})
    close(found, 60 * doses * 0.5 ** (T / lives) / (doses + 1))


def test_rate_that_depends_on_an_observable(m):
    a = m.Monomer("A")
    m.seed(a(), 1)
    m.Rule("grow", a() >> a() + a(), m.Expression("r", 2 * (1 - m.Observable("N", a()) / 10)))
    close(m.solve("N"), 10 / (1 + 9 * np.exp(-2 * T)))


def test_synthesis_and_degradation_without_initials(m):
    a = m.Monomer("A")
    m.Rule("turnover", None | a(), m.Parameter("make", 3), m.Parameter("lose", 0.5))
    close(m.solve(a()), 6 * (1 - np.exp(-T / 2)))


def test_fixed_species(m):
    a, b = m.Monomer("A"), m.Monomer("B")
    m.seed(a(), 2, fixed=True)
    m.seed(b(), 5)
    m.Rule("use", a() + b() >> None, m.Parameter("k", 0.3))
    close(m.solve(b()), 5 * np.exp(-0.6 * T))


def test_sampled_volume_with_a_symmetry_factor(m):
    cell = m.Compartment("cell", None, 3, m.Parameter("V", 7 / 3))
    a, b = m.Monomer("A"), m.Monomer("B")
    m.seed(a() ** cell, 4)
    m.Rule("pair", a() + a() >> None, m.Parameter("k", 0.5))
    m.Rule("make", None >> b() ** cell, m.Parameter("s", 2))
    volumes = np.array([0.1, 7 / 3, 50])
    close(m.solve(a(), {"V": volumes}), 4 / (1 + 4 * 0.5 * T / volumes[:, None]))
    close(m.solve(b(), {"V": volumes}), 2 * T * volumes[:, None])


def test_volume_that_is_an_expression_beside_a_membrane(m):
    outside = m.Compartment("outside", None, 3, m.Expression("V", m.Parameter("side", 2) ** 3))
    membrane = m.Compartment("membrane", outside, 2, m.Parameter("area", 0.01))
    ligand, receptor = m.Monomer("L", ["b"]), m.Monomer("R", ["b"])
    m.seed(ligand(b=None) ** outside, 16, fixed=True)
    m.seed(receptor(b=None) ** membrane, 1)
    m.Rule("bind", ligand(b=None) + receptor(b=None) >> ligand(b=1) % receptor(b=1), m.Parameter("k", 1))
    close(m.solve(receptor(b=None), {"side": [2, 4]}), np.exp(-np.outer([2, 0.25], T)))


def test_local_function_with_a_global_part(m):
    a, c, x = m.Monomer("A", ["b"]), m.Monomer("C"), m.Tag("x")
    m.seed(a(b=None), 5)
    m.seed(a(b=1) % a(b=1), 2)
    count, k = m.Observable("count", a()), m.Parameter("k", 1)
    boost = m.Expression("boost", sympy.Piecewise((k, time < 2), (0, True)))
    rate = m.Expression("rate", boost * count(x) ** 2 / count + sympy.floor(count(x) / 2))
    m.Rule("make", a() @ x >> a() @ x + c(), rate)
    close(m.solve(c(), {"k": 3}), 3 * (5 * 1 + 2 * 4) / 9 * np.minimum(T, 2) + 2 * T)


def test_energy_rule(m):
    a = m.Monomer("A", ["s"], {"s": ["u", "p"]})
    m.seed(a(s="u"), 1)
    m.EnergyPattern("cost", a(s="p"), m.Parameter("G", 0))
    m.Rule("flip", a(s="u") | a(s="p"), m.Parameter("phi", 0.3), m.Parameter("Ea", 0.2), energy=True)
    on, off = np.exp(-(0.2 + 0.3 * 1.5)), np.exp(-(0.2 - 0.7 * 1.5))
    close(m.solve(a(s="p"), {"G": 1.5}), on / (on + off) * (1 - np.exp(-(on + off) * T)))


def test_total_rate_is_shared_among_a_rules_reactions(m):
    a = m.Monomer("A", ["s"], {"s": ["u", "p"]})
    m.seed(a(s="u"), 30)
    m.seed(a(s="p"), 10)
    m.Rule("drain", a() >> None, m.Parameter("flux", 2), total_rate=True)
    close(m.solve(a(s="p")), (40 - 2 * T) / 4)
    assert m.model.rules["drain"].total_rate


def test_reversible_total_rate(m):
    a, b = m.Monomer("A"), m.Monomer("B")
    m.seed(a(), 30)
    m.seed(b(), 10)
    m.Rule("swap", a() | b(), m.Parameter("there", 2), m.Parameter("back", 0.5), total_rate=True)
    close(m.solve(b()), 10 + 1.5 * T)


def test_rate_that_depends_on_time(m):
    a = m.Monomer("A")
    m.Rule("make", None >> a(), m.Expression("rate", m.Parameter("k", 2) * sympy.exp(-time)))
    close(m.solve(a()), 2 * (1 - np.exp(-T)))


def test_quarter_second_pulse_in_a_long_run_at_default_tolerance(m):
    a, onset = m.Monomer("A"), m.Parameter("onset", 1000)
    pulse = sympy.Piecewise((8, (time >= onset) & (time < onset + 0.25)), (0, True))
    m.Rule("make", None >> a(), m.Expression("pulse", pulse))
    found = m.solve(a(), {"onset": [1000, 3456.7]}, times=[0, 2500, 5000], rtol=1e-3)
    close(found, [[0, 2, 2], [0, 0, 2]])


def test_pulse_train_and_heaviside(m):
    a = m.Monomer("A")
    train = sympy.Piecewise((1, sympy.Mod(time, 1) < 0.125), (0, True)) * sympy.Heaviside(time - 2)
    m.Rule("make", None >> a(), m.Expression("train", train))
    close(m.solve(a(), times=[0, 2, 4, 10]), [0, 0, 0.25, 1])


def test_unknown_function_is_refused_by_name(m):
    a = m.Monomer("A")
    m.Rule("make", None >> a(), m.Expression("rate", sympy.besselj(0, time)))
    with pytest.raises(InputError, match="expression rate: the function 'besselj'"):
        m.solve(a())

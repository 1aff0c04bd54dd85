"""A BNGL file's protocol, against BioNetGen's own simulator."""

import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpcmm
from hpcmm.network.bionetgen import bionetgen_folder

MODEL = """begin parameters
  dose 0.5
  scale 2
  L_0 dose*scale
  R_0 3
  k_on 0.3
  K 2
  k_off k_on*K
  make 0.4
end parameters
begin species
  L(r) L_0
  R(l,s~u) R_0
end species
begin observables
  Molecules Free L(r)
  Molecules Bound L(r!+)
  Molecules P R(s~p)
  Molecules Total R()
end observables
begin reaction rules
  L(r) + R(l) <-> L(r!1).R(l!1) k_on, k_off
  R(l!+,s~u) -> R(l!+,s~p) 0.7
  R(s~p) -> R(s~u) 0.2
  0 <-> R(l,s~u) make, 0.1
end reaction rules
generate_network({overwrite=>1})
"""
OUTPUTS = ["Free", "Bound", "P", "Total"]


def run(options):
    return f'simulate({{method=>"ode", n_steps=>4, {options}}})\n'


def scan(options):
    return f'parameter_scan({{method=>"ode", n_steps=>4, t_end=>3, suffix=>"scan", {options}}})\n'


LAST = run('suffix=>"last", t_end=>3')
REST = 'setConcentration("L(r)", 0)\n' + run('suffix=>"equil", t_end=>7')
STEADY = 'setParameter("k_on", 0)\n' + run("t_end=>1e6, steady_state=>1")
DOSE = 'setConcentration("L(r)", "L_0")\n'
DOSES = scan('parameter=>"dose", par_scan_vals=>[1, 2.5, 8]')


@pytest.fixture
def write(tmp_path):
    def write(actions, model=MODEL):
        (tmp_path / "model.bngl").write_text(model + actions)
        return tmp_path / "model.bngl"

    return write


def bionetgen(file, output):
    command = ["perl", bionetgen_folder() / "BNG2.pl", file.name]
    subprocess.run(command, cwd=file.parent, check=True, capture_output=True)
    return np.loadtxt(file.with_name(f"model_{output}"))


def assert_matches(file, source=None):
    """The last five rows, but the first of them, which BioNetGen writes before a dose if it continues."""
    expected = bionetgen(file, "last.gdat")[-4:]
    found = hpcmm.simulate(source or file, times=expected[:, 0], conditions=["last"], rtol=1e-8)
    np.testing.assert_allclose(found[OUTPUTS], expected[:, 1:], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "actions",
    [
        REST + DOSE + LAST,
        "saveParameters()\n" + STEADY + "resetParameters()\n" + LAST,
        REST + 'setParameter("k_off", "K/7")\nsetParameter("R_0", 9)\nsetParameter("K", 5)\n' + LAST,
        REST + 'addConcentration("R(s~p,l!3).L(r!3)", 2**2/3)\n' + run('suffix=>"last", t_end=>9, continue=>1'),
        REST + 'setConcentration("L(r)", "Total/2")\n' + run('suffix=>"last", t_start=>-2, t_end=>"K"'),
        "begin protocol\n" + REST + DOSE + 'end protocol\nsimulate_protocol({prefix=>"model"})\n' + LAST,
    ],
    ids=["dose", "steady", "derived", "continued", "observable", "block"],
)
def test_a_chain_matches_bionetgen(write, actions):
    assert_matches(write(actions))


STEPS = st.one_of(
    st.builds('setParameter("{}", {})\n'.format, st.sampled_from(["dose", "k_on", "k_off", "L_0"]), st.integers(0, 3)),
    st.builds(
        'setConcentration("{}", "{}")\n'.format,
        st.sampled_from(["L(r)", "R(l,s~p)"]),
        st.sampled_from(["2", "L_0", "dose+k_off"]),
    ),
    st.sampled_from(
        [
            'setParameter("make", "dose/2")\n',
            'addConcentration("R(l,s~u)", "dose")\n',
            "saveConcentrations()\n",
            "resetConcentrations()\n",
            "saveParameters()\n",
            "resetParameters()\n",
            scan('parameter=>"dose", par_scan_vals=>[1, 2]'),
        ]
    ),
    st.just(run('suffix=>"earlier", t_end=>2')),
)


@settings(max_examples=8)
@given(st.lists(STEPS, min_size=5, max_size=12))
def test_any_chain_matches_bionetgen(tmp_path_factory, steps):
    file = tmp_path_factory.mktemp("chain") / "model.bngl"
    file.write_text(MODEL + "saveParameters()\n" + "".join(steps) + 'setParameter("K", 3)\n' + LAST)
    assert_matches(file)


@pytest.mark.parametrize(
    "actions",
    [
        scan('parameter=>"L_0", par_min=>0.1, par_max=>10, n_scan_pts=>3, log_scale=>1'),
        REST + DOSE + DOSES,
        DOSE + STEADY + scan('parameter=>"k_on", par_min=>1, par_max=>2, n_scan_pts=>3'),
        f"begin protocol\n{REST}{DOSE}{LAST}end protocol\n" + DOSES.replace('"ode"', '"protocol"'),
    ],
    ids=["derived", "dose", "steady", "block"],
)
def test_a_scan_as_conditions_and_as_a_table(write, tmp_path, actions):
    expected = bionetgen(file := write(actions), "scan.scan")
    found = hpcmm.simulate(file, times=[3], rtol=1e-8)
    np.testing.assert_allclose(found[OUTPUTS], expected[:, 1:], rtol=1e-5)
    pd.DataFrame({"x": expected[:, 0], "P": expected[:, 3]}).to_csv(tmp_path / "scan.csv", index=False)
    content = tomllib.loads(hpcmm.init(file, tmp_path / "scan.csv", out=tmp_path).path.read_text())
    content["data"]["P"] |= {"kind": "gaussian", "file": tmp_path / "scan.csv", "sd": 1e-4}
    assert is_exact(content | {"model": file}, rows=3)


def is_exact(scenario, rows):
    """Whether the model meets data with a standard deviation of 1e-4."""
    best = -rows * np.log(1e-4 * np.sqrt(2 * np.pi))
    return hpcmm.evaluate(scenario, rtol=1e-8).log_likelihood[0] == pytest.approx(best, abs=0.01)


def test_a_scan_without_resets_keeps_its_state(write):
    file = write(scan('parameter=>"k_on", par_scan_vals=>[1, 0.1, 3], reset_conc=>0'))
    expected = bionetgen(file, "scan.scan")
    found = hpcmm.simulate(file, times=[3], rtol=1e-8)
    np.testing.assert_allclose(found[OUTPUTS], expected[:, 1:], rtol=1e-5)


def test_each_simulate_has_its_own_clock(write):
    model = MODEL.replace("begin reaction", "begin functions\nf() = time()\nend functions\nbegin reaction")
    file = write(run("t_end=>4") + LAST, model.replace("0 <-> R(l,s~u) make, 0.1", "0 -> R(l,s~u) f()"))
    assert hpcmm.simulate(file, times=[0, 2]).Total.tolist() == pytest.approx([11, 13], rel=1e-3)


def test_init_writes_every_branch_and_the_grid_skips_the_lead_up(write, tmp_path):
    file = write(
        REST + "saveConcentrations()\n" + run('suffix=>"none", t_end=>3') + "resetConcentrations()\n" + DOSE + LAST
    )
    made = hpcmm.init(file, out=tmp_path)
    conditions = tomllib.loads(made.path.read_text())["conditions"]
    assert conditions["none"] == {"set": {"Free": 0}, "start": -7}
    assert conditions["last"] == conditions["none"] | {"changes": [{"time": 0, "set": {"Free": "L_0"}}]}
    assert hpcmm.simulate(made.path).time.agg(["min", "max"]).tolist() == [0, 3]
    assert_matches(file, made.path)


def data(rows, **keys):
    table = pd.DataFrame({"t": rows[:, 0], "value": rows[:, 3], "amount": 4.0})
    return {"P": {"file": table, "time": "t", "observable": "P", "sd": 1e-4, **keys}}


def test_a_scenario_follows_the_protocol_at_other_values(write):
    actions = STEADY + 'setParameter("k_on", {})\n' + LAST
    rows = bionetgen(write(actions.replace("{}", "4"), MODEL.replace("make 0.4", "make 1")), "last.gdat")
    scenario = {"model": write(actions.replace("{}", "1")), "parameters": {"make": 1}}
    assert not is_exact(scenario | {"data": data(rows)}, 5)
    assert is_exact(scenario | {"data": data(rows, set={"k_on": "amount"})}, 5)
    by_hand = {"set": {"k_on": 0}, "equilibrate": True, "changes": [{"time": 0, "set": {"k_on": 4}}]}
    assert is_exact(scenario | {"conditions": {"mine": by_hand}, "data": data(rows, condition="mine")}, 5)
    problem = hpcmm.build(scenario, data=data(rows, set={"k_on": "amount"}))
    assert is_exact(hpcmm.Problem.from_bundle(problem.bundle()), 5)


def test_a_table_named_after_a_suffix_gets_that_simulation(write, tmp_path):
    file = write(REST + DOSE + LAST + 'setConcentration("L(r)", 0)\n' + run('suffix=>"wash", t_end=>3'))
    (tmp_path / "last.csv").write_text("time,P\n1,0.5\n2,0.7\n")
    (tmp_path / "other.csv").write_text("time,arm,Bound\n1,wash,0.5\n2,drug,0.7\n")
    made = hpcmm.init(file, tmp_path / "last.csv", tmp_path / "other.csv", out=tmp_path)
    content = tomllib.loads(made.path.read_text())
    assert content["data"]["P"]["condition"] == "last"
    assert content["conditions"]["drug"] == content["conditions"]["wash"]
    assert_matches(file, made.path)


def test_a_protocol_is_never_skipped_unasked(write):
    rows, file = np.ones((1, 4)), write(REST + DOSE + LAST)
    own = {"model": file, "conditions": {"drug": {"set": {"make": 0}}}}
    with pytest.raises(hpcmm.InputError, match=r"conditions.drug would skip the protocol at .*line 28"):
        hpcmm.load(own)
    assert hpcmm.simulate(own | {"simulation": {"use_protocol": False}}, times=[0, 1]).Free[0] == 1
    with pytest.raises(hpcmm.InputError, match="would be skipped"):
        hpcmm.Simulator(file)
    with pytest.raises(hpcmm.InputError, match=r"which simulation.*scanned 'dose'.*scan_2\.5"):
        hpcmm.build(model=write(DOSES), data=data(rows))
    assert not hpcmm.build(model=file, data=data(rows, set={"dose": "amount"})).conditions.names
    assert hpcmm.Simulator(file).run([0, 1], {"dose": 3}).values[0, 0, 0] == 6


def test_a_simulation_that_starts_late_is_shown_from_there(write):
    found = hpcmm.simulate(write(run("t_start=>2, t_end=>4")), times=[0, 2, 4])
    assert (found.time.tolist(), found.Free[0]) == ([2, 4], 1)


def test_one_plain_simulate_is_no_protocol(write):
    file = write(run('t_start=>0, t_end=>10^2, stop_if=>"P>1"') + 'setParameter("dose", 9)\nquit()\n' + LAST)
    found = hpcmm.simulate(file, times=[0, 1])
    assert (found.Free[0], "condition" in found) == (1, False)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ('readFile({file=>"x.net"})', "line 28: the action readFile"),
        ('setConcentration("R(l)", 1)', r"line 28: 'R\(l\)' is not one species"),
        ('setParameter("dos", 1)', "Did you mean 'dose'"),
        ('setParameter("dose", "L_0")', "from itself"),
        ('setParameter("dose", 10^2)', "exclusive or"),
        ('setParameter("dose",\n1)', "line 28: cannot read this action"),
        ('resetConcentrations("x")\n' + LAST, "nothing saved"),
        (run('t_end=>1, stop_if=>"P>1"'), "stop_if is not supported"),
        (STEADY + run("t_end=>9, continue=>1"), "unknown time"),
        (scan('parameter=>"dose", par_min=>1, par_max=>2, n_scan_pts=>1e9'), "1,000 points"),
    ],
)
def test_refused_by_name(write, actions, message):
    with pytest.raises(hpcmm.InputError, match=message):
        hpcmm.simulate(write(f"{actions}\n{LAST}"), times=[0, 1])

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm import InputError, Problem
from hpcmm.network import Network, Reaction
from hpcmm.pool import limit_threads

RATE = {"k": {"prior": "log-normal", "sd_log10": 1}}
EXACT = {"rtol": 1e-9, "duration": 8, "time_unit": "h"}


def made(t, k=0.5, start=10):
    return start * (1 - np.exp(-np.multiply(k, t)))


def course(frame, **more):
    return {"file": pd.DataFrame(frame), "time": "t", "observable": "B", "sd": 2, **more}


def seen(problem, name="d", **values):
    return problem.datasets[name].x(problem.solve(problem.values(values))[0])[0].squeeze()


def test_data_sets_add_up_with_replicates_units_and_missing_values(conversion):
    first = course({"t": [60, 60, 120, 180], "value": [4, 5, None, 7]}, time_unit="min")
    second = course({"t": [1], "value": [1.0]}, observable="B / A", sd={"prior": "exponential", "scale": 1, "value": 3})
    problem = hpcmm.build(model=conversion, simulation=EXACT, parameters=RATE, data={"d": first, "e": second})
    assert (problem.names, problem.datasets["d"].missing, problem.cells) == (("k", "e_sd"), 1, 1)
    (row,) = hpcmm.evaluate(problem, {"k": 0.3}).itertuples()
    expected = stats.norm(made([1, 1, 3], 0.3), 2).logpdf([4, 5, 7]).sum() + stats.norm(np.expm1(0.3), 3).logpdf(1)
    assert row.log_likelihood == pytest.approx(expected)
    assert row.log_prior == pytest.approx(stats.lognorm(np.log(10), scale=0.5).logpdf(0.3) - 3)
    assert problem.target().solved.tolist() == [True, False]


def test_conditions_set_and_scale_and_share_their_solves(conversion):
    conditions = {"plain": {}, "slow": {"scale": {"k": "10^delta"}}, "low": {"set": {"A_0": 4}}}
    by_column = course({"t": 2, "value": 0, "line": ["Plain", "slow", "slow"], "dose": [2, 2, 3]})
    by_column |= {"condition_column": "line", "set": {"A_0": "2 * dose"}}
    problem = hpcmm.build(
        model=conversion,
        simulation=EXACT,
        parameters={"delta": {"prior": "normal", "mean": 0, "sd": 1}},
        conditions=conditions,
        data={"d": by_column, "e": course({"t": [1], "value": 0}, condition="low")},
    )
    assert seen(problem, delta=-1) == pytest.approx(made(2, [0.5, 0.05, 0.05], np.array([4, 4, 6])))
    assert seen(problem, "e") == pytest.approx(made(1, start=4))
    assert problem.cells == 3


def test_a_dose_given_by_its_initial_amount_parameter(conversion):
    conditions = {"c": {"changes": [{"time": 1, "set": {"A_0": 0}}, {"time": 2, "add": {"A": 3}}]}}
    data = {"d": course({"t": [2, 3, "inf"], "value": 0}, condition="c")}
    problem = hpcmm.build(model=conversion, simulation=EXACT, conditions=conditions, data=data)
    assert seen(problem) == pytest.approx(made(1) + np.array([0, made(1, start=3), 3]))


def test_drawn_cells_have_the_mean_cv_and_correlation_asked_for(conversion):
    cells = {"vary": ["A_0", "k"], "cells": 20_000, "cv": 0.5, "cv_of": {"k": 0.1}}
    cells["correlations"] = [{"between": ["k", "A_0"], "value": -0.6}]
    scenario = {"model": conversion, "populations": {"p": cells}}
    frame = hpcmm.simulate(scenario, {"A_0": 20}, observables=["A", "k"], times=[0], population="p")[["A", "k"]]
    assert frame.mean().tolist() == pytest.approx([20, 0.5], rel=0.01)
    assert (frame.std() / frame.mean()).tolist() == pytest.approx([0.5, 0.1], rel=0.03)
    assert np.log(frame).corr().iloc[0, 1] == pytest.approx(-0.6, abs=0.02)


def test_cells_from_a_table_follow_a_sampled_cv(conversion):
    z, s = np.array([-1, 0, 2]), np.sqrt(np.log1p(np.array([0.2, 0.6]) ** 2))
    table = pd.DataFrame({"id": list("abc"), "r": np.exp(s[0] * z - s[0] ** 2 / 2), "start": [1, 2, 3]})
    cells = {"file": table, "cell": "id", "relative": {"k": "r"}, "absolute": {"A": "start"}, "table_cv": 0.2}
    data = {
        "d": course({"t": 1, "value": 0, "who": list("ca")}, population="p", cell="who"),
        "e": course({"t": [1, 2, 1], "value": 0}, population="p", average=True),
    }
    problem = hpcmm.build(model=conversion, simulation=EXACT, populations={"p": cells}, data=data)
    rates = 0.5 * np.exp(s[1] * z - s[1] ** 2 / 2)
    assert seen(problem, p_cv=0.6) == pytest.approx(made(1, rates, table.start.to_numpy())[[2, 0]])
    assert seen(problem, "e", p_cv=0.6) == pytest.approx([made(t, rates, table.start).mean() for t in (1, 2, 1)])
    assert problem.cells == 3


def fates(conversion, cells, **more):
    features = [{"observable": "B", "at": "rises_to", "level": 5, "read": "time"}, {"observable": "B", "at": "end"}]
    table = pd.DataFrame({"value": np.resize(["a", "b"], cells)})
    data = {"file": table, "kind": "nominal", "categories": ["a", "b"], "population": "p", "features": features}
    return hpcmm.build(
        model=conversion,
        simulation={"duration": 8},
        parameters=RATE,
        populations={"p": {"vary": ["k", "A_0"], "cells": cells, "cv": 0.1, "synthetic": True}},
        data={"d": data | {"weights": {"value": [1, -0.5]}} | more},
    )


def test_an_undefined_feature_is_a_named_rejection(conversion):
    result = hpcmm.evaluate(fates(conversion, 50), {"k": [0.5, 1e-4, np.inf]})
    assert result.status.tolist() == ["ok", "d: undefined feature", "not_finite"]
    assert np.isfinite(result.log_likelihood).tolist() == [True, False, False]


def test_a_likelihood_is_the_same_in_any_batch_on_any_threads(conversion):
    target = fates(conversion, 333, steps=["log10", "standardize", "pca"]).target()
    points = np.random.default_rng(0).normal([-0.7, 1, 0, 0, 0], 0.1, (7, 5))
    for which in (target, target.surrogate):
        with limit_threads(3):
            together = which.score(points, which.solve(points)[0])[0]
        with limit_threads(1):
            alone = [which.score(point[None], which.solve(point[None])[0])[0][0] for point in points]
        assert np.isfinite(together).all()
        assert together.tolist() == alone


def test_the_rough_target_solves_few_cells_and_comes_close(conversion):
    target, points = fates(conversion, 1000).target(), np.array([[-0.7, 1, 0, 1, -0.5]])
    assert target.surrogate.cells <= 12
    errors = np.abs(target.surrogate.solve(points)[0] / target.solve(points)[0] - 1)
    assert np.quantile(errors, 0.99) < 0.08  # the few cells beyond the anchors are further off
    assert fates(conversion, 15).target().surrogate is None


def test_the_rough_target_spends_its_few_cells_on_the_trait_that_matters():
    idle = {f"idle{i}": 1.0 for i in range(5)}
    rate = ("*", "k", "A", ("+", 1.0, *(("*", 1e-4, name) for name in idle)))
    model = Network({"A": 10.0, "B": 0.0}, {"k": 0.5, **idle}, (Reaction(rate, {"A": -1.0, "B": 1.0}),))
    cells = {"vary": ["k", *idle], "cells": 300, "cv": 0.3}
    data = course({"t": [3], "value": [5]}, population="p", average=True)
    target = hpcmm.build(model=model, parameters=RATE, populations={"p": cells}, data={"d": data}).target()
    true, surrogate = (which.solve(np.log([[0.5]]))[0] for which in (target, target.surrogate))
    assert target.surrogate.cells == 10
    assert (surrogate - true).std() < 0.03 * true.std()


def test_cells_that_differ_in_nothing_that_matters_are_solved_once(conversion):
    model = Network(conversion.species, conversion.parameters | {"idle": 1.0}, conversion.reactions)
    cells, data = (
        {"vary": ["idle"], "cells": 30, "cv": 0.3},
        course({"t": [3], "value": [5]}, population="p", average=True),
    )
    target = hpcmm.build(model=model, parameters=RATE, populations={"p": cells}, data={"d": data}).target()
    assert target.surrogate.cells == 1
    assert target.surrogate.solve(np.zeros((1, 1)))[0] == pytest.approx(target.solve(np.zeros((1, 1)))[0])


def test_memory_follows_the_block_in_flight(conversion):
    problem = fates(conversion, 4000)
    problem.prepare()
    tracemalloc.start()
    with limit_threads(2):
        problem.log_likelihood(problem.values({"k": np.full(16, 0.5)}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 4000 * 200 * 8 / 10


def test_held_out_rows_are_predicted_but_neither_scored_nor_standardized_on(conversion):
    table = pd.DataFrame({"dose": [1, 2, 3, 40], "value": [1, 2, 4, 9], "lab": list("xxxy")})
    data = {"kind": "gaussian-process", "set": {"A_0": "dose"}, "features": [{"observable": "B", "at": 1}]}

    def build(**more):
        return hpcmm.build(model=conversion, data={"d": data | more})

    problem = build(file=table, hold_out={"lab": "Y"})
    assert hpcmm.evaluate(problem).equals(hpcmm.evaluate(build(file=table[:3])))
    assert problem.datasets["d"].held_out == 1
    assert seen(problem.for_prediction()) == pytest.approx((table.dose - 2) / np.std([1, 2, 3]), rel=1e-3)


OWN = """
import hpcmm
from hpcmm.measurement import Parameter
from scipy.stats import poisson

class Counts(hpcmm.Measurement):
    def parameters(self):
        return {"gain": Parameter(2.0, {"prior": "exponential", "scale": 5}, positive=True)}

    def pointwise(self, x, p):
        return poisson.logpmf(self.observed, p["gain"] * x[:, :, 0])

    def simulate(self, x, p, rng):
        return rng.poisson(p["gain"] * x[:, :, 0])
"""


def test_a_users_class_works_and_a_store_runs_it_only_when_trusted(conversion, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    data = {"file": pd.DataFrame({"t": [1, 2], "value": [7, 12]}), "time": "t", "observable": "B", "gain": 3}
    problem = hpcmm.build(model=conversion, simulation=EXACT, data={"d": data | {"kind": f"{tmp_path}/own.py:Counts"}})
    expected = stats.poisson(3 * made([1, 2])).logpmf([7, 12]).sum()
    assert hpcmm.evaluate(problem).log_likelihood[0] == pytest.approx(expected)
    (tmp_path / "own.py").unlink()
    with pytest.raises(InputError, match="--trust-code"):
        Problem.from_bundle(problem.bundle())
    assert hpcmm.evaluate(Problem.from_bundle(problem.bundle(), trust_code=True)).equals(hpcmm.evaluate(problem))


def test_differences_name_what_changed_and_ignore_the_rest(conversion):
    def build(values=(1, 2), sd=1, **more):
        parameters = {"k": {"prior": "log-normal", "sd_log10": sd}}
        return hpcmm.build(
            model=conversion, parameters=parameters, data={"d": course({"t": [1, 2], "value": values})}, **more
        )

    bundle = build().bundle()
    assert build(("1.0", "2"), title="new", sampler={"stop": "strict"}).differences(bundle) == []
    assert build((1, 3)).differences(bundle) == ["table of data.d.value[2] was 2.0 and is now 3.0"]
    assert "parameters.k.sd_log10 was 1.0 and is now 2.0" in build(sd=2).differences(bundle)


def test_measurement_parameters_can_be_fixed_shared_or_given_priors(conversion):
    blot = {"kind": "ordinal", "categories": 3, "file": pd.DataFrame({"t": [1, 2], "value": [0, 2]})}
    blot |= {"time": "t", "observable": "B"}
    data = {
        "d": blot | {"slope": "steep", "gaps": [2, {"prior": "normal", "mean": 1, "sd": 1}]},
        "e": blot | {"slope": "steep", "thresholds": [-1, 4]},
        "f": blot,
    }
    problem = hpcmm.build(model=conversion, parameters={"steep": {"prior": "exponential", "scale": 2}}, data=data)
    assert problem.names == ("steep", "d_gap2", "f_slope", "f_gap1", "f_gap2")
    assert problem.priors.by_name["d_gap2"].lower == 0
    assert problem.derived(problem.values())["e_threshold2"] == 4
    # Only the default priors, which are for readings from 0 to 1, bring a rescaling with them.
    assert (seen(problem, "f").tolist(), problem.datasets["e"].steps) == ([0, 1], [])


def test_classical_fit_feeds_evaluate(conversion):
    times = np.linspace(0, 8, 400)
    blot = {"kind": "ordinal", "categories": 3, "time": "t", "observable": "B", "misclassification": 0}
    blot |= {"file": pd.DataFrame({"t": times}), "slope": 2, "gaps": [4, 4]}
    blot["file"] = hpcmm.synthesize({"model": conversion, "data": {"d": blot}})["d.csv"]
    fitted = hpcmm.fit(problem := hpcmm.build(model=conversion, data={"d": blot}))
    assert fitted.iloc[0].tolist() == pytest.approx([2, 4, 4], rel=0.25)
    assert hpcmm.evaluate(problem, fitted).status[0] == "ok"


def test_rows_to_predict_leave_the_fitted_rows_as_they_were(conversion):
    table = {"t": [1, 2, 9, None], "value": [0.5, 1, None, None], "note": ["", "", "", "a footnote"]}
    problem = hpcmm.build(model=conversion, data={"d": course(table, normalize="max")})
    assert seen(problem.for_prediction()) == pytest.approx(made([1, 2, 9]) / made(2), rel=1e-3)
    assert seen(problem) == pytest.approx(made([1, 2]) / made(2), rel=1e-3)

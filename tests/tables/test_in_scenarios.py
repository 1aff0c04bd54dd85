import numpy as np
import pytest
from scipy.stats import norm

import hpcmm
from hpcmm import InputError
from hpcmm.posterior.problem import Problem

PLAIN = {"time": "time", "observable": "Na", "sd": 1}
CELLS = {"cells": {"vary": ["k"], "cells": 20, "cv": 0.3}}
HALF_LIFE = {"observable": "Na", "at": "falls_to", "level": 5, "read": "time"}


def score(problem):
    return hpcmm.evaluate(problem).log_likelihood[0]


@pytest.mark.parametrize(("declared", "typed"), [("-", "-"), ("-", "\N{EN DASH}"), ("null", "NULL"), ("?", "?")])
def test_a_declared_category_is_no_gap(sodium, declared, typed):
    def blot(lowest, cell):
        text = f"time,value\n0,strong\n9,Strong.\n20,{cell}\n30,NA\n40,{cell}\n"
        spec = {"kind": "ordinal", "time": "time", "observable": "Na", "categories": [lowest, "strong"]}
        return sodium(spec | {"file": text})

    problem = blot(declared, typed)
    assert score(problem) == score(blot("absent", "absent")) == score(Problem.from_bundle(problem.bundle()))
    assert problem.datasets["set0"].missing == 1
    assert "'NA' is read as not measured." in problem.datasets["set0"].table.notes


def test_conditions_observables_and_filters_are_no_gaps(sodium):
    text = "time,genotype,ion,drug,value\n5,wt,Na,-,6\n5,Null,Na,-,1\n5,wt,Na,x,99\n9,null,Na,-,3\n"
    spec = {"file": text, "time": "time", "condition_column": "genotype", "observable_column": "ion", "sd": 1}
    conditions = {"wt": {}, "null": {"set": {"Na": 0}}}
    problem = sodium(spec | {"where": {"drug": "-"}, "hold_out": {"time": 9}}, conditions=conditions)
    assert score(problem) == pytest.approx(norm.logpdf([6, 1], [10 * np.exp(-0.5), 0]).sum())


def test_synthesize_keeps_names_that_look_like_gaps(sodium, tmp_path):
    (path := tmp_path / "design.csv").write_text("time,genotype,value\n5,wt,\n5,null,\n")
    data = {name: PLAIN | {"file": path, "where": {"genotype": name}} for name in ("wt", "null")}
    frames = hpcmm.synthesize({"model": sodium().network, "data": data}, seed=0)
    assert frames["design.csv"].genotype.tolist() == ["wt", "null"]


def test_event_times_follow_their_heading(sodium):
    def deaths(heading, *cells):
        spec = {"kind": "event-times", "population": "cells", "features": [HALF_LIFE], "end": 9, "value": heading}
        return sodium(spec | {"file": "\n".join([heading, *cells])}, time_unit="min", populations=CELLS)

    problem = deaths("died_s", "360", "450", "540")
    assert score(problem) == pytest.approx(score(deaths("died", "6", "7.5", "9")), rel=1e-12)
    assert problem.datasets["set0"].measurement.write(np.array([6.0]))["died_s"] == pytest.approx([360])


def test_other_readings_of_time_must_be_in_the_models_unit(sodium):
    spec = {"file": "half-life (s)\n400\n", "value": "half-life", "features": [HALF_LIFE], "sd": 1}
    with pytest.raises(InputError, match="Convert the column to min"):
        sodium(spec, time_unit="min")
    shares = {"kind": "fraction", "population": "cells", "fate": "below", "threshold": 7, "value": "dead by 1 h"}
    assert np.isfinite(score(sodium(spec | shares | {"file": "dead by 1 h\n40\n"}, time_unit="min", populations=CELLS)))


def test_check_says_what_was_skipped_and_how_tables_were_read(sodium, tmp_path):
    (path := tmp_path / "cells.csv").write_text("My cells\n\nid;amount\na;9,5\nb;10,5\n")
    spec = PLAIN | {"file": "time_h,batch,value\n0.1,a,5\n0.2,a,-\n0.2,b,3\n", "time": "time_h"}
    spec |= {"where": {"batch": "a"}, "population": "cells", "average": True}
    cells = {"cells": {"file": path, "absolute": {"Na": "amount"}}}
    problem = sodium(spec, time_unit="min", populations=cells, parameters={"k": {"prior": "log-normal", "sd_log10": 1}})
    text = str(hpcmm.check(problem, draws=2))
    for said in ("1 without a value", "1 left out by `where`", "gives times in h", "as a title", "mark is a comma"):
        assert said in text


def test_init_reads_clock_times_and_a_null_genotype(tmp_path):
    (path := tmp_path / "data.txt").write_text("time genotype pERK\n0:30 wt 0.5\n1:30 null 0.25\n")
    model = hpcmm.init(example="blot", out=tmp_path / "blot").path.with_name("model.py")
    (data,) = hpcmm.load(hpcmm.init(model, path, out=tmp_path, time_unit="min")).datasets.values()
    assert (data.plan.times.tolist(), data.plan.conditions.tolist()) == ([30, 90], ["wt", "null"])
    path.write_text("time,pERK\n1,0.5\n2,#DIV/0!\n3,0.7\n")
    with pytest.raises(InputError, match="line 3"):
        hpcmm.init(model, path, out=tmp_path / "other")

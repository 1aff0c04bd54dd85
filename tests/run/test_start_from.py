import numpy as np
import pytest

import hpcmm
from hpcmm import InputError
from hpcmm.store import RunStore
from tests.support.chain import contents, write_scenario

BLOT = """
[data.blot]
file = "B.csv"
kind = "relative"
sd = 0.3
time = "time"
value = "B"
observable = "B"
"""
NORMAL = {"prior": "normal", "mean": 0, "sd": 5}


def around(centre):
    return lambda p: -sum(((value - centre) / 0.1) ** 2 for value in p.values()) / 2


def sample(function, priors, out, **options):
    return hpcmm.sample(function, priors, out, batched=True, progress=False, **options)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    return sample(around(1), {"a b": NORMAL}, tmp_path_factory.mktemp("earlier") / "run.zarr").path


def test_one_more_blot_begins_at_the_earlier_posterior(tmp_path, cli):
    first = hpcmm.calibrate(write_scenario(tmp_path), tmp_path / "first.zarr", progress=False)
    before, scenario = contents(first.path), write_scenario(tmp_path, BLOT)
    done = cli("run", scenario, "--out", tmp_path / "second.zarr", "--start-from", first.path, "--chains", 6)
    assert done.returncode == 0, done.stderr
    second = RunStore(tmp_path / "second.zarr")
    assert np.median(np.abs(np.log(second.read("warmup_posterior", "k1")[:, :3]))) < 0.3
    assert second.warmup_draws < RunStore(first.path).warmup_draws
    assert contents(first.path) == before


@pytest.mark.parametrize(
    "options", [{}, {"sampler": {"tempered": False}}, {"sampler": {"temperatures": 5}}, {"chains": 40}]
)
def test_it_never_changes_the_target(tmp_path, earlier, options):
    """The data contradict the earlier ones; one prior rules the earlier values out, and one parameter is new."""
    priors = {"c a": NORMAL, "b": {"prior": "log-uniform", "lower": 2, "upper": 9}}
    run = sample(around(4), priors, tmp_path / "run.zarr", start_from=earlier, **options)
    assert run.converged
    for found in run.summary().parameters.values():
        assert (found.median, found.sd) == pytest.approx((4, 0.1), abs=0.035)


def test_such_a_run_resumes_exactly_without_the_earlier_one(tmp_path, earlier):
    whole = sample(around(1.1), {"a b": NORMAL}, tmp_path / "whole.zarr", start_from=earlier)
    sample(around(1.1), {"a b": NORMAL}, tmp_path / "cut.zarr", start_from=earlier, max_steps=77)
    sample(around(1.1), {"a b": NORMAL}, tmp_path / "cut.zarr", start_from=tmp_path / "gone.zarr")
    assert contents(tmp_path / "cut.zarr") == contents(whole.path)


def test_an_unrelated_or_missing_run_is_refused(tmp_path, earlier):
    for start, message in ((earlier, "none of this run's parameters"), (tmp_path / "no.zarr", "does not exist")):
        with pytest.raises(InputError, match=message):
            sample(around(1), {"z": NORMAL}, tmp_path / "run.zarr", start_from=start)
    assert not list(tmp_path.iterdir())

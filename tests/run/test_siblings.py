"""A run on one machine shares its chains among processes."""

import psutil
import pytest

import hpcmm
from hpcmm.errors import HpcmmError
from hpcmm.pool import limit_threads
from hpcmm.run import loop, recruiting
from tests.support.chain import contents, write_scenario


@pytest.fixture
def joined(monkeypatch):
    """Has runs wait for their siblings after the first step. Gives the siblings' processes."""
    found, exchange = [], recruiting.Recruiter.exchange

    def waited_for(recruiter):
        before = set(psutil.Process().children())
        exchange(recruiter)
        assert recruiter._siblings._loaded.wait(120)
        found.extend(set(psutil.Process().children()) - before)
        return exchange(recruiter)

    monkeypatch.setattr(recruiting, "_SHORT_RUN_SECONDS", -1)
    monkeypatch.setattr(recruiting.Recruiter, "exchange", waited_for)
    monkeypatch.setenv("HPCMM_THREADS", "2")
    return found


@pytest.mark.parametrize("cores", [2, 4])
def test_siblings_change_no_draw_and_no_audit(tmp_path, joined, monkeypatch, cores):
    """With four, each chain has a team."""
    monkeypatch.setenv("HPCMM_THREADS", str(cores))
    scenario = write_scenario(tmp_path, "[sampler]\nchains = 2")
    shared = hpcmm.calibrate(scenario, tmp_path / "shared.zarr", progress=False)
    assert len(joined) == cores - 1 and not any(process.is_running() for process in joined)
    monkeypatch.undo()
    with limit_threads(1):
        alone = hpcmm.calibrate(scenario, tmp_path / "alone.zarr", progress=False)
    assert shared.converged and contents(shared.path) == contents(alone.path)
    assert (shared.status.evidence, shared.status.audits) == (alone.status.evidence, alone.status.audits)


def test_a_killed_sibling_is_named_and_the_run_resumes(tmp_path, joined, monkeypatch):
    def troubled(self, one_round=loop.Loop._round):
        if self._sampler.step > 100 and len(joined) == 1:
            joined[0].kill()
        return one_round(self)

    monkeypatch.setattr(loop.Loop, "_round", troubled)
    scenario, out = write_scenario(tmp_path), tmp_path / "run.zarr"
    with pytest.raises(HpcmmError, match="was killed"):
        hpcmm.calibrate(scenario, out, checkpoint_seconds=1e-9, progress=False)
    monkeypatch.undo()
    assert hpcmm.calibrate(scenario, out, max_steps=300, progress=False).steps == 300


def test_a_users_own_code_stays_in_their_process(tmp_path):
    problem = hpcmm.load(write_scenario(tmp_path))
    assert recruiting.can_be_shared(problem)
    measurement = problem.datasets["B"].measurement
    measurement.__class__ = type("Own", (type(measurement),), {"__module__": __name__})
    assert not recruiting.can_be_shared(problem)

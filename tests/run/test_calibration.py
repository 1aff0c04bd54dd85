import itertools
import os
import pty
import re
import signal
import subprocess
import sys
import time
import tomllib

import arviz
import numpy as np
import pytest

import hpcmm
from hpcmm.errors import InputError
from hpcmm.pool import limit_threads
from hpcmm.store import RunStore
from tests.support.chain import contents, exact_b, write_scenario


def calibrate(scenario, out, **options):
    return hpcmm.calibrate(scenario, out, **{"progress": False} | options)


def files(path):
    return {file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in path.rglob("*")}


@pytest.fixture
def scenario(tmp_path):
    return write_scenario(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.zarr"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return calibrate(write_scenario(folder), folder / "run.zarr", stop="strict")


def test_the_stored_posterior_matches_quadrature(whole):
    logs = np.log([1.0, 0.3]) + np.stack(np.meshgrid(*[np.linspace(-1, 1, 200)] * 2), axis=-1).reshape(-1, 2)
    residuals = (exact_b(*np.exp(logs).T[..., None]) - exact_b(1.0, 0.3)) / 0.3
    prior = (logs - np.log([1.0, 0.3])) / (0.5 * np.log(10))
    weights = np.exp(-0.5 * (residuals**2).sum(axis=1) - 0.5 * (prior**2).sum(axis=1))
    mean = np.average(logs, axis=0, weights=weights)
    sd = np.sqrt(np.average((logs - mean) ** 2, axis=0, weights=weights))
    draws = np.log(whole.posterior[["k1", "k2"]].to_dataarray().values).reshape(2, -1)
    assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 0.15
    np.testing.assert_allclose(draws.std(axis=1), sd, rtol=0.12)


def test_a_converged_run_meets_its_rule_by_arviz(whole):
    store = RunStore(whole)
    assert (whole.converged, store.status.stopped_by, store.status.audit["passed"]) == (True, "converged", True)
    for name in store.names:
        draws = store.read("posterior", name, store.judged)
        assert arviz.rhat(draws) <= 1.01
        assert min(arviz.ess(draws), arviz.ess(draws, method="tail", prob=(0.05, 0.95))) >= 400


def test_the_store_alone_explains_its_draws(whole):
    store = RunStore(whole)
    problem = hpcmm.Problem.from_bundle(store.bundle())
    again, _ = problem.log_likelihood(problem.values(store.points(slice(-5, None))[0]))
    np.testing.assert_allclose(store.read("sample_stats", "log_likelihood")[0, -5:], again)
    np.testing.assert_allclose(store.read("tempering", "log_likelihood")[0, -5:, 0], again)
    np.testing.assert_allclose(store.observed_data()["B"]["B"], exact_b(1.0, 0.3))
    steps = [store.read(group, "step")[0] for group in ("warmup_sample_stats", "sample_stats")]
    assert list(np.concatenate(steps)) == list(range(10, whole.steps + 1, 10))
    assert (store.ladder()[0], store.ladder()[-1]) == (1, 0)


def test_a_run_in_pieces_on_other_threads_gives_the_same_draws(whole, scenario, out):
    for steps, threads in zip((1, 37, 1000, 1999, 2003, 2500), itertools.cycle((1, 3, 2))):
        with limit_threads(threads):
            piece = calibrate(scenario, out, max_steps=steps)
        assert (piece.converged, piece.steps, piece.status.stopped_by) == (False, steps, "max-steps")
    assert calibrate(scenario, out, stop="paper").steps < whole.steps
    extended = calibrate(scenario, out, stop="strict")
    assert contents(out) == contents(whole.path)
    assert extended.status.evaluations == whole.status.evaluations


def test_killed_runs_resume_exactly(scenarios, tmp_path):
    # In a process of its own, since it forks.
    code = "import sys, pathlib, tests.support.kills as k; print(k.study(pathlib.Path(sys.argv[1]), 8))"
    outcome = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=scenarios.parent)
    assert re.search(rb"kills=8,.*identical=True", outcome)


def test_a_finished_run_is_left_alone(whole):
    before = files(whole.path)
    assert calibrate(whole.path.with_name("chain.toml"), whole.path, stop="paper").status == whole.status
    assert files(whole.path) == before


def test_the_first_commands_seed_and_chains_hold(scenario, out, tmp_path):
    calibrate(scenario, out, seed=5, chains=3, max_steps=30)
    calibrate(scenario, out, max_steps=60)
    assert contents(out) == contents(calibrate(scenario, tmp_path / "a", seed=5, chains=3, max_steps=60).path)
    assert contents(out) != contents(calibrate(scenario, tmp_path / "b", seed=6, chains=3, max_steps=60).path)


@pytest.mark.parametrize(
    ("file", "old", "new", "options", "difference"),
    [
        ("chain.bngl", "A0 10", "A0 11", {}, "A0 was 10.0 and is now 11.0"),
        ("B.csv", "\n1.0,", "\n1.5,", {}, "time.* was 1.0 and is now 1.5"),
        ("chain.toml", "sd_log10 = 0.5", "sd_log10 = 0.6", {}, "prior of k1"),
        ("chain.toml", "[data.B]", "[sampler]\nthin = 3\n[data.B]", {}, "thin was None and is now 3"),
        ("chain.toml", "", "", {"seed": 1}, "seed was 0 and is now 1"),
        ("chain.toml", "", "", {"chains": 6}, "chains was 4 and is now 6"),
    ],
)
def test_a_change_is_refused_and_touches_no_file(scenario, out, file, old, new, options, difference):
    calibrate(scenario, out, max_steps=20)
    before, changed = files(out), scenario.with_name(file)
    changed.write_text(changed.read_text().replace(old, new))
    with pytest.raises(InputError, match=difference):
        calibrate(scenario, out, **options)
    assert files(out) == before


@pytest.mark.parametrize("option", [{"stop": "soon"}, {"chains": 1}, {"max_steps": 0}, {"max_time": -1}])
def test_a_bad_option_leaves_no_store(scenario, out, option):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        calibrate(scenario, out, **option)
    assert not out.exists()


def test_chains_that_cannot_start_leave_no_store(tmp_path, out):
    scenario = write_scenario(tmp_path)
    scenario.write_text(scenario.read_text().replace('observable = "B"', 'observable = "log(-1 - B)"'))
    with pytest.raises(InputError, match="no start"):
        calibrate(scenario, out)
    assert not out.exists()


def test_a_scenario_may_be_a_name_a_dictionary_or_a_problem(scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (data := tmp_path / "data").mkdir()
    scenario.with_name("B.csv").rename(data / "B.csv")
    forms = [scenario.name, tomllib.loads(scenario.read_text()), hpcmm.load(scenario, data)]
    runs = [calibrate(form, f"{index}.zarr", data_dir=data, max_steps=20) for index, form in enumerate(forms)]
    assert contents(runs[0].path) == contents(runs[1].path) == contents(runs[2].path)


def test_max_time_stops_a_run(scenario, out):
    run = calibrate(scenario, out, max_time=1e-3)
    assert (run.converged, RunStore(out).status.stopped_by) == (False, "max-time")


def test_the_command_reports_and_sets_its_status(cli, scenario, out):
    capped = cli("run", scenario, "--out", out, "--max-steps", 100)
    assert (capped.returncode, "Not converged" in capped.stderr) == (3, True)
    done = cli("run", scenario, "--out", out, env={"MPI4PY_LIBMPI": "/no/such/library"})
    assert done.returncode == 0, done.stderr
    assert re.search(r"step [\d,]+ .* evaluations/s +acceptance \d+% +R-hat [\d.]+ +failed solves 0", done.stderr)
    assert "\x1b" not in done.stderr
    assert "k1" in done.stdout


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_checkpoints_a_live_run(tmp_path, out, number):
    scenario = write_scenario(tmp_path, "[sampler]\nwarmup = 1_000_000")
    command = [sys.executable, "-m", "hpcmm", "run", scenario, "--out", out]
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"step" not in shown:
                shown += os.read(screen, 1000)
            assert b"\x1b[" in shown
            assert RunStore(out).is_live
            with pytest.raises(InputError, match=f"Process {process.pid} .* is writing"):
                calibrate(scenario, out)
            time.sleep(0.1)
            process.send_signal(number)
            assert process.wait(60) == 3
        finally:
            process.kill()
            os.close(screen)
    status = RunStore(out).status
    assert (status.stopped_by, status.steps > 1) == (number.name, True)
    calibrate(scenario, out, max_steps=status.steps + 70)
    assert contents(out) == contents(calibrate(scenario, tmp_path / "b", max_steps=status.steps + 70).path)

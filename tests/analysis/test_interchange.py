import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm.analysis import Densities, import_pydream
from hpcmm.analysis.interchange import arviz
from tests.support.chain import exact_b, write_scenario

PYDREAM = """
import pickle, sys
import numpy as np
from pydream.core import run_dream

densities = pickle.load(sys.stdin.buffer)
chains, _ = run_dream(
    densities.pydream_parameters(), densities.log_likelihood, nchains=3, niterations=4000, nseedchains=40,
    adapt_crossover=False, crossover_burnin=10**9, save_history=False, verbose=False,
)
for number, chain in enumerate(chains):
    np.save(f"line_sampled_params_chain_{number}_4000", chain)
"""


def assert_posterior(line, draws, tolerance):
    sd = np.sqrt(np.diag(line.covariance))
    assert np.abs((draws.mean(axis=0) - line.mean) / sd).max() < tolerance
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=tolerance)


def test_arviz(line, sampled, every_kind):
    run = hpcmm.open_run(sampled)
    data = run.to_arviz(log_likelihood=True, draws=400)
    total = data.log_likelihood["y"].sum("y_row")
    np.testing.assert_allclose(total, data.sample_stats["total_log_likelihood"], rtol=1e-9)
    np.testing.assert_array_equal(data.observed_data["y.value"], line.values)
    assert list(arviz().summary(data).index) == ["a", "b"]
    assert len(arviz().loo(data, pointwise=True).pareto_k) == 12
    assert len(hpcmm.open_run(every_kind).to_arviz(log_likelihood=True).log_likelihood.data_vars) == 6


def test_draws_as_csv(cli, every_kind, tmp_path):
    assert cli("export", every_kind, "--out", tmp_path / "draws.csv").returncode == 0
    frame, run = pd.read_csv(tmp_path / "draws.csv"), hpcmm.open_run(every_kind)
    np.testing.assert_allclose(frame["'=blot_gap1"], run.read("=blot_gap1").ravel(), rtol=1e-13)
    assert not any(name.startswith("=") for name in frame) and frame["draw"].min() == 50
    scores = hpcmm.evaluate(run.problem, tmp_path / "draws.csv")
    assert len(scores) == 200 and np.isfinite(scores["log_likelihood"]).all()


def test_densities_include_the_jacobian(tmp_path):
    sent = pickle.dumps(Densities(hpcmm.load(write_scenario(tmp_path), rtol=1e-8)))
    densities = pickle.loads(sent)  # noqa: S301
    point = np.log([1.2, 0.4])
    prior = stats.norm(np.log([1, 0.3]), 0.5 * np.log(10)).logpdf(point).sum()
    likelihood = stats.norm(exact_b(1.2, 0.4), 0.3).logpdf(exact_b(1.0, 0.3)).sum()
    assert densities.log_prior(point) == pytest.approx(prior)
    assert densities.log_posterior([point, [np.nan, 0]]) == pytest.approx([prior + likelihood, -np.inf])


def test_emcee(line):
    emcee = pytest.importorskip("emcee", reason="needs emcee, from the dev extra")
    densities = Densities(line.problem())
    sampler = emcee.EnsembleSampler(32, 2, densities.log_posterior, vectorize=True)
    sampler.run_mcmc(emcee.State(densities.draw(32, seed=0), random_state=np.random.RandomState(0).get_state()), 800)
    assert_posterior(line, densities.to_natural(sampler.get_chain(discard=200, flat=True)), 0.15)


@pytest.mark.skipif(not os.path.isdir(f"{sys.prefix}/pydream"), reason="needs PyDREAM, which `make test` installs")
def test_pydream_and_back(line, tmp_path):
    problem = line.problem()
    job = pickle.dumps(Densities(problem))
    environment = os.environ | {"PYTHONPATH": f"{sys.prefix}/pydream"}
    subprocess.run([sys.executable, "-c", PYDREAM], input=job, cwd=tmp_path, env=environment, check=True, timeout=300)
    run = import_pydream(problem, list(tmp_path.glob("*.npy")), tmp_path / "run.zarr", scale="coordinates")
    assert_posterior(line, run.sample(6000), 0.3)  # PyDREAM takes no seed, so this is wide.


@pytest.mark.parametrize("cumulative", [False, True])
def test_import_joins_segments_in_order(line, tmp_path, cumulative):
    draws = line.draws(1200).repeat(2, axis=1)
    saved = np.stack([np.log10(np.abs(draws[..., 1])), draws[..., 0]], axis=-1)
    for chain in range(4):
        for start, stop in ((0, 800), (800, 1600), (1600, 2400)):
            piece = saved[chain, 0 if cumulative else start : stop]
            np.save(tmp_path / f"fit_2020_{chain}_{stop}_parameters.npy", piece)
    options = {"scale": "log10", "natural": ["a"], "names": ["b", "a"], "thin": 3}
    run = import_pydream(line.problem(), sorted(tmp_path.glob("*.npy")), tmp_path / "run.zarr", **options)
    np.testing.assert_allclose(run.store.points(slice(None)), draws[:, ::3])
    expected = stats.norm(draws[:, ::3] @ line.design.T, line.sd).logpdf(line.values).sum(axis=2)
    np.testing.assert_allclose(run.store.read("sample_stats", "log_likelihood"), expected, rtol=1e-6)
    assert hpcmm.summary(run).converged


def test_the_import_command_and_its_refusals(cli, tmp_path):
    scenario, out = write_scenario(tmp_path), tmp_path / "run.zarr"
    np.save(chains := tmp_path / "all.npy", np.random.default_rng(0).normal([0, -0.5], 0.02, (3, 30, 2)))
    np.save(tmp_path / "logps.npy", np.zeros((30, 1)))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    causes = {"all": "outside the priors", "logps": "shape", "objects": "cannot be read", "none": "cannot be read"}
    for file, cause in causes.items():
        with pytest.raises(hpcmm.InputError, match=cause):
            import_pydream(scenario, [tmp_path / f"{file}.npy"], out, scale="natural")
    assert not out.exists()
    assert (
        "from PyDREAM do not meet" in cli("import-pydream", scenario, chains, "--out", out, "--scale", "log10").stdout
    )
    with pytest.raises(hpcmm.InputError, match="exists"):
        import_pydream(scenario, [chains], out, scale="log10")
    with pytest.raises(hpcmm.InputError, match="cannot be resumed"):
        hpcmm.calibrate(hpcmm.load(scenario), out)


def tempered_chains(line, seed=0, count=4, length=600):
    """Exact draws at PyDREAM's temperatures, recorded as it does: each step before and after a swap."""
    rng, chains = np.random.default_rng(seed), []
    for beta in 0.001 ** (np.arange(count) / count):
        covariance = np.linalg.inv(np.eye(2) / line.prior_sd**2 + beta * line.design.T @ line.design / line.sd**2)
        mean = covariance @ line.design.T @ line.values * beta / line.sd**2
        chains.append(rng.multivariate_normal(mean, covariance, length).repeat(2, axis=0))
    chains = np.array(chains)
    chains[-2:, 11::20] = chains[:-3:-1, 11::20].copy()
    return chains


@pytest.mark.parametrize("names", ["run{run}", "run{run}_chain_{chain}_600", "{run}/chain{chain}"])
def test_import_keeps_the_cold_chain_of_each_tempered_run(line, tmp_path, names):
    runs = [tempered_chains(line, seed) for seed in range(2)]
    for run, chains in enumerate(runs):
        (tmp_path / str(run)).mkdir()
        for chain, draws in enumerate(chains if "chain" in names else [chains]):
            np.save(tmp_path / names.format(run=run, chain=chain), draws)
    found = import_pydream(line.problem(), list(tmp_path.rglob("*.npy")), tmp_path / "r.zarr", scale="natural", thin=2)
    np.testing.assert_array_equal(found.store.points(slice(None)), [chains[0, ::2] for chains in runs])


def test_import_asks_where_thinning_hides_the_swaps(line, tmp_path):
    def imported(chains, name, **options):
        np.save(tmp_path / "chains.npy", chains)
        return import_pydream(line.problem(), [tmp_path / "chains.npy"], tmp_path / name, scale="natural", **options)

    chains = tempered_chains(line)[:, ::2]
    with pytest.raises(hpcmm.InputError, match="--tempered"):
        imported(chains, "a")
    with pytest.raises(hpcmm.InputError, match="not the coldest"):
        imported(chains[::-1], "a", tempered=True)
    assert imported(chains, "all", tempered=False).store.chains == 4
    assert_posterior(line, (cold := imported(chains, "cold", tempered=True)).sample(300), 0.2)
    assert "only its coldest chain" in hpcmm.report(cold, draws=40).to_html()

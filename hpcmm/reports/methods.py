"""A paragraph on a calibration, for a paper's methods."""

from collections import Counter
from collections.abc import Iterator

from hpcmm.analysis.diagnosis import Summary
from hpcmm.analysis.stored import StoredRun
from hpcmm.posterior.dataset import Dataset
from hpcmm.text import listed

_MOST_DATA_SETS = 8


def methods(run: StoredRun, found: Summary) -> str:
    return " ".join([*_model(run), _priors(run), *_sampling(run, found)])


def _model(run: StoredRun) -> Iterator[str]:
    if run.function:
        yield f"The likelihood was the function {run.function}."
        return
    network, data = run.problem.network, [_data_set(one) for one in run.problem.datasets.values()]
    yield (
        f"The model has {len(network.species):,} species and {len(network.reactions):,} reactions, and was solved as "
        f"ordinary differential equations by a Rosenbrock method, at a relative tolerance of {run.problem.rtol:g}."
    )
    more = f"; and {len(data) - _MOST_DATA_SETS} further data sets" * (len(data) > _MOST_DATA_SETS)
    yield f"It was calibrated to {'; '.join(data[:_MOST_DATA_SETS])}{more}."


def _data_set(dataset: Dataset) -> str:
    kind, options = dataset.measurement, dict(dataset.measurement.options)
    details = [f"{len(dataset.table):,} observations", *([f"{options['noise']} noise"] if "noise" in options else [])]
    details += ["corrected by a noisy loading control"] * bool(options.get("loading_column"))
    details += [f"{name} differing by {column}, pooled in part" for name, column in dataset.spec.varies_by.items()]
    details += ["with each cell's unmeasured values integrated out"] * dataset.is_integrated
    return f"{dataset.name} ({', '.join(details)}), as {kind.method}"


def _priors(run: StoredRun) -> str:
    priors = run.priors.by_name.values()
    families = Counter(prior.description.partition("(")[0] for prior in priors)
    counts = listed([f"{count} {family}" for family, count in families.most_common()], len(families))
    pooled = sum(bool(prior.given) for prior in priors)
    counts += f"; {pooled} were hierarchical" * bool(pooled)
    return f"The priors of the {len(priors)} sampled parameters were {counts}."


def _sampling(run: StoredRun, found: Summary) -> Iterator[str]:
    status, rungs = found.status, len(found.status.sampler.get("betas", ()))
    if found.imported:
        yield f"The posterior's {found.chains} chains were imported from {found.imported}."
    else:
        tempering = f", each tempered over {rungs} replicas" * (rungs > 1)
        yield (
            f"The posterior was sampled with hpcmm {run.store.versions['hpcmm']} by DREAM(ZS) (ter Braak and Vrugt "
            f"2008), in {found.chains} chains{tempering}, with {status.evaluations:,} evaluations of the likelihood."
        )
    yield (
        f"Estimates are medians and central 95% intervals of {found.draws:,} draws from the latter half of the chains, "
        f"whose rank-normalised R-hat was at most {found.max_rhat:.3f} and whose effective sample size was at least "
        f"{found.min_ess:,.0f} for every parameter (Vehtari et al. 2021)."
    )
    if not found.converged:
        yield "THE RUN HAD NOT CONVERGED."
        return
    if status.audit and "reference_rtol" in status.audit:
        yield f"Solving again at a tolerance of {status.audit['reference_rtol']:g} did not change the posterior."
    if status.mode_audits:
        yield f"{status.mode_audits[-1]['searches']:,} independent searches found no mode that the chains had missed."
    if found.log_evidence_error >= 0:
        yield f"The log evidence, by bridge sampling, was {found.log_evidence:.1f} ± {found.log_evidence_error:.2g}."

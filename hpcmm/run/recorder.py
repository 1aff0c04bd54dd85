"""The first rank's part in a calibration: it keeps the store, and judges convergence."""

import math
import os
import time
from collections.abc import Collection
from pathlib import Path

import numpy as np

from hpcmm.analysis.stored import StoredRun
from hpcmm.cluster.slurm import current_job
from hpcmm.diagnostics.convergence import RULES, Monitor
from hpcmm.errors import InputError
from hpcmm.posterior.protocol import Posterior
from hpcmm.run.earlier import earlier_chains
from hpcmm.run.forecast import Forecast
from hpcmm.run.progress import Progress
from hpcmm.sampler import Draws, Sampler, Settings
from hpcmm.sampler.checkpoint import is_current
from hpcmm.sampler.starting import Earlier
from hpcmm.store import RunStatus, RunStore, RunWriter

_FIRST_CHECKPOINT_SECONDS, _CHECKPOINT_SECONDS = 5.0, 60.0
_CHECKPOINT_SHARE = 0.02  # of the wall time, at most, on a slow disk
_MOST_PENDING_BYTES = 64 << 20
_MOST_PENDING_ROUNDS = 256
_LEAST_DRAWS = 1024


class Recorder:
    """Locks and takes up the store at `path` if `resume`; otherwise makes it with the first draws.

    So a run whose chains cannot even start leaves nothing behind.
    """

    def __init__(
        self,
        path: str | os.PathLike,
        posterior: Posterior,
        settings: Settings,
        *,
        resume: bool,
        earlier: Earlier | None = None,
        overridden: Collection[str] = (),
        checkpoint_seconds: float | None = None,
    ) -> None:
        self.path, self._posterior, self._settings, self._earlier = Path(path), posterior, settings, earlier
        self._overridden, self._interval = sorted(overridden), checkpoint_seconds
        self._writer = RunWriter.reopen(path) if resume else None
        self._rounds: list[tuple[Draws, bool]] = []
        # With very many chains, a commit must still bring enough draws to be worth writing its chunks.
        self._most_pending = max(_MOST_PENDING_BYTES, 8 * settings.chains * len(posterior.priors.names) * _LEAST_DRAWS)
        self._monitor, self._forecast = Monitor(), Forecast()
        self._rtol = posterior.precision and posterior.precision.rtol
        self.status = RunStatus(rtol=self._rtol)
        self._began = self._clock = time.monotonic()
        self._due = self._began + (checkpoint_seconds or _FIRST_CHECKPOINT_SECONDS)

    def recall(self) -> tuple[dict[str, np.ndarray], Earlier | None]:
        """Take up the committed status and draws. Gives the sampler's checkpoint; or else where it is to start."""
        arrays, earlier = {}, self._earlier
        if self._writer:
            store = RunStore(self.path)
            self.status, arrays = store.status, store.sampler_state()
            if arrays and arrays["step"] != self.status.steps:
                raise InputError(
                    f"{self.path} was copied while its run went on, and its sampler's state is of another checkpoint. "
                    "Copy the whole folder again, or start anew with another --out."
                )
            if arrays and not is_current(arrays):
                arrays, earlier = {}, earlier_chains(StoredRun(self.path), self._posterior.priors)
                earlier = earlier._replace(step=self.status.steps, keeps_ladder=bool(len(store.ladder())))
            piece = max(1, _MOST_PENDING_BYTES // (8 * store.chains * len(store.names)))
            for start in range(self.status.first_draw, store.draws, piece):
                self._monitor.add(store.points(slice(start, start + piece)))
        self.status.rule, self.status.converged, self.status.stopped_by = self._settings.stop, False, None
        self.status.slurm_job, self.status.evidence = current_job(), None
        return arrays, None if arrays else earlier

    def add(self, draws: Draws, warming: bool, sampler: Sampler) -> None:
        """Take one round's draws, and checkpoint if it is time to."""
        if warming:  # The ladder may still change its length.
            draws = draws._replace(log_likelihood=draws.log_likelihood[:, :, :1])
        if draws.step.size:
            self._rounds.append((draws, warming))
        if sampler.warming and not warming:
            self.discount_draws(sampler)
        if not self._writer or len(self._rounds) >= _MOST_PENDING_ROUNDS:
            self._flush(sampler)
        if time.monotonic() >= self._due or self._open().pending_bytes > self._most_pending:
            self.checkpoint(sampler)

    def checkpoint(self, sampler: Sampler) -> None:
        started, status = time.monotonic(), self.status
        self._flush(sampler)
        status.steps, status.sampler = sampler.step, sampler.statistics()
        status.evaluations, status.failures = (status.sampler.pop("evaluations"), status.sampler.pop("failures"))
        status.seconds, self._clock = status.seconds + started - self._clock, started
        self._open().checkpoint(status, sampler.checkpoint())
        now = time.monotonic()
        # Often at first, so that a young run can be looked at.
        usual = min(max(now - self._began, _FIRST_CHECKPOINT_SECONDS), _CHECKPOINT_SECONDS)
        self._due = now + (self._interval or max(usual, (now - started) / _CHECKPOINT_SHARE))

    def meets_rule(self, sampler: Sampler) -> bool:
        """Screen a thinned copy of the draws. If that passes, test the very draws that a summary reads."""
        self._flush(sampler)
        rule = RULES[self._settings.stop]
        if not self._monitor.met(rule):
            return False
        self.checkpoint(sampler)
        store = RunStore(self.path)
        return all(rule.met(store.read("posterior", name, store.judged)) for name in store.names)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """About `count` evenly spaced judged draws: (chain, n, d) natural values and (chain, n) log-likelihoods."""
        store = RunStore(self.path)
        picks = np.linspace(store.judged.start, store.draws - 1, math.ceil(count / store.chains))
        draws = np.unique(picks.astype(int))
        return store.points(draws), store.read("sample_stats", "log_likelihood", draws)

    def discount_draws(self, sampler: Sampler) -> None:
        """The posterior counts from the next draw on."""
        self._flush(sampler)
        self.status.first_draw, self._monitor = self._open().length("posterior"), Monitor()

    def progress(self, sampler: Sampler, phase: str) -> Progress:
        self._flush(sampler)
        counts, (rhat, shortfall) = sampler.statistics(), self._monitor.outlook(RULES[self._settings.stop])
        left = self._forecast.seconds_left(sampler, self._monitor.count * sampler.plan.thin, shortfall)
        return Progress(
            phase=phase,
            step=sampler.step,
            evaluations=counts["evaluations"],
            acceptance=counts["acceptance"][0],
            rhat=rhat,
            failures=sum(counts["failures"].values()),
            seconds_left=left if phase in ("warm-up", "sampling") else math.nan,
        )

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _open(self) -> RunWriter:
        posterior, settings = self._posterior, self._settings
        self._writer = self._writer or RunWriter.start(
            self.path,
            names=posterior.priors.names,
            chains=settings.chains,
            seed=settings.seed,
            settings=settings.model_dump(),
            bundle=(bundle := posterior.bundle()),
            observed=posterior.observed(bundle),
            status=self.status,
            overridden=self._overridden,
            rtol=self._rtol,
            started_from_earlier=self._earlier is not None,
        )
        return self._writer

    def _flush(self, sampler: Sampler) -> None:
        writer = self._open()
        for warming in (True, False):
            if not (rounds := [draws for draws, was_warming in self._rounds if was_warming == warming]):
                continue
            draws = Draws(*(np.concatenate(parts, axis=1) for parts in zip(*rounds, strict=True)))
            shape = draws.points.shape
            natural = self._posterior.priors.to_natural(draws.points.reshape(-1, shape[2])).reshape(shape)
            log_likelihood = draws.log_likelihood[:, :, 0]
            stats = {
                "lp": draws.log_prior + log_likelihood,
                "log_likelihood": log_likelihood,
                "log_prior": draws.log_prior,
                "acceptance_rate": draws.acceptance,
                "step": draws.step,
            }
            writer.add_draws(natural, stats, warmup=warming)
            if not warming:
                writer.add_tempering(draws.log_likelihood, sampler.state.tuning.betas)
                self._monitor.add(natural)
        self._rounds = []

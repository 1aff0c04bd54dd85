"""A calibration's store, with the problem that it holds."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from hpcmm.analysis.interchange import to_arviz, to_dataset, to_frame
from hpcmm.analysis.rescoring import discrepancy
from hpcmm.diagnostics.findings import BestDraw
from hpcmm.errors import InputError, warn
from hpcmm.posterior.function import FUNCTION
from hpcmm.posterior.problem import Problem
from hpcmm.priors.densities import Priors
from hpcmm.store import RunStore
from hpcmm.store.tree import BUNDLE

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

MAX_DRAWS = 100_000


class StoredRun:
    """A run as of its last commit. Analyses use its judged draws: the latter half of those that count.

    Attributes:
        discrepancy: a sentence, if `problem` has been made and no longer gives the stored log-likelihoods.
    """

    def __init__(self, path: str | os.PathLike, trust_code: bool = False) -> None:
        self.store, self.trust_code = RunStore(path), trust_code
        self.store.keep_whole_draws()
        self.discrepancy: str | None = None
        self._has_warned = False
        self.path: Path = self.store.path
        self.name, self.names = self.path.absolute().name.removesuffix(".zarr"), self.store.names

    @cached_property
    def bundle(self) -> dict[str, bytes]:
        return self.store.bundle()

    @property
    def function(self) -> str | None:
        """The name of the Python function that was sampled, if the run has no model."""
        with self.store.reading(BUNDLE):
            return json.loads(self.bundle[FUNCTION])["name"] if FUNCTION in self.bundle else None

    @cached_property
    def priors(self) -> Priors:
        with self.store.reading(BUNDLE):
            return Priors.from_json(self.bundle["priors.json"])

    @cached_property
    def problem(self) -> Problem:
        with self.store.reading(BUNDLE):
            problem = Problem.from_bundle(self.bundle, self.trust_code).with_precision(**self.store.status.precision)
        if found := discrepancy(problem, self.store):
            self.discrepancy = f"{found} Its draws are not this scenario's posterior, so do not rely on them."
            warn(f"{self.path}: {self.discrepancy}")
        return problem.with_precision(check="all")

    def warn_if_unconverged(self) -> None:
        """A table of numbers cannot say so itself. It is said once, since one analysis calls others."""
        if not (self.store.status.converged or self._has_warned):
            self._has_warned = True
            warn(f"{self.path} has not converged. Do not rely on these numbers; `hpcmm summary` says what to do.")

    @property
    def posterior(self) -> "Dataset":
        """One (chain, draw) variable for each parameter: all the draws that count, not only the judged ones."""
        self.warn_if_unconverged()
        counted = np.arange(self.store.draws)[self.store.counted]
        return to_dataset(self.store, "posterior", counted).assign_attrs(self.store.groups["posterior"])

    @property
    def length(self) -> int:
        """The judged draws in each chain."""
        return self.store.draws - self.store.judged.start

    def read(self, name: str, group: str = "posterior") -> np.ndarray:
        """(chain, draw) the judged draws of one variable."""
        self.store.require_draws()
        return self.store.read(group, name, self.store.judged)

    def thinned(self, count: int) -> np.ndarray:
        """The indices of evenly spaced judged draws: enough for `count` over all chains, or all there are."""
        self.store.require_draws()
        each = min(-(-_checked(count) // self.store.chains), self.length)
        return self.store.judged.start + np.arange(each) * self.length // each

    def sample(self, count: int) -> np.ndarray:
        """(at most count, parameter) evenly spaced draws in natural units. The chain runs fastest."""
        return self.store.points(self.thinned(count)).swapaxes(0, 1).reshape(-1, len(self.names))[:count]

    def sample_prior(self, count: int, seed: int = 0) -> np.ndarray:
        """(count, parameter) independent draws in natural units."""
        uniforms = np.random.default_rng(seed).random((_checked(count), len(self.names)))
        return self.priors.to_natural(self.priors.draw(uniforms))

    def best_draw(self) -> BestDraw | None:
        """Of the draws that count; or of warm-up too, unless that had another precision."""
        store, found = self.store, []
        for prefix, count in (("", store.draws), ("warmup_", store.warmup_draws * (not store.status.first_draw))):
            for start in range(0 if prefix else store.status.first_draw, count, MAX_DRAWS):
                piece = store.read(f"{prefix}sample_stats", "lp", slice(start, start + MAX_DRAWS))
                chain, draw = divmod(int(np.nan_to_num(piece, nan=-np.inf).argmax()), piece.shape[1])
                found.append((float(piece[chain, draw]), prefix, chain, start + draw))
        if not found:
            return None
        lp, prefix, chain, draw = max(found)
        values = store.points(at := slice(draw, draw + 1), group=f"{prefix}posterior")[chain, 0].tolist()
        log_likelihood = float(store.read(f"{prefix}sample_stats", "log_likelihood", at)[chain, 0])
        return BestDraw(dict(zip(self.names, values, strict=True)), log_likelihood, lp, chain, draw, bool(prefix))

    def to_arviz(self, log_likelihood: bool = False, draws: int | None = None) -> Any:
        """An `InferenceData` under ArviZ 0.x, a `DataTree` under 1.x.

        Args:
            log_likelihood: also solve for each draw, and add each row's log-likelihood.
            draws: thin evenly to about this many.
        """
        return to_arviz(self.store, self._chosen(draws), self.problem if log_likelihood else None)

    def to_frame(self, draws: int | None = None, best: bool = False) -> "DataFrame":
        """A row for each draw, with its chain, its parameters and its log-likelihood.

        With `best`, or while there are only draws of warm-up, the best draw alone.
        """
        if (best or not self.length) and (found := self.best_draw()):
            if not best:
                warn(f"{self.path} has no posterior draws yet. This is its best draw so far.")
            self.warn_if_unconverged()
            return to_frame(self.store, np.array([found.draw]), "warmup_" * found.in_warmup).iloc[[found.chain]]
        return to_frame(self.store, self._chosen(draws))

    def _chosen(self, draws: int | None) -> np.ndarray:
        self.store.require_draws()
        self.warn_if_unconverged()
        return np.arange(self.store.draws)[self.store.judged] if draws is None else self.thinned(draws)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"StoredRun({str(self.path)!r})"


RunLike: TypeAlias = str | os.PathLike | StoredRun


def open_run(path: RunLike, trust_code: bool = False) -> StoredRun:
    """Open a finished, live or killed calibration. Python code in the store runs only with `trust_code`."""
    if isinstance(path, StoredRun) and (path.trust_code or not trust_code):
        return path
    return StoredRun(path, trust_code)


def _checked(count: int) -> int:
    if not 1 <= count <= MAX_DRAWS:
        raise InputError(f"{count:,} draws were asked for. Ask for 1 to {MAX_DRAWS:,}.")
    return count

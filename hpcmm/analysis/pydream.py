"""Chains that PyDREAM's users saved as .npy files, into a store."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from hpcmm.analysis.blocks import solved_blocks
from hpcmm.analysis.stored import StoredRun
from hpcmm.diagnostics.convergence import RULES
from hpcmm.errors import InputError, suggest
from hpcmm.pool import Pool
from hpcmm.posterior.loading import load
from hpcmm.posterior.problem import Problem
from hpcmm.store import RunStatus, RunWriter, is_vacant
from hpcmm.text import listed

SCALES = ("natural", "log10", "coordinates")
MAX_VALUES = 100_000_000
_SWAP_ROWS, _TRIAL_DRAWS = 20_000, 200
_HOT_SPREAD = 4.0
_NUMBERS = re.compile(r"(.*?)_(\d+)_(\d+)(\D*)")


def import_pydream(
    scenario: Any,
    files: Sequence[str | os.PathLike],
    out: str | os.PathLike,
    *,
    scale: str,
    natural: Sequence[str] = (),
    names: Sequence[str] | None = None,
    thin: int = 1,
    stop: str = "default",
    tempered: bool | None = None,
    data_dir: str | Path | None = None,
    pool: Pool | None = None,
) -> StoredRun:
    """Make a store of saved chains, and score each draw by the scenario. The first half counts as burn-in.

    Args:
        files: (iteration, parameter) arrays named ..._CHAIN_ITERATIONS....npy, which are joined in order; or
            one file for each chain; or one (chain, iteration, parameter) array.
        scale: what the numbers are: "natural", "log10", or the "coordinates" of `Densities`.
        natural: names or patterns of the parameters that are in natural units all the same.
        names: the parameter in each column; by default the scenario's order.
        stop: the rule by which the chains count as converged.
        tempered: whether PyDREAM ran with `tempering=True`. Then only each run's first chain samples the posterior,
            and the others are left out. By default the draws tell.
    """
    if scale not in SCALES or stop not in RULES or thin < 1:
        raise InputError(f"Give a scale of {SCALES}, a rule of {tuple(RULES)}, and a `thin` from 1.")
    if not is_vacant(Path(out)):
        raise InputError(f"{out} exists. Choose another --out.")
    problem = load(scenario, data_dir)
    columns = list(names or problem.names)
    if sorted(columns) != sorted(problem.names):
        odd = sorted(set(columns) ^ set(problem.names)) or ["the repeats"]
        raise InputError(f"Name each sampled parameter once, in the files' order. Check {listed(odd)}.")
    kept = []
    for label, (chains, swapped) in _read_runs([Path(file) for file in files], len(columns), thin).items():
        values = _to_natural(problem, chains[..., [columns.index(n) for n in problem.names]], scale, natural)
        if tempered is not False and len(values) > 1 and _is_ladder(problem, values, tempered or swapped, label, pool):
            values = values[:1]
        kept.append(values)
    length = min(values.shape[1] for values in kept)
    values = np.concatenate([values[:, :length] for values in kept])
    stats, failures = _score(problem, values, pool)
    stats["step"] = np.tile(np.arange(length) * thin + 1, (len(values), 1))
    converged = all(RULES[stop].met(draws) for draws in np.moveaxis(values[:, length // 2 :], 2, 0))
    status = RunStatus(
        rule=stop,
        converged=converged,
        stopped_by="converged" if converged else "import",
        steps=length * thin,
        evaluations=length * thin * len(values),
        failures=failures,
        rtol=problem.rtol,
    )
    with RunWriter.start(
        out,
        names=problem.names,
        chains=len(values),
        seed=None,
        settings={},
        bundle=(bundle := problem.bundle()),
        observed=problem.observed(bundle),
        status=RunStatus(rule=stop),
        imported="PyDREAM",
    ) as writer:
        writer.add_draws(values, stats)
        writer.checkpoint(status)
    (run := StoredRun(out)).warn_if_unconverged()
    return run


def _read_runs(files: list[Path], width: int, thin: int) -> dict[Path, tuple[np.ndarray, bool]]:
    """By each run's first file: (chain, draw, column), cut to the shortest chain, and whether its chains swap."""
    parts: dict[Any, dict[int, np.ndarray]] = defaultdict(dict)
    first_files: dict[Any, Path] = {}
    for file in sorted(set(files)):
        array, match = _load(file, width), _NUMBERS.fullmatch(file.stem)
        run = (str(file.parent), *((match[1], match[4]) if match else (file.name * (array.ndim == 3), "")))
        chain = (run, int(match[2]), "") if match else (run, 0, file.name)
        first_files.setdefault(run, file)
        for index, piece in enumerate(array if array.ndim == 3 else [array]):
            parts[*chain, index][int(match[3]) if match else 0] = piece
    if len(parts) < 2:
        raise InputError(f"The files hold {len(parts)} chain(s). Give at least two, to judge convergence by.")
    if (size := sum(piece.size for some in parts.values() for piece in some.values()) // thin) > MAX_VALUES:
        raise InputError(f"The files hold {size:,} values; the limit is {MAX_VALUES:,}. Raise --thin.")
    runs = defaultdict(list)
    for (run, *_), some in sorted(parts.items()):
        # Where no two chains are named alike, the names tell no runs apart.
        file = first_files[run] if len(first_files) < len(parts) else min(files)
        runs[file].append([some[key] for key in sorted(some)])
    return {
        file: (
            _stacked([_join(pieces, thin) for pieces in chains]),
            _has_swaps(_stacked([pieces[0][:_SWAP_ROWS] for pieces in chains])),
        )
        for file, chains in runs.items()
    }


def _stacked(chains: list[np.ndarray]) -> np.ndarray:
    length = min(map(len, chains))
    return np.stack([chain[:length] for chain in chains]).astype(float)


def _has_swaps(chains: np.ndarray) -> bool:
    """Whether chains ever trade places. With tempering, PyDREAM records each step before and after a swap."""
    unordered = np.sort(chains, axis=0)
    moved, changed = ((np.diff(draws, axis=1) != 0).any(axis=(0, 2)) for draws in (chains, unordered))
    return bool((moved & ~changed).any())


def _is_ladder(problem: Problem, values: np.ndarray, is_known: bool, file: Path, pool: Pool | None) -> bool:
    """Whether only the first chain samples the posterior. Thinned files show no swaps, so their scores are tried.

    PyDREAM gives chain i of n the inverse temperature 0.001^(i/n). A hotter chain fits worse, and more unevenly.
    """
    latter = values[:, values.shape[1] // 2 :]
    trial = latter[:, :: max(1, latter.shape[1] // _TRIAL_DRAWS)]
    scores = np.nan_to_num(_log_likelihoods(problem, trial, pool)[0], neginf=-1e300)
    low, middle, high = np.quantile(scores, [0.25, 0.5, 0.75], axis=1)
    if is_known and high[0] < middle.max():
        raise InputError(
            f"{file} is of a tempered run, but its first chain is not the coldest. Number the files as PyDREAM "
            "gave the chains, from 0."
        )
    falling = high[len(high) // 2 :].max() < middle[0] and middle[-1] < middle[: len(high) // 2].min()
    if not is_known and falling and high[-1] - low[-1] > _HOT_SPREAD * (high[0] - low[0]) > 0:
        raise InputError(
            f"{file}: the later chains fit ever worse, as those of a tempered run do. Pass --tempered to keep "
            "only the first, or --no-tempered if PyDREAM ran without tempering."
        )
    return is_known


def _load(file: Path, width: int) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{file} cannot be read as numbers ({error}). Give a .npy file of draws.") from None
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or array.shape[-1] != width or not array.size:
        raise InputError(
            f"{file} has the shape {array.shape}, not (iterations, {width}). Give only the files of sampled "
            "parameters, and a scenario that samples the same ones."
        )
    return array


def _join(pieces: list[np.ndarray], thin: int) -> np.ndarray:
    """One chain's files in order. Some scripts save the whole chain so far each time; that counts once."""
    kept, length = [], 0
    for earlier, piece in zip([None, *pieces], pieces, strict=False):
        if earlier is not None and np.array_equal(piece[: len(earlier)], earlier):
            piece = piece[len(earlier) :]
        kept.append(piece[-length % thin :: thin])
        length += len(piece)
    return np.concatenate(kept)


def _to_natural(problem: Problem, chains: np.ndarray, scale: str, natural: Sequence[str]) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = 10**chains if scale == "log10" else chains.copy()
    values = problem.priors.to_natural(chains) if scale == "coordinates" else values
    for pattern in natural:
        if not any(chosen := [fnmatchcase(name, pattern) for name in problem.names]):
            raise InputError(f"No sampled parameter is '{pattern}'. {suggest(pattern, problem.names)}")
        values[..., chosen] = chains[..., chosen]
    return values


def _score(problem: Problem, values: np.ndarray, pool: Pool | None) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    flat = values.reshape(-1, values.shape[2])
    log_prior = problem.priors.log_density(problem.priors.from_natural(flat))
    for row in np.flatnonzero(~np.isfinite(log_prior))[:1]:
        chain, draw = divmod(row, values.shape[1])
        raise InputError(f"Draw {draw} of chain {chain} is outside the priors. Check --scale, --natural and --names.")
    log_likelihood, causes = _log_likelihoods(problem, values, pool)
    if np.isinf(log_likelihood).mean() > 0.5:
        raise InputError("Most draws have no finite likelihood in this scenario. Check --scale and --names.")
    log_prior = log_prior.reshape(log_likelihood.shape)
    failures = {problem.causes[code]: int(count) for code, count in enumerate(np.bincount(causes)) if code and count}
    return {"lp": log_prior + log_likelihood, "log_likelihood": log_likelihood, "log_prior": log_prior}, failures


def _log_likelihoods(problem: Problem, values: np.ndarray, pool: Pool | None) -> tuple[np.ndarray, np.ndarray]:
    """(chain, draw), and the status of each solve."""
    flat = values.reshape(-1, values.shape[2])
    moved = np.append(True, (flat[1:] != flat[:-1]).any(axis=1))  # A rejected step needs no second solve.
    scores, causes = [], []
    for block, readings, status in solved_blocks(problem, flat[moved], pool):
        total, scored = problem.score(block, readings)
        scores.append(np.where(status, -np.inf, total))
        causes.append(np.where(status, status, scored))
    return np.concatenate(scores)[moved.cumsum() - 1].reshape(values.shape[:2]), np.concatenate(causes)

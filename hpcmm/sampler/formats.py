"""Brings a snapshot from a store of format 1 up to date."""

from collections.abc import Mapping

import numpy as np

from hpcmm.sampler.fitted import fit
from hpcmm.sampler.kernel import FITTED
from hpcmm.sampler.tuning import Tuning


def from_format_1(old: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """That format has no fitted moves and no corrections. A run past its warm-up is never corrected."""
    count, rungs, dimension = old["chains.points"].shape
    untuned, warming = Tuning.untuned(rungs, 1, 1, dimension), old["step"] < old["warmup.end"]
    mixture = fit(old["archive.rows"][0, : int(old["archive.size"])])
    return {
        **old,
        **dict(zip(("archive.weights", "archive.centres", "archive.factors"), mixture, strict=True)),
        "chains.moves": np.insert(old["chains.moves"], FITTED, 0, axis=2),
        "chains.corrections": np.zeros((count, *untuned.corrections.shape)),
        "tuning.moves": np.insert(old["tuning.moves"], FITTED, 0, axis=1),
        "tuning.scales": np.insert(old["tuning.scales"], FITTED, 1, axis=1),
        "tuning.tolerances": untuned.tolerances if warming else np.full(rungs, np.inf),
        **{f"tuning.{name}": getattr(untuned, name) for name in ("corrections", "guide")},
    }

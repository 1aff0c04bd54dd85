"""A two-step chain with a closed form, as a scenario that converges in a second."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

MODEL = """
begin parameters
  k1 1.0
  k2 0.3
  A0 10
end parameters
begin seed species
  A() A0
end seed species
begin observables
  Molecules B B()
end observables
begin reaction rules
  A() -> B() k1
  B() -> 0 k2
end reaction rules
"""


SCENARIO = """
model = "chain.bngl"

[parameters]
"k1 k2" = { prior = "log-normal", sd_log10 = 0.5 }

[data.B]
file = "B.csv"
time = "time"
value = "B"
observable = "B"
variance_column = "variance"
"""


POPULATION = """population = "cells"
average = true

[populations.cells]
cells = {cells}
vary = ["A0"]
cv = 0.2
"""


TIMES = np.arange(1.0, 9.0)


def exact_b(k1: np.ndarray | float, k2: np.ndarray | float) -> np.ndarray:
    return 10 * k1 / (k2 - k1) * (np.exp(-k1 * TIMES) - np.exp(-k2 * TIMES))


def write_scenario(folder: Path, extra: str = "", cells: int = 0, sd: float = 0.3) -> Path:
    """A -> B -> nothing, with B measured without noise but with a stated `sd`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "chain.bngl").write_text(MODEL)
    rows = [f"{time},{value},{sd**2}" for time, value in zip(TIMES, exact_b(1.0, 0.3), strict=True)]
    (folder / "B.csv").write_text("\n".join(["time,B,variance", *rows]))
    (folder / "chain.toml").write_text(SCENARIO + (POPULATION.format(cells=cells) if cells else "") + extra)
    return folder / "chain.toml"


def in_draw_order(array: xr.DataArray) -> bytes:
    """Bytes to which further draws would only add."""
    return array.transpose("draw", ..., missing_dims="ignore").values.tobytes()


def contents(path: Path) -> dict[str, bytes]:
    """Every array of draws in a store, as xarray reads it without a warning."""
    with warnings.catch_warnings(action="error"), xr.open_datatree(path, engine="zarr") as tree:
        groups = [node for node in tree.subtree if "draw" in node.dims]
        arrays = {f"{node.path}/{name}": array for node in groups for name, array in node.ds.items()}
        return {name: in_draw_order(array) for name, array in arrays.items()}

"""Predictions as CSV or Zarr."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeAlias

import numpy as np

from hpcmm.analysis.bands import BAND
from hpcmm.errors import InputError
from hpcmm.problem.tables import write_csv
from hpcmm.store import is_vacant
from hpcmm.store.tree import array_key

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

Prediction: TypeAlias = "Dataset | Mapping[str, Dataset]"

_MARK = "hpcmm_prediction"


def save_prediction(prediction: Prediction, out: str | os.PathLike | TextIO) -> None:
    """Write what `predict`, `predict_data` or `predict_doses` gave to a stream, a .csv or a .zarr.

    Zarr holds everything, the draws too. CSV holds the bands and probabilities, in one long table.
    """
    if not isinstance(out, str | os.PathLike):
        write_csv(to_table(prediction), out)
    elif (path := check_destination(out)).suffix == ".zarr":
        _write_zarr(prediction, path)
    else:
        write_csv(to_table(prediction), path)


def check_destination(out: str | os.PathLike) -> Path:
    """A Zarr folder is replaced only if it is an earlier prediction."""
    path = require_suffix(out, ".csv", ".zarr")
    if path.suffix == ".zarr" and not is_vacant(path):
        metadata = path / "zarr.json"
        if not (metadata.is_file() and f'"{_MARK}": true'.encode() in metadata.read_bytes()):
            raise InputError(f"{path} exists and is no prediction. Choose another --out.")
    return path


def require_suffix(out: str | os.PathLike, *suffixes: str) -> Path:
    """Also keeps a slip of the hand from overwriting a scenario or a model."""
    path = Path(out)
    if path.suffix not in suffixes:
        raise InputError(f"Cannot write {path}. Give a name that ends in {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: its folder does not exist. Make the folder first.")
    if path.is_dir() and path.suffix != ".zarr":
        raise InputError(f"{path} is a folder. Give a file's name.")
    return path


def to_table(prediction: Prediction) -> "DataFrame":
    from pandas import concat
    from xarray import Dataset

    if isinstance(prediction, Dataset):
        names = [name for name in (*BAND, "area") if name in prediction]
        return prediction[names].to_dataframe(list(prediction["median"].dims)).reset_index()
    return concat([_rows(name, data) for name, data in prediction.items()], ignore_index=True)


def remarks(prediction: Prediction) -> Iterator[str]:
    """What a reader of the table should be told: the areas, failed draws, and a lack of convergence."""
    from xarray import Dataset

    parts = {"": prediction} if isinstance(prediction, Dataset) else prediction
    for name, part in parts.items():
        if "area" in part:
            for (source, condition, observable), area in part["area"].to_series().items():
                yield f"{observable}, {condition}: the {source} band's area is {area:.1f}"
        if failed := int(part["failed"].sum() if "failed" in part else part.attrs["failed"]):
            yield f"{name}{': ' * bool(name)}{failed:,} draws could not be solved, and are left out."
    if not all(part.attrs["converged"] for part in parts.values()):
        yield "The run has not converged. Do not rely on these predictions."


def _rows(name: str, data: "Dataset") -> "DataFrame":
    names = ["fitted", "observed", *(["probability"] if "probability" in data else BAND)]
    frame = data[names].to_dataframe(list(data[names[-1]].dims)).reset_index()
    if "category" in data.dims:
        labels = np.array([*data["category"].values, None], dtype=object)
        frame["observed"] = labels[frame["observed"].fillna(-1).astype(int)]
    frame.insert(0, "data", name)
    return frame.assign(x_label=data.attrs["x_label"])


def _write_zarr(prediction: Prediction, path: Path) -> None:
    from xarray import Dataset, DataTree

    if isinstance(prediction, Dataset):
        tree = DataTree(prediction.copy())
    else:
        tree = DataTree.from_dict({array_key("", name): data for name, data in prediction.items()})
    tree.attrs[_MARK] = True
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        # Zarr warns that its own text types and consolidated metadata are not yet in the specification.
        with warnings.catch_warnings(action="ignore"):
            tree.to_zarr(Path(folder, "new"))
        if path.exists():
            path.rename(Path(folder, "old"))
        Path(folder, "new").rename(path)

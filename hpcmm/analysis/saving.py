"""Predictions as CSV or Zarr."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypeAlias

import numpy as np

from hpcmm.analysis.bands import BAND
from hpcmm.analysis.predictive import CENSORING
from hpcmm.analysis.stored import StoredRun
from hpcmm.outputs import PREDICTION_MARK, PREDICTION_PARTS, check_file, check_place, check_zarr_prediction
from hpcmm.scenario.sources import Sources
from hpcmm.store.tree import BUNDLE, free_key
from hpcmm.tables import read_table, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

Prediction: TypeAlias = "Dataset | Mapping[str, Dataset]"


def save_prediction(prediction: Prediction, out: str | os.PathLike | TextIO) -> None:
    """Write what `predict`, `predict_data` or `predict_doses` gave to a stream, a .csv or a .zarr.

    Zarr holds everything, the draws too. CSV holds the bands and probabilities, in one long table.
    """
    if not isinstance(out, str | os.PathLike):
        write_csv(to_table(prediction), out)
    elif (path := check_destination(out)).suffix == ".zarr":
        _write_zarr(prediction, path.resolve())
    else:
        write_csv(to_table(prediction), path)


def check_destination(out: str | os.PathLike) -> Path:
    return check_zarr_prediction(out) if Path(out).suffix == ".zarr" else check_file(out, "prediction", ".csv", ".zarr")


def check_not_fitted(path: Path, run: StoredRun) -> None:
    """An earlier output may be one of the run's own tables. The store knows those by their names and columns."""
    if path.is_file() and path.stat().st_size and not run.function:
        with run.store.reading(BUNDLE):
            tables = Sources.from_bundle(run.bundle).tables
        for table in tables.values():
            if table.name == path.resolve().name and all(map(read_table(path).has, table.columns)):
                check_place(path, inputs=[path])


def to_table(prediction: Prediction) -> "DataFrame":
    from pandas import concat
    from xarray import Dataset

    if isinstance(prediction, Dataset):
        names = [name for name in (*BAND, "area", "higher") if name in prediction]
        return prediction[names].to_dataframe(list(prediction["median"].dims)).reset_index()
    return concat([_rows(name, data) for name, data in prediction.items()], ignore_index=True)


def areas(prediction: Prediction) -> Iterator[str]:
    for part in _parts(prediction):
        if "area" in part:
            for (source, condition, observable), area in part["area"].to_series().items():
                yield f"{observable}, {condition}: the {source} band's area is {area:.1f}"


def count_failed(prediction: Prediction) -> int:
    """The draws that were left out. Those behind a prior band do not count: a wide prior is expected to have some."""
    return sum(
        int(part["failed"].sel(source="posterior").sum() if "failed" in part else part.attrs["failed"])
        for part in _parts(prediction)
    )


def _parts(prediction: Prediction) -> list["Dataset"]:
    from xarray import Dataset

    return [prediction] if isinstance(prediction, Dataset) else list(prediction.values())


def _rows(name: str, data: "Dataset") -> "DataFrame":
    names = ["fitted", "observed", *(["probability"] if "probability" in data else BAND)]
    others = [name for name in (*CENSORING, "holds") if name in data]
    frame = data[names + others].to_dataframe(list(data[names[-1]].dims)).reset_index()
    labels, ticks = frame.pop("x_label"), frame.pop("tick")
    frame = frame.drop(columns=["along", "y_label"]).assign(x_label=labels, **({"tick": ticks} if ticks.any() else {}))
    if "category" in data.dims:
        words = np.array([*data["category"].values, None], dtype=object)
        frame["observed"] = words[frame["observed"].fillna(-1).astype(int)]
    frame.insert(0, "data", name)
    return frame


def _write_zarr(prediction: Prediction, path: Path) -> None:
    from xarray import Dataset, DataTree

    if isinstance(prediction, Dataset):
        tree = DataTree(prediction.copy())
    else:
        groups: dict[str, Dataset] = {}
        for name, data in prediction.items():
            groups[free_key("", name, groups)] = data.assign_attrs(long_name=name)
        tree = DataTree.from_dict(groups)
    parts = [f"{node.path}/{name}".strip("/") for node in tree.subtree for name in ("", *node.variables)]
    tree.attrs |= {PREDICTION_MARK: True, PREDICTION_PARTS: list(filter(None, parts))}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        # Zarr warns that its own text types and consolidated metadata are not yet in the specification.
        with warnings.catch_warnings(action="ignore"):
            tree.to_zarr(Path(folder, "new"))
        if path.exists():
            path.rename(Path(folder, "old"))
        Path(folder, "new").rename(path)

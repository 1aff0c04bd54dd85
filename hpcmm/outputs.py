"""The one rule on what may be written: a command replaces only its own earlier output, and never writes in a store.

A store does not know where its study's files are, and no command knows those of other studies. So inputs are not
listed. Outputs are recognised instead, by their content, which holds through links, copies and any file system.
"""

import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError

FIGURE_MARK = "Made by hpcmm"
PREDICTION_MARK, PREDICTION_PARTS = "hpcmm_prediction", "hpcmm_parts"

_PREDICTED = (
    "(source|condition|observable|time|series|dose|category|data|row|column|x|x_label|fitted|observed|"
    "lower|median|upper|area|probability|at_least|at_most|chance)"
)
# How each kind of output begins.
_SIGNATURES = {
    "simulation": r"(condition,)?(parameter_set,)?(cell,)?time,.*status\n(?=.*\d[.e]-?\d).*,(ok|[a-z]+_[a-z_]+)\n",
    "export": r"chain,draw,.*,log_likelihood\n",
    "best fit": r".*,log_likelihood,log_posterior\n",
    "profile": r"parameter,value,log_likelihood\n",
    "ranking": r"observable,condition,time,narrowing,sd\n",
    "prediction": rf"(?=.*\b(area|series)\b)(?=.*\b(median|probability)\b){_PREDICTED}(,{_PREDICTED})*\n",
    "page": r'(?s)<!DOCTYPE html>\n.*?</h1>\n<section id="verdict"',
    "figure": rf"(?s)(<\?xml[^>]*>\s*<!DOCTYPE svg|.PNG|%PDF).*?{FIGURE_MARK}",
}
_MOST_BYTES_READ = 1 << 24  # A PDF names its maker near its end.
_ZARR = "zarr.json"


def check_file(out: str | os.PathLike, kind: str, *suffixes: str, inputs: Iterable[Any] = ()) -> Path:
    """The path, if a file of this kind may be written there. An earlier output may since have become an input."""
    path = Path(out)
    if suffixes and path.suffix not in suffixes:
        raise InputError(f"Cannot write {path}. Give a name that ends in {' or '.join(suffixes)}.")
    _require_folder(path)
    check_place(path, inputs)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_MOST_BYTES_READ)
        if start and not re.match(_SIGNATURES[kind].encode(), start):
            raise _refusal(path, kind)
    return path


def check_folder(out: str | os.PathLike) -> Path:
    """The path, if files may be put into a folder there. It need not exist yet."""
    path = check_place(out)
    if _holds(path, "hpcmm_format"):
        raise InputError(f"{path} is a store, and hpcmm writes nothing else into one. Choose another folder.")
    if file := next(filter(Path.is_file, (path, *path.parents)), None):
        raise InputError(f"{file} is a file. Give a folder.")
    return path


def check_zarr_prediction(out: str | os.PathLike) -> Path:
    """The path, if it is vacant or holds an earlier prediction and nothing else. That folder is replaced whole."""
    path = check_place(out)
    _require_folder(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    if not _holds(path, PREDICTION_MARK):
        raise _refusal(path, "prediction")
    root = json.loads((path / _ZARR).read_bytes())
    parts = root["attributes"].get(PREDICTION_PARTS) or root["consolidated_metadata"]["metadata"]
    own = re.compile("|".join([_ZARR, *(rf"{re.escape(part)}(/{_ZARR}|/c(/\d+)*)?" for part in parts)]))
    for entry in path.rglob("*"):
        if not own.fullmatch(entry.relative_to(path).as_posix()):
            raise InputError(f"{entry} is no part of the earlier prediction. Move it, or choose another --out.")
    return path


def check_place(out: str | os.PathLike, inputs: Iterable[Any] = ()) -> Path:
    """The path, unless it leads into a store or to one of `inputs`. Those that are no paths are passed over."""
    path = Path(out)
    for folder in Path(os.path.realpath(path)).parents:
        if _holds(folder, "hpcmm_format"):
            raise InputError(f"{path} is inside the store {folder}. Choose a place outside it.")
    for file in inputs if path.exists() else ():
        if isinstance(file, str | os.PathLike) and os.path.exists(file) and path.samefile(file):
            raise InputError(f"{path} is an input of this study, and is never overwritten. Choose another --out.")
    return path


@contextmanager
def replacing(out: str | os.PathLike, mode: str = "wb", **options: Any) -> Iterator[Any]:
    """A stream whose content replaces the file whole or not at all. A pipe or a device is written in place."""
    if Path(out).exists() and not Path(out).is_file():
        with open(out, mode, **options) as stream:
            yield stream
        return
    _require_folder(Path(out))
    path = Path(os.path.realpath(out))
    with drafting(path, path.with_name(f".{uuid.uuid4().hex}"), mode, **options) as stream:
        if path.exists():
            os.fchmod(stream.fileno(), path.stat().st_mode)
        yield stream


@contextmanager
def drafting(path: Path, draft: Path, mode: str = "wb", *, sync: bool = True, **options: Any) -> Iterator[Any]:
    """A stream to `draft`, which then takes the place of `path` in one step. With `sync`, it is on the disk first."""
    try:
        with draft.open(mode, **options) as stream:
            yield stream
            if sync:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _require_folder(path: Path) -> None:
    if not Path(os.path.realpath(path)).parent.is_dir():
        raise InputError(f"{path} cannot be written: its folder does not exist. Make the folder first.")


def _holds(folder: Path, attribute: str) -> bool:
    """Whether the folder is Zarr with this attribute. It may be damaged, so nothing is parsed."""
    return os.path.isfile(folder / _ZARR) and f'"{attribute}"'.encode() in (folder / _ZARR).read_bytes()


def _refusal(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path} exists and is no {kind} that hpcmm wrote, so it is kept. Choose another name, or remove it yourself."
    )

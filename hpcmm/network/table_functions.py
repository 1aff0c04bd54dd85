"""BNGL's table functions, `tfun` and `TFUN`, as ordinary formulas."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from hpcmm.errors import InputError
from hpcmm.network.actions import Unquoted, read_arguments
from hpcmm.network.dialect import parse_bngl
from hpcmm.network.formula import Formula, difference, evaluate

MAX_ROWS = 10_000

_CALL = re.compile(r"""\b(tfun|TFUN)\s*\(((?:"[^"]*"|'[^']*'|\([^()]*\)|[^()"'])*)\)""")


def extract_tables(lines: list[str], path: Path) -> tuple[list[str], dict[str, Formula]]:
    """The lines of a file with a name in place of each table, and the names' formulas."""
    formulas: dict[str, Formula] = {}

    def named(call: re.Match[str]) -> str:
        name = f"__table{len(formulas) + 1}"
        formulas[name] = _table(call[2], path.parent, f"{path}, line {len(result) + 1}, {call[1]}")
        return name

    result: list[str] = []
    for line in lines:
        code, *comment = line.partition("#")
        result.append("".join([_CALL.sub(named, code), *comment]))
    return result, formulas


def _table(text: str, folder: Path, where: str) -> Formula:
    arguments, method, from_zero = read_arguments(text), "linear", False
    if arguments[-2:-1] == ["method"]:
        *arguments, _, method = arguments
    match arguments:
        case [list() as xs, list() as ys, *index] if len(xs) == len(ys):
            rows = list(zip(xs, ys, strict=True))
        case [Unquoted() as counter, str() as file]:
            # NFsim's older form.
            rows, index, method, from_zero = _read_rows(folder / file, where), [counter], "step", True
        case [str() as file, *index]:
            rows = _read_rows(folder / file, where)
        case _:
            raise InputError(f"{where}: give a file, or two lists of the same length, and then the index.")
    if method not in ("linear", "step") or len(index) > 1:
        raise InputError(f'{where}: after the table, give one index, and method=>"linear" or "step".')
    if not 0 < len(rows) <= MAX_ROWS:
        raise InputError(f"{where}: the table has {len(rows):,} rows. Give from 1 to {MAX_ROWS:,}.")
    try:
        points = [(float(x), float(y)) for x, y in ([evaluate(parse_bngl(str(c), where), {}) for c in r] for r in rows)]
    except (KeyError, ValueError):
        raise InputError(f"{where}: the table must be two columns of numbers. Correct it.") from None
    xs = [x for x, _ in points]
    if not np.isfinite(points).all() or any(x >= after for x, after in pairwise(xs)):
        raise InputError(f"{where}: the table's numbers must be finite, and its index must rise. Correct it.")
    at = parse_bngl(str(index[0]) if index else "time", where)
    inner: list[Formula] = [
        y if method == "step" else ("+", y, ("*", (y_after - y) / (x_after - x), difference(at, x)))
        for (x, y), (x_after, y_after) in pairwise(points)
    ]
    return _search(at, xs, [0.0 if from_zero else points[0][1], *inner, points[-1][1]])


def _read_rows(file: Path, where: str) -> list:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"{where}: {file}: {error.strerror}. Check the path, from the model's folder.") from None
    return [cells for line in lines if (cells := line.partition("#")[0].split())]


def _search(at: Formula, bounds: list[float], pieces: list[Formula]) -> Formula:
    """The piece that lies between the bounds on either side of `at`, by bisection."""
    if not bounds:
        return pieces[0]
    half = len(bounds) // 2
    below, above = _search(at, bounds[:half], pieces[: half + 1]), _search(at, bounds[half + 1 :], pieces[half + 1 :])
    return ("if", ("<", at, bounds[half]), below, above)

"""Which heading stands above which column, where the header has more cells than the rows."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hpcmm.errors import InputError

_COMMENT_SIGNS = ("#", "##", "%", "//", "!")


def align(
    top: list[str], grid: np.ndarray, widths: np.ndarray, is_wanted: Callable[[str], bool], place: str
) -> list[str]:
    """The heading of each column of `grid`, or a refusal where the headings could stand in two ways.

    Args:
        top: the header's cells.
        widths: how many cells each row has, empty ones included.
    """
    filled = (grid != "").any(axis=0)
    last = max(index for index, cell in enumerate(top) if cell)
    signed, first = top[0] in _COMMENT_SIGNS and last > 0, grid[:, 0]
    if widths.max() > last:
        # Some row is as wide as the header. Then `#` is a heading, if all rows agree or it stands above their numbers.
        agree = widths.min() > last and filled[last]
        numbered = (np.strings.isdecimal(first) & (first != "0")).all() and len(set(first.tolist())) == len(first)
        if not (signed and filled[0]) or agree or numbered:
            return top
    elif nameless := {index for index in range(last) if filled[index] and (not top[index] or (signed and not index))}:
        names = [cell for cell in top[signed:] if cell]
        counting = 0 in nameless and len(first) > 1 and first.tolist() == [str(row + 1) for row in range(len(first))]
        if len(names) == widths.max() and not counting:
            return names + [""] * (len(top) - len(names))
    else:
        # A separator inside a heading would have made two unknown names of it, and shifted those after it.
        wanted = [is_wanted(cell) for cell in top if cell]
        if (False, False) not in pairwise(np.trim_zeros(wanted, "b")):
            return top
    raise InputError(
        f"{place}: rows have nothing under '{top[last]}', so the headings may be shifted against their columns. "
        "Give each column one heading, quote any that holds the separator, and drop those of empty columns."
    )

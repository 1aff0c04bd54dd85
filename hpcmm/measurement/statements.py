"""What a row of a table of comparisons states: how two readings are related, and when."""

import numpy as np

from hpcmm.measurement.base import Data, Rows

LOWER, SAME, HIGHER, DIFFERENT = range(4)
RELATIONS = ("lower", "no clear difference", "higher", "different")
SIGNS = ("<", "\N{ALMOST EQUAL TO}", ">", "\N{NOT EQUAL TO}")
OR_EQUAL = ("<=", ">=", "\N{LESS-THAN OR EQUAL TO}", "\N{GREATER-THAN OR EQUAL TO}")
ALWAYS, ONCE = "always", "once"

_WORDS = (
    (*OR_EQUAL[::2], "below", "less", "smaller", "weaker", "earlier"),
    ("=", "==", "~", "same", "similar", "equal", "unchanged", "no difference"),
    (*OR_EQUAL[1::2], "above", "more", "greater", "larger", "stronger", "later"),
    ("!=",),
)
_CODES = {word: code for code, words in enumerate(_WORDS) for word in (RELATIONS[code], SIGNS[code], *words)}


def words(rows: Rows, column: str) -> np.ndarray:
    """In lower case and with single spaces. They are empty if there is no such column."""
    texts = rows.texts(column).tolist() if rows.has(column) else [""] * len(rows)
    return np.array([" ".join(text.casefold().split()) for text in texts], dtype=str)


def relations(rows: Rows, column: str) -> np.ndarray:
    """(row,) codes; NaN where none is stated, and -1 for an unknown word."""
    texts = (text.removesuffix(" than") for text in words(rows, column).tolist())
    return np.array([_CODES.get(text, -1) if text else np.nan for text in texts], dtype=float)


def stated(data: Data, column: str) -> tuple[np.ndarray, np.ndarray]:
    """(row,) the relations, and whether each is said to hold always or once."""
    found, is_lasting = relations(data.rows, column), np.isin(words(data.rows, "time"), (ALWAYS, ONCE))
    data.require(found != -1, column, "Write >, < or =; or higher, lower or no clear difference.")
    data.require(
        (found != DIFFERENT) | is_lasting, column, f"Say which is higher, unless the time is {ALWAYS} or {ONCE}."
    )
    return found, is_lasting

"""What one cell's text means: a missing value, a number, a unit, a column name."""

import re
import unicodedata

import numpy as np

TEXT = np.dtypes.StringDType()

# `none` is a category of blots, and `ND` may mean "not detected", so neither is here.
DASHES = frozenset(["-", "--", "\N{EN DASH}", "\N{EM DASH}"])
MISSING = DASHES | {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "missing", "?", "."}
# Among words these are as likely to mean no band or no drug, and a genotype.
LIKELY_NAMES = ("-", "null")

_EXPONENT = r"(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"([-+]?[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{{3}}))*{_EXPONENT})\s*(.*)", re.DOTALL)
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    mark: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?{_EXPONENT}")
    for mark, group in (".,", ",.")
}
_BRACKETED_UNIT = re.compile(r"(.+?) ?[(\[]([^()\[\]]+)[)\]]")
_ACTIVE_IN_SPREADSHEETS = ("=", "+", "-", "@", "#")


def key(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def name_key(name: str) -> str:
    """The same for all the ways in which one name is typed by hand, or by a program that corrects dashes."""
    return key(name).replace("\N{EN DASH}", "-").replace("\N{MINUS SIGN}", "-").removesuffix(".")


def split_unit(name: str) -> tuple[str, str | None]:
    """`time (min)` as its name and its unit."""
    match = _BRACKETED_UNIT.fullmatch(name)
    return (match[1], match[2].strip()) if match else (name, None)


def split_quantity(cell: str) -> tuple[str, str] | None:
    """The digits that start a cell, and what follows them."""
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-"))
    return (match[1], match[2]) if match else None


def reads_two_ways(digits: str) -> bool:
    """Whether the mark in `digits` could be decimal or group thousands, as in 1,234."""
    return _EITHER_MARK.fullmatch(digits) is not None


def marks_of(digits: str) -> list[str]:
    """The decimal marks under which `digits` is a number."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(digits)]


def to_float(digits: str, mark: str) -> float:
    return float(re.sub(rf"[^\deE+\-{mark}]", "", digits).replace(",", "."))


def is_number(cell: str) -> bool:
    digits, rest = split_quantity(cell) or ("", "?")
    return not rest and bool(marks_of(digits))


def same_unit(first: str, second: str) -> bool:
    """Equal but for spacing, the spelling of micro, and letter case that cannot change the meaning."""

    def plain(unit: str) -> str:
        unit = "".join(unicodedata.normalize("NFKC", unit).split()).replace("\N{GREEK SMALL LETTER MU}", "u")
        # A final M is molar and a final m is metre.
        return unit[:-1].lower() + unit[-1:] if unit[-1:] in "mM" else unit.lower()

    return plain(first) == plain(second)


def protect(text: str) -> str:
    """Text behind an apostrophe, if a spreadsheet would run it or the reader would take it for a gap."""
    bare = text.lstrip("' \t\r\n")
    risky = bare.startswith(_ACTIVE_IN_SPREADSHEETS) or (bare and bare.lower() in MISSING)
    return f"'{text}" if risky and not is_number(text) else text


def unprotect(text: str) -> str:
    return text[1:] if text.startswith("'") and protect(text[1:]) == text else text


def number_text(value: float) -> str:
    return "" if value != value else repr(float(value)).removesuffix(".0")

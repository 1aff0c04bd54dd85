"""Units of time: their lengths, the one that a heading states, and times typed as on a clock."""

import re
from typing import Any

from hpcmm.errors import InputError
from hpcmm.tables.cells import key, split_unit

_SECONDS = {
    **dict.fromkeys(["us", "\N{GREEK SMALL LETTER MU}s", "usec", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours", "hpi"], 3600.0),
    **dict.fromkeys(["d", "day", "days", "dpi"], 86400.0),
    **dict.fromkeys(["wk", "wks", "week", "weeks"], 7 * 86400.0),
    **dict.fromkeys(["yr", "yrs", "year", "years"], 365.25 * 86400.0),
}
# These count time too, in steps whose length is not known.
_VAGUE = frozenset(["m", "mn", "mo", "month", "months", "w", "y", "ns", "frame", "frames", "cycle", "cycles"])
_CLOCK = re.compile(r"([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?")
_CLOCK_FORM = re.compile(r"\b(?:(h)h?:mm?(:ss?)?|mm?:ss?)\b")
# As in `time after second dose` and `time of day`.
_ORDINARY_WORDS = re.compile(r"\b(?:second|day) |\bof day\b")


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time, or None if it is not one."""
    return _SECONDS.get(key(unit).rstrip("."))


def convert_time(value: Any, unit: str, to_unit: str) -> Any:
    """A number or array of times in `unit`, in `to_unit`."""
    source, target = seconds_in(unit), seconds_in(to_unit)
    if source is None or target is None:
        unknown = unit if source is None else to_unit
        raise InputError(f"'{unknown}' is not a unit of time. Use ms, s, min, h or d.")
    return value if source == target else value * source / target


def unit_in(heading: str) -> str | None:
    """What a heading of times gives as their unit, as in `time (min)`, `time_s`, `TimeHours` or `mm:ss`.

    It may be no unit that `seconds_in` knows, as in `time (frames)`.
    """
    name, bracketed = split_unit(heading)
    if form := _CLOCK_FORM.search(key(heading).replace("_", " ")):
        return None if form[2] else "h" if form[1] else "min"
    for part in (bracketed or "", name):
        words = re.findall(r"[^\W_]+", key(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", part)))
        if _ORDINARY_WORDS.search(" ".join(words)):
            return part
        units = [word for word in words if word in _SECONDS or word in _VAGUE]
        # Beside a word, a letter is a label, as in `hours_D`.
        if units := [word for word in units if len(word) > 1] or units:
            return " or ".join({_SECONDS.get(word, word): word for word in units}.values())
    return bracketed


def clock_seconds(cell: str, unit: str | None) -> float | None:
    """The seconds in h:mm:ss, or in a time of two parts, whose first is in `unit`. None for any other cell."""
    if not (match := _CLOCK.fullmatch(cell)):
        return None
    sign, first, second, third, fraction = match.groups("")
    last = float((third or second) + fraction.replace(",", "."))
    if third:
        seconds = 3600 * int(first) + 60 * int(second) + last
    elif (length := seconds_in(unit or "")) in (60, 3600):
        seconds = length * int(first) + length / 60 * last
    else:
        raise ValueError(
            'could be h:mm or mm:ss. Give the data set time_unit = "h" for the first, "min" for the second'
        )
    return -seconds if sign == "-" else seconds

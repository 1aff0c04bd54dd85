"""The errors and warnings that users see."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches


class HpcmmError(Exception):
    """A fault with a known cause, such as a full disk. Commands print it and exit with status 1."""


class InputError(HpcmmError, ValueError):
    """Bad input. The message names the file, the place and the remedy. Commands exit with status 2."""


def warn(message: str) -> None:
    """Say it on standard error, in a command and in Python alike, unless the program has set up its own logging."""
    logging.getLogger("hpcmm").warning(message)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = list(known)
    by_lower_case = {other.lower(): other for other in names}
    if close := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"

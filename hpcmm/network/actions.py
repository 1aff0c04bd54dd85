"""BNGL's actions, such as `simulate({t_end=>60})`. Their arguments are Perl, which is read and never run."""

import re
from dataclasses import dataclass
from typing import Any

from hpcmm.errors import InputError

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|=>|[^"'()\[\]{},=]+|.""")


class Unquoted(str):
    """Perl works such an argument out itself, by its own rules."""


@dataclass(frozen=True)
class Action:
    """`block` is the protocol block, for an action that runs it."""

    name: str
    text: str
    where: str
    block: tuple["Action", ...] = ()

    @property
    def arguments(self) -> list[Any]:
        return read_arguments(self.text)

    @property
    def options(self) -> dict[str, Any]:
        match self.arguments:
            case []:
                return {}
            case [dict() as options]:
                return options
        raise self.error(f"cannot read the options of {self.name}. Write them as {{name=>value, ...}}.")

    @property
    def simulates(self) -> bool:
        return self.scans or self.name.startswith("simulate")

    @property
    def scans(self) -> bool:
        return self.name in ("parameter_scan", "bifurcate")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")


def read_arguments(text: str) -> list[Any]:
    """Texts, lists and dictionaries. As in Perl, `=>` is a comma."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if depth > 20:
            return [Unquoted(text)]
        if not depth and token in (",", "=>"):
            items.append("")
        else:
            items[-1] += token
    return [_value(item.strip()) for item in items if item.strip()]


def _value(text: str) -> Any:
    if re.fullmatch(r""""[^"]*"|'[^']*'""", text):
        return text[1:-1]
    if text[0] + text[-1] not in ("[]", "{}"):
        return Unquoted(text)
    items = read_arguments(text[1:-1])
    return items if text[0] == "[" else dict(zip(map(str, items[::2]), items[1::2], strict=False))

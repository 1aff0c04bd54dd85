"""A BNGL file's model, with the actions that make up its protocol."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.actions import Action
from hpcmm.network.bionetgen import generate
from hpcmm.network.dialect import number, parse_argument, parse_bngl
from hpcmm.network.formula import Formula, names_in, substitute
from hpcmm.network.model import Network
from hpcmm.network.netfile import DECLARATIONS, read_net
from hpcmm.network.protocol import is_replayed, with_protocol
from hpcmm.network.table_functions import extract_tables

_ACTION = re.compile(r"\s*(?:\d+\s+)?(\w+)\s*\((.*)\)\s*;?\s*")
_PARAMETER = re.compile(r"\s*(?:\d+\s+|\w+:\s+)?([A-Za-z_]\w*)[\s=]+(.+)")
# PyBNF and BioNetFit write their estimates in place of these.
_PLACEHOLDER = re.compile(r"\b[A-Za-z_]\w*__FREE(?:__)?\b")
_WITHOUT_EFFECT = ("write", "visualize")


def read_bngl(path: Path) -> Network:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # Every line keeps its number, for BioNetGen's messages.
    lines = [line.partition("#")[0].rstrip() for line in text.splitlines()]
    for index in reversed(range(len(lines) - 1)):
        if lines[index].endswith("\\"):
            lines[index : index + 2] = lines[index][:-1] + lines[index + 1], ""
    lines, tables = extract_tables(lines, path)
    placeholders = dict.fromkeys(_PLACEHOLDER.findall("\n".join(lines)), math.nan)
    actions, parameters = _take_actions(lines, path)
    placeholders = {name: value for name, value in placeholders.items() if name not in parameters}
    limits = ""
    for action in actions:
        if action.name == "generate_network":
            limits = _limits(action, parameters)
    net = generate("\n".join(lines), str(path), limits, [*placeholders, *tables])
    network = read_net(net, path.name, tables)
    network = replace(network, parameters=network.parameters | placeholders)
    return with_protocol(network, [action for action in actions if is_replayed(action)])


def _take_actions(lines: list[str], path: Path) -> tuple[list[Action], dict[str, str]]:
    """Blanks the actions' lines. Gives those that BioNetGen would reach, and the text of each parameter."""
    actions: list[Action] = []
    protocol: list[Action] = []
    parameters, block, has_quit = {}, "", False
    for index, line in enumerate(lines):
        where = f"{path}, line {index + 1}"
        if found := re.search(r"\b(TotalRate|FunctionProduct|population\s+maps)\b", line):
            raise InputError(f"{where}: {found[1]} is not supported in BNGL. Write the rate as a function.")
        edge, *words = line.split() or [""]
        if edge in ("begin", "end"):
            block = " ".join(words) if edge == "begin" else ""
            if words in (["actions"], ["protocol"]):
                lines[index] = ""
        elif block == "parameters" and (found := _PARAMETER.fullmatch(line)):
            parameters[found[1]] = found[2]
        elif block in ("", "model", "actions", "protocol") and (found := _ACTION.fullmatch(line)):
            action = Action(found[1], found[2], where)
            if action.name in DECLARATIONS:
                continue
            lines[index], has_quit = "", has_quit or action.name == "quit"
            if has_quit or action.name.startswith(_WITHOUT_EFFECT):
                continue
            if not is_replayed(action) and action.name != "generate_network":
                raise action.error(f"the action {action.name} is not supported. Remove it.")
            if block == "protocol":
                protocol.append(action)
            elif action.name == "simulate_protocol" or re.search(r"method\W+protocol\b", action.text):
                if not protocol:
                    raise action.error("no protocol block comes before this action. Add one.")
                actions.append(replace(action, block=tuple(filter(is_replayed, protocol))))
            else:
                actions.append(action)
        elif block in ("", "model", "actions", "protocol") and re.match(r"\s*\w+\s*\(", line):
            # BioNetGen would only warn, and go on without it.
            raise InputError(f"{where}: cannot read this action. Give one a line, or end the line with \\ to go on.")
    return actions if any(action.simulates for action in actions) else actions + protocol, parameters


def _limits(action: Action, parameters: dict[str, str]) -> str:
    """The options of `generate_network` that bound the network, with each expression worked out."""

    def expanded(formula: Formula, pending: set[str]) -> Formula:
        names = names_in(formula) & pending
        return substitute(formula, {n: expanded(parse_bngl(parameters[n], action.where), pending - {n}) for n in names})

    def written(key: str, limit: Any) -> str:
        if not re.fullmatch(r"\w+", key):
            raise action.error(f"'{key}' is not a molecule's name. Correct max_stoich.")
        if isinstance(limit, dict):
            return f"{key}=>{{{','.join(written(*item) for item in limit.items())}}}"
        where = f"{action.where}, {key}"
        formula = 1e9 if limit == "unlimited" else expanded(parse_argument(limit, where), set(parameters))
        return f"{key}=>{number(formula, {}, where):.15g}"

    return ",".join(written(*item) for item in action.options.items() if item[0].startswith("max_"))

"""A BNGL file's model. What the file then does with its model is the scenario's job."""

import re
from pathlib import Path

from hpcmm.errors import InputError
from hpcmm.network.bionetgen import generate
from hpcmm.network.model import Network
from hpcmm.network.netfile import DECLARATIONS, read_net

_ACTION = re.compile(r"\s*(\w+)\s*\((.*)\)\s*;?\s*")
_WITHOUT_EFFECT = ("simulate", "write", "visualize", "save", "reset", "parameter_scan", "bifurcate", "quit")
_LIMIT = re.compile(r"""['"]?(max_iter|max_agg|max_stoich)['"]?\s*=>\s*(\{[\w\s,=>'".]*\}|[\d.eE+]+|\w*)""")


def read_bngl(path: Path) -> Network:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    # Every line keeps its number, for BioNetGen's messages.
    lines = [line.partition("#")[0].rstrip() for line in text.splitlines()]
    for index in reversed(range(len(lines) - 1)):
        if lines[index].endswith("\\"):
            lines[index : index + 2] = lines[index][:-1] + lines[index + 1], ""
    block, limits = "", ""
    for index, line in enumerate(lines):
        where = f"{path}, line {index + 1}"
        if found := re.search(r"\b(TotalRate|TFUN|tfun|FunctionProduct|population\s+maps)\b", line):
            raise InputError(f"{where}: {found[1]} is not supported in BNGL. Write the rate as a function.")
        edge, *words = line.split() or [""]
        if edge in ("begin", "end"):
            block = " ".join(words) if edge == "begin" else ""
            if words in (["actions"], ["protocol"]):
                lines[index] = ""
        elif block in ("", "model", "actions", "protocol") and (action := _ACTION.fullmatch(line)):
            if action[1] in DECLARATIONS:
                continue
            lines[index] = ""
            if action[1] == "generate_network":
                limits = ",".join(f"{key}=>{value}" for key, value in _LIMIT.findall(action[2]))
            elif not action[1].startswith(_WITHOUT_EFFECT):
                raise InputError(
                    f"{where}: the action {action[1]} is not supported. "
                    "Remove it, and give values and doses in the scenario's conditions."
                )
    return read_net(generate("\n".join(lines), str(path), limits), path.name)

"""Runs BioNetGen, within limits, to expand rules into reactions."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from hpcmm.cache import cached
from hpcmm.errors import InputError
from hpcmm.network.model import MAX_REACTIONS, MAX_SPECIES
from hpcmm.network.process import SHRINK, run_limited

_PROGRESS = re.compile(r"Iteration\s+\d+:\s+(\d+) species\s+(\d+) rxns")
_PLACE = re.compile(r"\s*\[?at line (\d+)\]?(?: of file '[^']*')?")


def bionetgen_folder() -> Path:
    """`BNGPATH`, or else the copy in the `bionetgen` package, which is too slow to import."""
    if chosen := os.environ.get("BNGPATH"):
        return Path(chosen).parent if chosen.endswith(".pl") else Path(chosen)
    package = find_spec("bionetgen")
    system = {"darwin": "mac", "win32": "win"}.get(sys.platform, "linux")
    return Path((package and package.origin) or "bionetgen/__init__.py").parent / f"bng-{system}"


def generate(bngl: str, name: str, options: str = "", placeholders: Sequence[str] = ()) -> str:
    """The .net text of a BNGL model that has no actions.

    Args:
        options: those of `generate_network`.
        placeholders: parameters to declare, whose values the caller will replace.
    """
    # Distinct values, so that BioNetGen does not trip over a rate such as 1 / (a - b).
    values = "".join(f"{placeholder} {1 + 1 / index}\n" for index, placeholder in enumerate(placeholders, 2))
    preamble = f"begin parameters\n{values}end parameters\n" if values else ""
    # BioNetGen's own default of 100 iterations would cut an endless network short without a word.
    script = f"{preamble}{bngl.rstrip()}\ngenerate_network({{max_iter=>{MAX_SPECIES + 1},overwrite=>1,{options}}})\n"
    return cached("net", script, lambda: _run(script, name, preamble.count("\n"))).decode()


def _run(script: str, name: str, added_lines: int) -> bytes:
    program = bionetgen_folder().absolute() / "BNG2.pl"
    if not program.is_file():
        raise InputError(
            f"{name} needs BioNetGen, and there is no {program}. "
            "Run `pip install bionetgen`, or set BNGPATH to the folder that holds BNG2.pl."
        )
    if not (perl := shutil.which("perl")):
        raise InputError(f"{name} needs Perl to run BioNetGen. Install Perl and put it on PATH.")

    def progress(output: str) -> str:
        size = "no species"
        for species, reactions in (map(int, found) for found in _PROGRESS.findall(output)):
            size = f"{species:,} species and {reactions:,} reactions"
            if species > MAX_SPECIES or reactions > MAX_REACTIONS:
                limits = f"{MAX_SPECIES:,} and {MAX_REACTIONS:,}"
                raise InputError(f"{name} grew to {size}; the limits are {limits}. {SHRINK}")
        return f", {size} so far"

    with tempfile.TemporaryDirectory(prefix="hpcmm-") as folder:
        Path(folder, "model.bngl").write_text(script, encoding="utf-8")
        command = [perl, str(program), "model.bngl"]
        done = run_limited(command, folder, f"Generating the network of {name}", progress=progress)
        network = Path(folder, "model.net")
        if done.returncode or not network.exists():
            raise _refusal(_cause(done.stdout, done.stderr), script.splitlines(), name, added_lines)
        return network.read_bytes()


def _cause(output: str, errors: str) -> str:
    """A faulty rule is reported in the ordinary output, and only summed up at the end."""
    if first := re.search(r"(?ms)^ERROR: (.*?at line \d+)", output):
        return first[1]
    return errors.partition("ABORT:")[2] or errors or output[-800:]


def _refusal(cause: str, lines: list[str], name: str, added_lines: int) -> InputError:
    """BioNetGen's own words, and the line that they are about."""
    # The last line is our own action.
    if (place := _PLACE.search(cause)) and 0 < (line := int(place[1])) < len(lines):
        name += f", line {line - added_lines}" if name.lower().endswith(".bngl") else ""
        name += f", at '{lines[line - 1].strip()[:200]}'"
    cause = _PLACE.sub("", cause).strip()[:800] or "it wrote no network."
    return InputError(f"{name}: BioNetGen refused the model: {cause}\nCorrect the model.")

"""Runs BioNetGen, within limits, to expand rules into reactions."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

from hpcmm.cache import cached
from hpcmm.errors import InputError
from hpcmm.network.model import MAX_REACTIONS, MAX_SPECIES

GENERATION_SECONDS = 120

_SHRINK = "Look for rules that build complexes without end, or set max_stoich in a BNGL file's generate_network."
_PROGRESS = re.compile(r"Iteration\s+\d+:\s+(\d+) species\s+(\d+) rxns")


def generation_seconds() -> float:
    """How long a model file, or BioNetGen, may run: `HPCMM_GENERATION_SECONDS` if that is set."""
    text = os.environ.get("HPCMM_GENERATION_SECONDS") or str(GENERATION_SECONDS)
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", text):
        raise InputError(f"HPCMM_GENERATION_SECONDS is '{text}'. Set it to a number of seconds, or unset it.")
    return float(text)


def out_of_time(what: str) -> InputError:
    return InputError(
        f"{what} took over {generation_seconds():g} s, which is the limit. {_SHRINK} "
        "HPCMM_GENERATION_SECONDS changes the limit."
    )


def bionetgen_folder() -> Path:
    """`BNGPATH`, or else the copy in the `bionetgen` package, which is too slow to import."""
    if chosen := os.environ.get("BNGPATH"):
        return Path(chosen).parent if chosen.endswith(".pl") else Path(chosen)
    package = find_spec("bionetgen")
    system = {"darwin": "mac", "win32": "win"}.get(sys.platform, "linux")
    return Path((package and package.origin) or "bionetgen/__init__.py").parent / f"bng-{system}"


def generate(bngl: str, name: str, options: str = "") -> str:
    """The .net text of a BNGL model that has no actions. `options` go to `generate_network`."""
    # BioNetGen's own default of 100 iterations would cut an endless network short without a word.
    script = f"{bngl}\ngenerate_network({{max_iter=>{MAX_SPECIES + 1},overwrite=>1,{options}}})\n"
    return cached("net", script, lambda: _run(script, name)).decode()


def _run(script: str, name: str) -> bytes:
    program = bionetgen_folder().absolute() / "BNG2.pl"
    if not program.is_file():
        raise InputError(
            f"{name} needs BioNetGen, and there is no {program}. "
            "Run `pip install bionetgen`, or set BNGPATH to the folder that holds BNG2.pl."
        )
    if not (perl := shutil.which("perl")):
        raise InputError(f"{name} needs Perl to run BioNetGen. Install Perl and put it on PATH.")
    with tempfile.TemporaryDirectory(prefix="hpcmm-") as folder:
        Path(folder, "model.bngl").write_text(script, encoding="utf-8")
        log = _watch([perl, str(program), "model.bngl"], folder, name)
        network = Path(folder, "model.net")
        if log is not None or not network.exists():
            cause = (log or "").partition("ABORT:")[2] or log or "it wrote no network."
            raise InputError(f"{name}: BioNetGen refused the model: {cause.strip()[-800:]}\nCorrect the model.")
        return network.read_bytes()


def _watch(command: list[str], folder: str, name: str) -> str | None:
    """Runs BioNetGen until it ends or passes a limit. Gives its output if it failed."""

    def give_up() -> None:
        late.set()
        process.kill()

    deadline = threading.Timer(generation_seconds(), give_up)
    late, lines = threading.Event(), []
    with subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        deadline.start()
        try:
            for line in process.stdout or ():
                lines.append(line)
                if (size := _PROGRESS.match(line)) and (int(size[1]) > MAX_SPECIES or int(size[2]) > MAX_REACTIONS):
                    raise InputError(
                        f"{name} grew to {int(size[1]):,} species and {int(size[2]):,} reactions; "
                        f"the limits are {MAX_SPECIES:,} and {MAX_REACTIONS:,}. {_SHRINK}"
                    )
            process.wait()
        finally:
            deadline.cancel()
            process.kill()
    if late.is_set():
        raise out_of_time(f"Generating the network of {name}")
    return "".join(lines) if process.returncode else None

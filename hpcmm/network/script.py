"""A PySB model file. It runs in a process of its own, so its imports and PySB's globals stay there."""

import ast
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from hpcmm.cache import cached, source_digest
from hpcmm.errors import InputError
from hpcmm.network.bionetgen import bionetgen_folder
from hpcmm.network.model import Network
from hpcmm.network.packages import package_folder
from hpcmm.network.process import run_limited
from hpcmm.network.rules import RuleModel

# A file that keeps to these modules and avoids these names builds the same model every time.
_PURE_MODULES = {"pysb", "pysb.core", "pysb.macros", "pysb.util", "pysb.pattern", "pysb.annotation", "sympy"}
_PURE_MODULES |= {"__future__", "collections", "functools", "itertools", "math", "re", "string", "typing"}
_IMPURE_NAMES = {"open", "exec", "eval", "input", "__import__", "__file__", "load_params"}
_IMPURE_NAMES |= {"os", "sys", "np", "numpy", "bng", "importers"}


def read_script(path: Path) -> Network:
    return read_rules(path).network()


def read_rules(path: Path) -> RuleModel:
    path = path.absolute()
    sources: dict[str, bytes] = {}
    if _gather(path, sources) and not package_folder(path):
        key = repr((source_digest(__file__), version("pysb"), sources))
        return RuleModel.from_json(cached("model", key, lambda: _run(path)))
    return RuleModel.from_json(_run(path))


def _gather(path: Path, sources: dict[str, bytes]) -> bool:
    """Collects the file and the siblings that it imports. True if nothing else can affect its model."""
    if path.name in sources:
        return True
    sources[path.name] = path.read_bytes()
    try:
        tree = ast.parse(sources[path.name])
    except (SyntaxError, ValueError):
        return False
    modules = set()
    # The block that runs only as a script often imports a simulator and plots.
    statements = [s for s in tree.body if not _is_main_block(s)]
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules.add("." * node.level + (node.module or ""))
        elif any(getattr(node, field, None) in _IMPURE_NAMES for field in ("id", "attr", "name")):
            return False
    siblings = {module: path.parent / f"{module}.py" for module in sorted(modules)}
    return all(_gather(file, sources) if file.is_file() else m in _PURE_MODULES for m, file in siblings.items())


def _is_main_block(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and not statement.orelse
        and ast.unparse(statement.test) == "__name__ == '__main__'"
    )


def _run(path: Path) -> bytes:
    environment = {
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path),
        "BNGPATH": str(bionetgen_folder().absolute()),
        "MPLBACKEND": "agg",
    }
    with tempfile.TemporaryDirectory(prefix="hpcmm-") as folder:
        result = Path(folder, "result")
        # -B: bytecode is dated to the second, so a sibling's could outlive a quick edit.
        command = [sys.executable, "-B", "-P", "-m", "hpcmm.network.pysb_model", str(path), str(result)]
        process = run_limited(command, path.parent, f"Running {path}", os.environ | environment)
        if not result.exists():
            cause = process.stderr[-800:]
            raise InputError(f"{path} ended without giving a model: {cause}\nCheck that `python {path.name}` runs.")
        if process.returncode:
            raise InputError(result.read_text(encoding="utf-8"))
        return result.read_bytes()

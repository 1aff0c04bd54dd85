"""Reads a PySB model object, which stays as it was.

As a program, `python -m hpcmm.network.pysb_model MODEL.py RESULT` does so for a model file.
"""

import copy
import importlib.util
import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.formula import TIME, Formula
from hpcmm.network.netfile import total_rate_name
from hpcmm.network.packages import package_folder
from hpcmm.network.rules import RuleModel
from hpcmm.network.symbolic import from_sympy


def describe(model: Any, name: str) -> RuleModel:
    from pysb import Tag

    if not model.rules:
        raise InputError(f"{name} has no rules. Add a Rule to the model.")
    if TIME in model.components.keys():  # noqa: SIM118 (a ComponentSet iterates over values)
        raise InputError(f"{name} has a component named '{TIME}', which is the clock's name. Rename it.")
    expressions: dict[str, Formula] = {}
    functions = []
    for item in model.expressions:
        formula = from_sympy(item.expr, f"{name}, expression {item.name}")
        if tags := sorted(tag.name for tag in item.expr.atoms(Tag)):
            functions.append(f"{item.name}({','.join(tags)}) {_bngl(formula)}")
        else:
            expressions[item.name] = formula
    rules, total_rate_rules = [], []
    for rule in model.rules:
        rules.append(copy.copy(rule))
        if rule.total_rate:
            for side, label in (("rate_forward", rule.name), ("rate_reverse", f"_reverse_{rule.name}")):
                if rate := getattr(rule, side):
                    expressions[total_rate_name(label)] = rate.name
                    setattr(rules[-1], side, SimpleNamespace(name=total_rate_name(label)))
                    total_rate_rules.append(label)
            rules[-1].total_rate = False
    parameters = {item.name: float(item.value) for item in model.parameters}
    bngl = _write(model, rules, functions)
    return RuleModel(name, bngl, parameters, expressions, total_rate_rules)


def _bngl(formula: Formula) -> str:
    """A local function's text. BioNetGen must work these out itself, for each reaction."""
    if not isinstance(formula, tuple):
        return "time()" if formula == TIME else formula if isinstance(formula, str) else f"({formula!r})"
    operation, *operands = formula[0], *map(_bngl, formula[1:])
    if operation == "floor":
        return f"rint({operands[0]}-0.5)"
    if operation.isalpha():
        return f"{'ln' if operation == 'log' else operation}({','.join(operands)})"
    return f"({operation.join(operands)})"


def _write(model: Any, rules: list[Any], functions: list[str]) -> str:
    from pysb.generator.bng import BngGenerator

    class Generator(BngGenerator):
        def generate_parameters(self) -> None:
            pass

        def generate_functions(self) -> None:
            pass

        def generate_species(self) -> None:
            if self.model.initials:
                super().generate_species()

    view = object.__new__(type(model))
    vars(view).update(vars(model), rules=rules)
    text = Generator(view).get_content()
    block = "\n".join(["begin functions", *functions, "end functions", ""]) if functions else ""
    return re.sub(r"(?m)^(?=begin (species|energy patterns|reaction rules))", lambda _: block, text, count=1)


def _import_pysb() -> None:
    """PySB imports the slow `bionetgen` package only to find a folder, which BNGPATH gives it here."""
    sys.modules["bionetgen"] = None  # type: ignore[assignment]
    importlib.import_module("pysb.pathfinder")
    del sys.modules["bionetgen"]


def _execute(path: Path) -> ModuleType:
    """Runs the file as a module, and as part of its package if it imports from that."""
    sys.path.insert(0, str(path.parent))
    sys.argv, package = [str(path)], ""
    if top := package_folder(path):
        sys.path.insert(0, str(top.parent))
        package = ".".join(Path(os.path.normpath(path)).parent.relative_to(top.parent).parts)
        importlib.import_module(package)
    name = f"{package}.{path.stem}" if package else "hpcmm_user_model"
    # The package may have imported the file by now.
    if name not in sys.modules:
        # PySB finds the namespace to export into through sys.modules.
        module = sys.modules[name] = ModuleType(name)
        module.__file__, module.__package__ = str(path), package
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # noqa: S102 (a PySB model is a program)
    return sys.modules[name]


def _run_file(path: Path) -> RuleModel:
    _import_pysb()
    from pysb import Model

    try:
        module = _execute(path)
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(
            f"{place}: {type(error).__name__}: {error}\nCorrect the file until `python {path.name}` runs."
        ) from None
    found = [value for value in vars(module).values() if isinstance(value, Model)]
    model = vars(module).get("model", found[0] if len(found) == 1 else None)
    if not isinstance(model, Model):
        raise InputError(f"{path} defines no PySB model named `model`. Call Model() in it, outside any function.")
    return describe(model, path.name)


if __name__ == "__main__":
    source, result = map(Path, sys.argv[1:])
    try:
        result.write_text(_run_file(source).to_json(), encoding="utf-8")
    except InputError as refusal:
        result.write_text(str(refusal), encoding="utf-8")
        sys.exit(2)

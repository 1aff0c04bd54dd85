"""A user's measurement class as a module of its own: the class and what it needs, without the script around it.

Plain data that the class reads are written as their values, however the script came by them. For anything else, the
statements that make it are kept. Nothing here runs any of the code.
"""

import ast
import dis
import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from traceback import walk_stack
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MUTATORS = {"add", "append", "extend", "fill", "fit", "insert", "pop", "register", "setdefault", "sort", "update"}


def excerpt_of_class(kind: type) -> bytes:
    """For a class given in Python: from a script, a module, a function or a notebook."""
    namespace, cells = vars(sys.modules[kind.__module__]), []
    for cell in namespace.get("_ih", ()):  # what IPython has run
        with suppress(SyntaxError):
            cells.append(ast.unparse(ast.parse(cell)))
    source, last_line = ("\n".join(cells), 0) if cells else (source_of(kind), _line_running(namespace))
    return excerpt(source, kind.__qualname__, namespace | _enclosed(kind), last_line)


def source_of(kind: type) -> str:
    """The file that defines a class, if there is one."""
    with suppress(OSError, TypeError):
        return inspect.getsource(sys.modules[kind.__module__])
    return ""


def excerpt(source: str | bytes, qualified_name: str, namespace: Mapping[str, Any], last_line: int = 0) -> bytes:
    """A class that cannot be cut out gives a `stand_in`, which says so when it is loaded.

    Args:
        namespace: the values of the source's names, as far as they are known.
        last_line: how far the source has run, if not to its end.
    """
    *outer, name = qualified_name.split(".")
    try:
        statements = _flattened(ast.parse(source).body, name, outer)
        kept = _needed([item for item in statements if not 0 < last_line < item.lineno], name, namespace)
    except (LookupError, SyntaxError) as error:
        return stand_in(str(error))
    for node in (node for item in kept for node in ast.walk(item) if isinstance(node, ast.ImportFrom)):
        if node.level and (package := namespace.get("__package__")):
            node.module, node.level = resolve_name("." * node.level + (node.module or ""), package), 0
    return "".join(f"{ast.unparse(item)}\n" for item in kept).encode()


def stand_in(cause: str) -> bytes:
    reason = f"the store could not keep it, since {cause}; name it as 'file.py:Class' in a new run"
    return f"raise ImportError({reason!r})\n".encode()


def _flattened(body: Iterable[ast.stmt], name: str, outer: list[str]) -> Iterator[ast.stmt]:
    """The statements, with each block that does the script's own work, or encloses the class, taken apart."""
    for item in body:
        if isinstance(item, _DEFINITIONS):
            is_open = item.name in outer
        else:
            calls = (node.value for node in ast.walk(item) if isinstance(node, ast.Expr))
            is_open = hasattr(item, "body") and bool(
                _words(item) & {"__name__", "calibrate", *[name] * isinstance(item, ast.For | ast.While)}
                or any(isinstance(call, ast.Call) and isinstance(call.func, ast.Name) for call in calls)
            )
        yield from _flattened(getattr(item, "body", ()), name, outer) if is_open else [item]


def _needed(statements: list[ast.stmt], name: str, namespace: Mapping[str, Any]) -> list[ast.stmt]:
    latest = {item.name: item for item in statements if isinstance(item, _DEFINITIONS)}
    makes = {item: _made(item) for item in statements if latest.get(getattr(item, "name", ""), item) is item}
    values: dict[str, str] = {}
    wanted, seen = {name, "*"}, None
    while (wanted, values) != seen:
        seen = (wanted, values)
        kept = [item for item, made in makes.items() if made & wanted - values.keys()]
        wanted = {name, "*"}.union(*map(_read, kept))
        # What the class itself changes, such as a cache, must start afresh.
        changing = set().union(*(_changed(item) for item in kept if isinstance(item, _DEFINITIONS)))
        values = {
            key: text
            for key in sorted(wanted & namespace.keys() - (changing & set().union(*makes.values())))
            if not key.startswith("__") and (text := _literal(_part_read(namespace[key], key, kept)))
        }
    made = set(values).union(*(makes[item] for item in kept))
    if not any(isinstance(item, ast.ImportFrom) and item.names[0].name == "*" for item in kept) or name not in made:
        for key in sorted(key for key in {name, *wanted & namespace.keys()} - made if not key.startswith("__")):
            raise LookupError(f"no statement makes '{key}'")
    if any("calibrate" in _words(item) for item in kept):
        raise LookupError("it depends on a calibration")
    first = [item for item in kept if isinstance(item, ast.ImportFrom) and item.module == "__future__"]
    constants = ast.parse("\n".join(f"{key} = {text}" for key, text in values.items())).body
    return [*first, *constants, *(item for item in kept if item not in first)]


def _made(statement: ast.AST) -> set[str]:
    """The names that a statement binds or changes. "*" stands for what any other statement may rely on."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _IMPORTS):
        if getattr(statement, "module", None) == "__future__":
            return {"*"}
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Name):
        return {statement.id} if isinstance(statement.ctx, ast.Store) else set()
    if isinstance(statement, ast.comprehension):
        return set()
    changed = _target(statement)
    return ({"*"} if "sys" in changed else changed).union(*map(_made, ast.iter_child_nodes(statement)))


def _changed(definition: ast.AST) -> set[str]:
    return {key for node in ast.walk(definition) for key in (node.names if type(node) is ast.Global else _target(node))}


def _target(node: ast.AST) -> set[str]:
    """The x in `x.a = 1`, `x[0] = 1` or `x.append(1)`."""
    is_stored = isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        node = node.value.func
        is_stored = isinstance(node, ast.Attribute) and node.attr in _MUTATORS
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if is_stored and isinstance(node, ast.Name) else set()


def _read(statement: ast.stmt) -> set[str]:
    """The global names that a statement reads. The compiler knows them from local ones."""
    codes, names = [compile(ast.Module([statement], []), "", "exec")], set()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        names |= {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names


def _words(statement: ast.AST) -> set[str]:
    return {getattr(node, "id", "") or getattr(node, "attr", "") for node in ast.walk(statement)}


def _part_read(value: Any, name: str, statements: list[ast.stmt]) -> Any:
    """Of options such as `args.sd` or `config["sd"]`, only those that are read, if that is all the name is used for."""
    nodes = (node for item in statements for node in ast.walk(item))
    uses = [node for node in nodes for part in ast.iter_child_nodes(node) if getattr(part, "id", None) == name]
    keys = [use.slice.value for use in uses if isinstance(use, ast.Subscript) and isinstance(use.slice, ast.Constant)]
    attributes = sorted(use.attr for use in uses if isinstance(use, ast.Attribute))
    if type(value) is dict:
        return {key: item for key, item in value.items() if key in keys} if len(keys) == len(uses) else value
    if len(attributes) == len(uses) and not isinstance(value, ModuleType | type):
        part = SimpleNamespace(**{key: getattr(value, key, ...) for key in attributes})
        return part if _literal(part) else value
    return value


def _literal(value: Any) -> str | None:
    """Source that gives the value, if it is plain data."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        return f"__import__('numpy').array({_literal(value.tolist())}, {value.dtype.str!r})[()]"
    if type(value) is SimpleNamespace:
        return (text := _literal(vars(value))) and f"__import__('types').SimpleNamespace(**{text})"
    if type(value) in (list, tuple, set, frozenset, dict):
        parts = [_literal(item) for item in (value.items() if type(value) is dict else value)]
        texts = [part for part in parts if part]
        listing = ", ".join(sorted(texts) if isinstance(value, set | frozenset) else texts)
        return f"{type(value).__name__}([{listing}])" if all(parts) else None
    if type(value) is float and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value) if type(value) in (bool, int, float, str, bytes, type(None)) else None


def _enclosed(kind: type) -> dict[str, Any]:
    """What the methods of a class that is defined in a function take from that function."""
    methods = (item for base in kind.__mro__ for item in vars(base).values() if inspect.isfunction(item))
    return {key: value for item in methods for key, value in inspect.getclosurevars(item).nonlocals.items()}


def _line_running(namespace: Mapping[str, Any]) -> int:
    frames = ((frame, line) for frame, line in walk_stack(None) if frame.f_code.co_name == "<module>")
    return next((line for frame, line in frames if frame.f_globals is namespace), 0)

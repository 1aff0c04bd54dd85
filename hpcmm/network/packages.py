"""The Python package that a model file imports from, whether or not it is installed."""

import ast
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def package_folder(path: Path) -> Path | None:
    """The outermost folder of the file's own package, or None if the file imports nothing from one."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return None
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    imported = {module.partition(".")[0] for module in modules} - {"pysb", *sys.stdlib_module_names}
    levels = {node.level for node in nodes if isinstance(node, ast.ImportFrom)}

    def is_imported(folder: Path) -> bool:
        # As in Python, a module of the same name comes before a folder without __init__.py.
        if folder.name not in imported:
            return False
        module = PathFinder.find_spec(folder.name, [str(path.parent), *sys.path])
        return _is_package(folder) or not (module and module.origin)

    folders = list(Path(os.path.normpath(path)).parents)[:-1]
    reached = [folder for level, folder in enumerate(folders, 1) if level in levels]
    reached += [folder for folder in folders if is_imported(folder)][:1]
    if not reached:
        return None
    top = min(reached)
    while _is_package(top.parent) and top.name not in imported:
        top = top.parent
    return top


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()

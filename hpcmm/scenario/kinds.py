"""Finding the measurement model that a data set names: one of ours, or a class in the user's own file."""

import hashlib
import sys
from functools import cache
from importlib.abc import SourceLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from hpcmm.errors import InputError, suggest
from hpcmm.measurement import KINDS, Measurement, Options
from hpcmm.scenario.own_code import excerpt, excerpt_of_class
from hpcmm.scenario.schema import DataSpec
from hpcmm.scenario.toml import keys_of, validate


def own_file(kind: Any) -> str | None:
    """The file in `file.py:Class`, if the kind is written so."""
    file, _, name = str(kind).rpartition(":")
    return file if isinstance(kind, str) and file.endswith(".py") and name else None


def find_kind(kind: Any, code: bytes | None, place: str) -> type[Measurement]:
    """`code` is the content of the kind's own file, if it has one."""
    if isinstance(kind, str) and kind.lower() in KINDS:
        return resolve_name(KINDS[kind.lower()])
    found = kind
    if (file := own_file(kind)) and code is not None:
        try:
            found = getattr(_module(file, code), kind.rpartition(":")[2])
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{place}.kind: cannot load {kind}: {type(error).__name__}: {error}. Correct it."
            ) from error
    elif isinstance(kind, str):
        raise InputError(
            f"{place}.kind: there is no kind '{kind}'; your own is 'file.py:Class'. {suggest(kind, KINDS)}"
        )
    if not (isinstance(found, type) and issubclass(found, Measurement)):
        raise InputError(f"{place}.kind: {kind} must be a subclass of hpcmm.Measurement.")
    return found


def class_reference(kind: type) -> str:
    return f"{kind.__module__}.py:{kind.__name__}"


def running_class(file: Path, kind: str) -> type | None:
    """The class in `file.py:Class`, if that file is the script that is running, which must not run again."""
    script = sys.modules["__main__"]
    is_running = file.resolve() == Path(getattr(script, "__file__", "")).resolve()
    return getattr(script, kind.rpartition(":")[2], None) if is_running else None


def own_excerpt(kind: Any, code: bytes | None) -> tuple[str, bytes] | None:
    """A user's kind as a store names it, and the code that it needs. None for one of ours."""
    if isinstance(kind, type):
        return class_reference(kind), excerpt_of_class(kind)
    if (file := own_file(kind)) and code is not None:
        name = kind.rpartition(":")[2]
        return f"{Path(file).name}:{name}", excerpt(code, name, vars(_module(file, code)))
    return None


@cache
def _module(file: str, code: bytes) -> ModuleType:
    """Loaded from bytes, which may come from a run store."""

    class Loader(SourceLoader):
        def get_filename(self, name: str) -> str:
            return file

        def get_data(self, path: str) -> bytes:
            return code

    spec = spec_from_loader(f"hpcmm_user_{hashlib.sha256(code).hexdigest()[:16]}", Loader())
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def options_of(spec: DataSpec, kind: type[Measurement], place: str) -> Options:
    known = set(keys_of(kind.Options))
    return validate(kind.Options, {key: v for key, v in (spec.model_extra or {}).items() if key in known}, place)

"""Any supported kind of model, as a network."""

import os
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.model import Network

# Each suffix's reader, from a path to a network. They are imported on use: PySB and libSBML are slow to load.
_READERS = {
    ".py": "hpcmm.network.script:read_script",
    ".bngl": "hpcmm.network.bngl:read_bngl",
    ".net": "hpcmm.network.netfile:read_net_file",
    ".xml": "hpcmm.network.sbml:read_sbml",
    ".sbml": "hpcmm.network.sbml:read_sbml",
}


def load_network(source: Any) -> Network:
    """The network of a `Network`, a PySB `Model`, or the path of a PySB, BNGL, .net or SBML file."""
    if isinstance(source, Network):
        return source
    if (pysb := sys.modules.get("pysb")) and isinstance(source, pysb.Model):
        from hpcmm.network.pysb_model import describe

        return describe(source, source.name or "model").network()
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a model. Give a PySB Model or a model file's path.")
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Check the path.")
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path} is not a known kind of model. Its name must end in {', '.join(_READERS)}.")
    return resolve_name(_READERS[path.suffix.lower()])(path)

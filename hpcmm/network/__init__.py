"""PySB, BNGL or SBML to one plain, serialisable reaction network."""

from hpcmm.network.formula import Formula
from hpcmm.network.loading import load_network
from hpcmm.network.model import Event, Network, Reaction
from hpcmm.network.parser import parse

__all__ = ["Event", "Formula", "Network", "Reaction", "load_network", "parse"]

"""PySB, BNGL or SBML to one plain, serialisable reaction network."""

from hpcmm.network.formula import Formula
from hpcmm.network.loading import load_network
from hpcmm.network.model import Event, Network, Reaction
from hpcmm.network.parser import parse
from hpcmm.network.protocol_conditions import require_no_protocol

__all__ = ["Event", "Formula", "Network", "Reaction", "load_network", "parse", "require_no_protocol"]

"""A network to a compiled batch integrator."""

from hpcmm.ode.simulator import DEFAULT_RTOL, Result, Simulator
from hpcmm.ode.status import Status

__all__ = ["DEFAULT_RTOL", "Result", "Simulator", "Status"]

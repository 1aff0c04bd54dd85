"""The MPI exchange, the Dask pool and Slurm. Dask loads only with the modules that need it."""

from hpcmm.cluster.exchange import Exchange, fail_together, world
from hpcmm.cluster.signals import StopRequest, stop_signals

__all__ = ["Exchange", "StopRequest", "fail_together", "stop_signals", "world"]

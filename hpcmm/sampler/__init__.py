"""DREAM(ZS) and tempering, on arrays only."""

from hpcmm.sampler.dream import Sampler
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.state import Draws, Report
from hpcmm.sampler.target import Target

__all__ = ["Draws", "Report", "Sampler", "Settings", "Target"]

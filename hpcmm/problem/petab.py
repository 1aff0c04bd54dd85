"""The PEtab translation, under its public name."""

from hpcmm.scenario.petab.translation import to_scenario

__all__ = ["to_scenario"]

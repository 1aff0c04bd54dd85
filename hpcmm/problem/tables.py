"""The table reader, under its public name."""

from hpcmm.tables import read_table

__all__ = ["read_table"]

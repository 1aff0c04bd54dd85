"""Tables as people save them: the one reader, the one writer, and where data files are found."""

from hpcmm.problem.tables.files import locate, write_csv
from hpcmm.problem.tables.reader import read_table
from hpcmm.problem.tables.table import Table
from hpcmm.problem.tables.time_units import convert_time

__all__ = ["Table", "convert_time", "locate", "read_table", "write_csv"]

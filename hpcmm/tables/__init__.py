"""Tables as people save them: the one reader, the one writer, and where data files are found."""

from hpcmm.tables.csv_text import write_csv
from hpcmm.tables.files import locate
from hpcmm.tables.reader import read_table
from hpcmm.tables.table import Table
from hpcmm.tables.time_units import convert_time

__all__ = ["Table", "convert_time", "locate", "read_table", "write_csv"]

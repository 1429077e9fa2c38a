"""Reads users' tables (CSV, TSV, Parquet, Excel, JSON, ARFF, data frames) and turns columns into numbers."""

from datastack.tables.fields import Field, encode, infer_field
from datastack.tables.files import from_frame, read_table
from datastack.tables.problems import Problems
from datastack.tables.table import Format, Table
from datastack.tables.values import Cells

__all__ = ["Cells", "Field", "Format", "Problems", "Table", "encode", "from_frame", "infer_field", "read_table"]

"""Reads users' tables (CSV, TSV, Parquet, Excel, data frames) and turns their columns into numbers."""

from datastack.tables.fields import Field, encode, infer_field
from datastack.tables.files import from_frame, read_table
from datastack.tables.table import Format, Table
from datastack.tables.values import Cells

__all__ = ["Cells", "Field", "Format", "Table", "encode", "from_frame", "infer_field", "read_table"]

"""The front of an exported model: from a table's raw columns to the matrix that training saw."""

import re

import numpy as np
import pyarrow as pa

from datastack.tables import Field, Table
from mlgym.data.new_tables import TableEncoder
from mlgym.inference.export.dates import days_since_1970
from mlgym.inference.export.graph import Graph


def table_inputs(graph: Graph, tables: TableEncoder) -> str:
    """An input for each column: float32 for numbers, and strings for categories and dates."""
    categories = {column.name: column.categories or () for column in tables.spec.columns}
    columns = {}
    for field in tables.fields:
        missing = tables.format.missing_in(field.name)
        raw = graph.input(field.name, np.float32 if field.kind == "number" else str)
        if field.kind == "category":
            columns[field.name] = graph.look_up(raw, _codes(tables, field, categories[field.name]))
        elif field.kind == "date":
            columns[field.name] = days_since_1970(graph, raw, field, missing)
        else:
            columns[field.name] = _without_marks(graph, raw, missing)
    axis = graph.constant([1], np.int64)
    return graph.op("Concat", *(graph.op("Unsqueeze", columns[name], axis) for name in categories), axis=1)


def _without_marks(graph: Graph, numbers: str, missing: tuple[str, ...]) -> str:
    """A number such as -999 may stand for none."""
    for mark in missing:
        if re.fullmatch(r"-?\d+(\.\d+)?", mark):
            is_mark = graph.op("Equal", numbers, graph.constant(float(mark), np.float32))
            numbers = graph.op("Where", is_mark, graph.constant(np.nan, np.float32), numbers)
    return numbers


def _codes(tables: TableEncoder, field: Field, categories: tuple[str, ...]) -> dict[str, float]:
    """ONNX matches texts exactly, so the usual other spellings are listed, each with the code that `predict` gives."""
    spellings = list(dict.fromkeys(spelling for name in categories for spelling in _spellings(name)))
    if not spellings:
        return {}
    table = Table(pa.table({field.name: pa.array(spellings, pa.string())}), "The categories", tables.format)
    codes = tables.encode(table, [field])[0][:, 0].tolist()
    return {spelling: code for spelling, code in zip(spellings, codes, strict=True) if not np.isnan(code)}


def _spellings(name: str) -> list[str]:
    found = [name, f" {name}", f"{name} ", f"{name}.", name.lower(), name.upper(), name.title(), name.capitalize()]
    if re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", name):  # as pandas gives 007 back: 7, or 7.0 beside a gap
        found += [str(float(name)), str(float(name)).removesuffix(".0")]
    return found

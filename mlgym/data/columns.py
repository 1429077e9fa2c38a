"""Matches the columns and categories of tables that were read apart."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mlgym.core.data_record import FieldRecord, Reader
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError

if TYPE_CHECKING:
    from datastack.tables import Field

Columns = tuple[Column, ...]


def columns_of(fields: Iterable["Field"]) -> Columns:
    columns = []
    for field in fields:
        if field.kind == "text":
            columns += [Column(f"{field.name}[{index}]") for index in range(field.width)]
        else:
            columns.append(Column(field.name, field.categories, field.has_missing))
    return tuple(columns)


def table_reader(fields: Iterable["Field"], left_out: dict[str, str]) -> Reader:
    stored: list[FieldRecord] = [
        {"name": field.name, "kind": field.kind, "exact": field.exact, "date_format": field.date_format}
        for field in fields
    ]
    return {"kind": "table", "fields": stored, "left_out": left_out}


def merge_columns(tables: Sequence[Columns]) -> Columns:
    """The first table's columns, with the categories and gaps of all."""
    named = [table for table in tables if table]
    if not named:
        return ()
    if len(named) < len(tables) and any(column.categories is not None for column in named[0]):
        raise InputError("A table with categories cannot be combined with data that has no named columns.")
    by_name = [{column.name: column for column in table} for table in named]
    for other in by_name:
        if odd := sorted(other.keys() ^ by_name[0].keys()):
            raise InputError(f"Tables cannot be combined, since only one of them has the columns {odd[:10]}.")
    return tuple(_merge([table[name] for table in by_name]) for name in by_name[0])


def _merge(alike: list[Column]) -> Column:
    name, categories = alike[0].name, alike[0].categories
    for column in alike[1:]:
        if (categories is None) != (column.categories is None):
            raise InputError(f"The column '{name}' holds numbers in one table and categories in another.")
        if categories is not None and column.categories is not None:
            new = np.isnan(positions_among(column.categories, categories))
            categories = tuple(sorted([*categories, *np.array(column.categories, dtype=object)[new]]))
    return Column(name, categories, any(column.has_missing for column in alike))


def align(x: np.ndarray, columns: Columns, onto: Columns) -> np.ndarray:
    """Inputs with `columns`, in the order and the categories of `onto`. A category that it lacks becomes NaN."""
    position = {column.name: index for index, column in enumerate(columns)}
    order = [position[column.name] for column in onto]
    aligned = x.copy() if order == list(range(x.shape[1])) else x.take(order, axis=1)
    for index, column in enumerate(onto):
        present = columns[position[column.name]].categories
        if present is not None and column.categories is not None and present != column.categories:
            codes = np.append(positions_among(present, column.categories), np.nan)
            aligned[:, index] = codes[np.nan_to_num(aligned[:, index], nan=-1).astype(np.intp)]
    return aligned


def positions_among(categories: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """Where each category is, as spelled or nearly so. NaN for one that is not there."""
    exact = {name: index for index, name in enumerate(among)}
    loose: dict[str | float, float] = {}
    for name, index in exact.items():
        loose[loose_category(name)] = np.nan if loose_category(name) in loose else index
    return np.array([exact.get(name, loose.get(loose_category(name), np.nan)) for name in categories], dtype=float)


def loose_category(name: str) -> str | float:
    """Equal for spellings that another program may give one category: Red and red, 7 and 007 and 7.0."""
    if len(name) < 16 and name.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(name)
    return unicodedata.normalize("NFKC", name).replace("\r\n", "\n").casefold().removesuffix(".")

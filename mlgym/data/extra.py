"""Columns that reach a loss by name, and never the model: a second target, or a weight for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN

Extra = dict[str, np.ndarray]


def checked_extra(extra: Mapping[str, Any], rows: int) -> Extra:
    """As arrays of numbers or of text."""
    checked = {}
    for name, given in extra.items():
        values = np.asarray(given)
        if values.dtype.kind == "O":
            values = np.array(values.tolist())
        if values.shape[:1] != (rows,):
            raise InputError(f"There are {rows:,} rows, but the extra column '{name}' has the shape {values.shape}.")
        if values.dtype.kind not in "biufU":
            raise InputError(f"The extra column '{name}' must hold numbers or text, not {values.dtype}.")
        checked[str(name)] = values
    return checked


def encode_extra(name: str, values: np.ndarray) -> tuple[Column, np.ndarray]:
    """Text becomes positions among the column's categories, with `UNKNOWN` for an empty cell."""
    if values.dtype.kind == "U":
        categories = np.unique(values[values != ""])
        positions = np.where(values == "", UNKNOWN, categories.searchsorted(values))
        return Column(name, tuple(categories.tolist()), bool((values == "").any())), positions
    if values.dtype.kind == "f":
        return Column(name, has_missing=bool(np.isnan(values).any())), values.astype(np.float64)
    return Column(name), values.astype(bool if values.dtype.kind == "b" else np.int64)


def joined_extra(parts: Sequence[Extra]) -> Extra:
    for part in parts:
        if odd := sorted(part.keys() ^ parts[0].keys()):
            raise InputError(f"Only some of the parts have the extra column '{odd[0]}'. Give it to all or to none.")
    for name in parts[0]:
        if len({(part[name].dtype.kind == "U", part[name].shape[1:]) for part in parts}) > 1:
            raise InputError(f"The parts' extra columns '{name}' differ in shape, or only some of them hold text.")
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

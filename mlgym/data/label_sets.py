"""Reads the labels of a multi-label table: from a column for each label, or from one column that lists them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from datastack.tables import Cells, Table
from datastack.tables.values import MISSING_NUMBERS
from mlgym.core.errors import InputError, suggest

MOST_LABELS = 10_000
_SEPARATORS = "|;,"
_FLAGS = {"true": 1, "yes": 1, "y": 1, "1": 1, "1.0": 1, "false": 0, "no": 0, "n": 0, "0": 0, "0.0": 0}


def read_label_sets(
    source: Table, columns: list[str], known: Sequence[str] | None = None
) -> tuple[np.ndarray, tuple[str, ...]]:
    """0 or 1 for each row and label, and the labels' names. `known` are those of the training file."""
    if len(columns) == 1:
        return _listed(source[columns[0]], known)
    flags = np.stack([_flags(source[name]) for name in columns], axis=1)
    if (absent := np.isnan(flags)).any():
        row, column = np.argwhere(absent)[0]
        advice = f"counts as missing ({absent.any(1).sum():,} such rows). Set `unlabelled: drop` to leave them out."
        raise source[columns[column]].error(int(row), advice)
    return flags.astype(np.int8), tuple(known or columns)


def _flags(cells: Cells) -> np.ndarray:
    if cells.is_text:
        codes, texts = cells.distinct
        absent = {*MISSING_NUMBERS, *cells.missing}
        flags = np.array([np.nan if text in absent else _FLAGS.get(text.lower(), -1) for text in texts])[codes]
    else:
        flags = cells.numbers()
    if (odd := (flags != 0) & (flags != 1) & ~np.isnan(flags)).any():
        raise cells.error(int(odd.argmax()), "is no label. Write 1 or 0, true or false, yes or no.")
    return flags


def _listed(cells: Cells, known: Sequence[str] | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """Cells such as `drama|comedy` or `['drama', 'comedy']`. An empty cell is a row without labels."""
    codes, label_sets = _label_sets(cells, known)
    found = sorted(set().union(*label_sets))
    if known is not None and (new := [label for label in found if label not in known]):
        raise InputError(f"{cells.where} has the label '{new[0]}', unlike the training file. {suggest(new[0], known)}")
    if known is None and max(map(len, label_sets)) < 2:
        raise InputError(f"No row of {cells.where} lists two labels. Separate them with one of {_SEPARATORS}")
    if len(found) > MOST_LABELS:
        raise InputError(f"{cells.where} has {len(found):,} labels, and the limit is {MOST_LABELS:,}.")
    position = {label: index for index, label in enumerate(known or found)}
    flags = np.zeros((len(label_sets), len(position)), np.int8)
    for row, labels in enumerate(label_sets):
        flags[row, [position[label] for label in labels]] = 1
    return flags[codes], tuple(position)


def _label_sets(cells: Cells, known: Sequence[str] | None) -> tuple[np.ndarray, list[set[str]]]:
    """Each row's position among the sets of labels."""
    if pa.types.is_list(cells.values.type) or pa.types.is_large_list(cells.values.type):  # from JSON or Parquet
        lists = cells.values.to_pylist()
        return np.arange(len(lists)), [{str(label) for label in row or () if label is not None} for row in lists]
    if not cells.is_text:
        raise InputError(f"{cells.where} holds no lists such as 'a|b'. Name a column for each label under `target`.")
    codes, texts = cells.distinct
    separator = next((mark for mark in _SEPARATORS if any(mark in text for text in texts)), _SEPARATORS[0])
    absent = {*MISSING_NUMBERS, *cells.missing}
    return codes, [set() if text in absent else _split(text, separator, known) for text in texts]


def _split(text: str, separator: str, known: Sequence[str] | None) -> set[str]:
    if known and text in known:  # a file of single labels shows no separator, and this one may hold a comma
        return {text}
    if re.fullmatch(r"\[.*\]", text):  # as pandas writes a list
        return {part.strip().strip("'\"") for part in text[1:-1].split(",")} - {""}
    return {part.strip() for part in text.split(separator)} - {""}

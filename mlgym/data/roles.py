"""What each column of a table is for, and the inputs and labels that follow from that."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from datastack.errors import TableError
from datastack.tables import Cells, Field, Problems, Table, infer_field
from datastack.tables.dates import days
from datastack.tables.table import UNNAMED
from mlgym.core.errors import InputError, suggest
from mlgym.data.category_checks import check_categories, check_no_stray_class, check_no_swallowed_rows
from mlgym.data.identifiers import is_saved_index, why_useless

MOST_CATEGORIES = 10_000
_MAY_OVERLAP = (
    {"target", "categorical"},
    {"target", "numeric"},
    {"time", "numeric"},
    {"group", "categorical"},
    *({"extra", key} for key in ("categorical", "numeric", "group", "time")),
)


class Roles:
    """The columns that a config names, as the file spells them."""

    def __init__(self, source: Table, names: dict[str, list[str]]):
        self.source, self.extra_names = source, names.get("extra", [])
        self.named: dict[str, list[str]] = {"target": [], "group": [], "time": [], "extra": []} | {
            key: [self.find(key, name) for name in listed if not self._is_gone(key, name)]
            for key, listed in names.items()
        }
        self.keys: dict[str, set[str]] = {}
        for key, listed in self.named.items():
            for name in listed:
                keys = self.keys.setdefault(name, set())
                keys.add(key)
                if len(keys) > 1 and keys not in _MAY_OVERLAP:
                    raise InputError(f"The column '{name}' is listed under both {' and '.join(sorted(keys))}.")

    def _is_gone(self, key: str, name: str) -> bool:
        """An unnamed column without values is never read, and so needs no dropping."""
        return key == "drop" and bool(UNNAMED.fullmatch(name)) and not self.source.find(name)

    def find(self, key: str, name: str) -> str:
        if found := self.source.find(name):
            return found
        names, hint = self.source.names, ""
        if len(names) == 1:
            hint = " It reads as a single column, so set `delimiter`."
        elif sum(bool(re.fullmatch(r"[-+.,\d]+", cell)) for cell in names) > len(names) / 2:
            hint = " If it has no header, set `header: false`, which names the columns column_1, column_2, …"
        raise InputError(f"`{key}`: {self.source.source} has no column '{name}'. {suggest(name, names)}{hint}")

    def _field(self, cells: Cells) -> Field:
        keys = self.keys.get(cells.name, set())
        if keys & {"categorical", "text"}:
            return Field(cells.name, "text" if "text" in keys else "category", exact=True)
        field = infer_field(cells)
        return Field(cells.name, "number") if "numeric" in keys and field.kind == "category" else field

    def target_fields(self, source: Table) -> list[Field]:
        fields = [self._field(source[name]) for name in self.named["target"]]
        for field in fields:
            if field.kind == "date" or (field.kind == "category" and len(fields) > 1):
                other = " or classes" if len(fields) == 1 else ", unless the `task` is multilabel"
                raise InputError(f"The target '{field.name}' must hold numbers{other}.")
            if field.kind == "category" and not field.exact:
                check_categories(source[field.name], len(source), "list it under `categorical`")
                check_no_stray_class(source[field.name])
            if field.kind == "category":
                check_no_swallowed_rows(source[field.name], source)
        return fields

    def unlabelled(self) -> np.ndarray:
        targets = [self.source[name] for name in self.named["target"]]
        return np.any([_values(cells, self._field(cells))[1] for cells in targets], axis=0)

    def labels(self, source: Table, targets: list[Field]) -> np.ndarray:
        if not len(source):
            raise InputError(f"No row of {source.source} has a target.")
        columns = []
        for name, field in zip(self.named["target"], targets, strict=True):
            values, absent = _values(source[name], field)
            _refuse_gaps(
                source[name],
                absent,
                "Set `unlabelled: drop` to leave them out. If this is a class, list the target under `categorical`"
                + (", and give `missing` by column, as in {age: 0}." if source[name].missing else "."),
            )
            columns.append(values)
        if not columns:
            return np.empty((len(source), 0))
        return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)

    def groups_and_times(self, source: Table) -> dict[str, Any]:
        found = {}
        for name in self.named["group"]:
            found["groups"], absent = _values(source[name], Field(name, "category", exact=True))
            _refuse_gaps(source[name], absent, "Every row needs a group.")
        for name in self.named["time"]:
            cells = source[name]
            is_date = infer_field(cells).kind != "number"
            found["times"] = days(cells, source.format.date_format)[0] if is_date else cells.numbers()
            _refuse_gaps(cells, ~np.isfinite(found["times"]), "Every row needs a time.")
        return found

    def beside_inputs(self, source: Table) -> dict[str, Any]:
        """The groups, times and extra columns, as `Data` takes them. A loss names a column as the config spells it."""
        extra = {name: self._extra(source[self.find("extra", name)], source) for name in self.extra_names}
        return {**self.groups_and_times(source), "extra": extra}

    def _extra(self, cells: Cells, source: Table) -> np.ndarray:
        """Numbers, dates as days since 1970, or categories as text. A missing value is NaN, or empty text."""
        field = self._field(cells)
        if field.kind == "category":
            return _values(cells, field)[0]
        return days(cells, source.format.date_format)[0] if field.kind == "date" else cells.numbers()

    def inputs(self, source: Table, auto_drop: bool, problems: Problems) -> tuple[list[Field], dict[str, str]]:
        """The fields to learn from, and why each other column but the target is left out."""
        fields, left_out = [], {}
        for name in source.names:
            with problems.noted():
                found = self.input(source, name, auto_drop)
                if isinstance(found, Field):
                    fields.append(found)
                elif name not in self.named["target"]:
                    left_out[name] = found
        return fields, left_out

    def input(self, source: Table, name: str, auto_drop: bool) -> Field | str:
        """How to read this column, or else why it is left out."""
        keys, cells = self.keys.get(name, set()), source[name]
        if keys & {"target", "drop", "extra"} or (keys and not keys & {"numeric", "categorical", "text"}):
            return f"is listed under `{'extra' if 'extra' in keys else min(keys)}`"
        if not keys and is_saved_index(cells):
            return "is a saved row index"
        field = self._field(cells)
        if auto_drop and not keys and (why := why_useless(cells, field)):
            return why
        if not keys and UNNAMED.fullmatch(name):
            raise TableError(f"{cells.where} has values but no name. Give it one, or list it under `drop`.")
        if field.kind == "category":
            check_no_swallowed_rows(cells, source)
            if not keys:
                check_categories(cells, len(source), "list it under `drop`, `text`, `group` or `categorical`")
            if len(cells.distinct[1]) > MOST_CATEGORIES:
                raise TableError(f"{cells.where} has over {MOST_CATEGORIES:,} categories. List it under `drop`.")
        return field


def _values(cells: Cells, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """Text, booleans or numbers, and which of them are missing."""
    if field.kind == "category":
        codes, names = cells.categories(exact=field.exact)
        return np.array([*names, ""])[codes], codes < 0
    numbers = cells.numbers()
    spelled = cells.values.type == pa.bool_() or (cells.is_text and "true" in map(str.lower, cells.distinct[1]))
    return numbers == 1 if spelled and numbers.max() <= 1 else numbers, np.isnan(numbers)


def _refuse_gaps(cells: Cells, absent: np.ndarray, advice: str) -> None:
    if absent.any():
        raise cells.error(int(absent.argmax()), f"counts as missing ({absent.sum():,} such rows). {advice}")


def date_columns(source: Table, fields: list[Field], left_out: Iterable[str]) -> list[str]:
    first_rows = replace(source, arrow=source.arrow.slice(0, 200))
    others = [infer_field(first_rows[name]) for name in left_out]
    return [field.name for field in (*fields, *others) if field.kind == "date"]


def spellings(cells: Cells, labels: np.ndarray) -> dict[str, str]:
    """How the file mostly writes each class that was read as a number or a boolean, if not all as Python does."""
    if not cells.is_text or labels.dtype.kind == "U":
        return {}
    codes, texts = cells.distinct
    label_of_text = np.empty(len(texts), labels.dtype)
    label_of_text[codes] = labels
    rarest_first = np.bincount(codes, minlength=len(texts)).argsort(kind="stable")
    found = {str(label_of_text[code].item()): texts[code] for code in rarest_first}
    return found if any(label != text for label, text in found.items()) else {}

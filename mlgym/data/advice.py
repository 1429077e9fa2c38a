"""Finds the settings with which `table` reads a file as it is, and says why each is needed."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from datastack.errors import TableError
from datastack.tables import Cells, Field, Format, Table, encode, infer_field, read_table
from datastack.tables.fields import PLAIN
from datastack.tables.layout import WrongEncoding
from datastack.tables.table import NUMBER, UNNAMED
from datastack.tables.values import MISSING_NUMBERS
from mlgym.core.errors import InputError, suggest
from mlgym.data.labels import checked_labels
from mlgym.data.roles import Roles

MOST_CATEGORIES = 1000


@dataclass
class Advice:
    settings: dict[str, Any] = field(default_factory=dict)
    reasons: dict[str, list[str]] = field(default_factory=dict)  # by setting

    def set(self, name: str, value: Any, reason: str) -> None:
        self.settings[name] = value
        self.reasons.setdefault(name, []).append(reason)

    def add(self, name: str, column: str, reason: str) -> None:
        self.set(name, [*self.settings.get(name, []), column], reason)

    def mark_missing(self, column: str, marks: list[str]) -> None:
        reason = f"Among the numbers of '{column}', {', '.join(map(repr, marks))} is taken for a missing value."
        self.set("missing", self.settings.get("missing", {}) | {column: marks}, reason)


def advise(path: Path, target: str) -> Advice:
    advice = Advice()
    source = _open(path, target, advice)
    name = source.find(target)
    if name is None:
        has_no_header = sum(bool(NUMBER.fullmatch(cell)) for cell in source.names) > len(source.names) / 4
        hint = " If the file has no header, name the target column_1, column_2 and so on." if has_no_header else ""
        raise InputError(f"{path.name} has no column '{target}'. {suggest(target, source.names)}{hint}")
    advice.set("target", name, "The column to predict.")
    source = _advise_on_target(source, name, advice)
    roles = Roles(source, {"target": [name]})
    for column in source.names:
        try:
            if isinstance(found := roles.input(source, column, auto_drop=True), Field):
                encode(source, [found])
        except TableError as error:
            _mend(source, column, error, advice)
    return advice


def _open(path: Path, target: str, advice: Advice) -> Table:
    written = Format()
    while True:
        try:
            source = read_table(path, written, expected=[target], precise=[target])
        except WrongEncoding:
            if "encoding" in advice.settings:
                raise
            with path.open("rb") as file:
                encoding = "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else "cp1252"
            advice.set("encoding", encoding, "The file is not UTF-8. If accents look wrong, name another encoding.")
        except TableError as error:
            if "`decimal:" in str(error) and "decimal" not in advice.settings:
                advice.set("decimal", ".", "A number such as 1.200 is taken for a fraction. Else set `thousands`.")
            elif not _try_without_header(target, advice):
                raise
        else:
            if source.find(target) or not _try_without_header(target, advice):
                return source
        written = Format(**advice.settings)


def _try_without_header(target: str, advice: Advice) -> bool:
    if "header" in advice.settings or not re.fullmatch(r"column_\d+", target):
        return False
    advice.set("header", False, "The first row is data, so the columns are column_1, column_2 and so on.")
    return True


def _advise_on_target(source: Table, name: str, advice: Advice) -> Table:
    """Gives the rows that have a target."""
    if marks := _words_among_numbers(source[name]):
        advice.mark_missing(name, marks)
        source = replace(source, format=replace(source.format, missing=advice.settings["missing"]))
    roles = Roles(source, {"target": [name]})
    try:
        unlabelled = roles.unlabelled()
        roles.target_fields(source.rows(~unlabelled))
    except TableError as error:
        if len(source[name].distinct[1]) > min(MOST_CATEGORIES, len(source) / 2):
            raise
        advice.add("categorical", name, f"Each spelling of the target is a class. Check that: {error.problem}")
        roles = Roles(source, {"target": [name], "categorical": [name]})
        unlabelled = roles.unlabelled()
    if unlabelled.any():
        advice.set("unlabelled", "drop", f"{unlabelled.sum():,} rows have no target, and are left out.")
        source = source.rows(~unlabelled)
    labels = roles.labels(source, roles.target_fields(source))
    count = len(np.unique(labels))
    try:
        task = checked_labels(labels, None, name, "")[1]
    except InputError:  # many whole numbers are far more often a quantity
        task = "regression"
    other = "regression, if it is a rating or a count" if task == "classification" else "classification, for codes"
    doubt = f" The other task is {other}." if labels.dtype.kind == "f" and count > 2 and not (labels % 1).any() else ""
    advice.set("task", task, f"The target has {count:,} different values.{doubt}")
    return source


def _mend(source: Table, name: str, error: TableError, advice: Advice) -> None:
    """A column that cannot be read as it is."""
    cells = source[name]
    if marks := _words_among_numbers(cells):
        try:
            marked = replace(source, format=replace(source.format, missing={name: marks}))
            encode(marked, [Field(name, "number")])
            return advice.mark_missing(name, marks)
        except TableError:
            pass
    if cells.is_text and not UNNAMED.fullmatch(name) and infer_field(cells).kind != "date":
        values = set(cells.distinct[1])
        most = MOST_CATEGORIES if infer_field(cells).kind == "category" else 100
        if len(values) <= min(most, len(source) / 2) and not any("\n" in value for value in values):
            return advice.add("categorical", name, f"Each of the {len(values):,} spellings in '{name}' is a category.")
    return advice.add("drop", name, f"Left out, since it cannot be read as it is: {error}")


def _words_among_numbers(cells: Cells) -> list[str]:
    """The few cells without a digit, such as `unknown`, in a column of numbers."""
    if not cells.is_text:
        return []
    values = set(cells.distinct[1]) - set(MISSING_NUMBERS)
    words = sorted(value for value in values if not PLAIN.fullmatch(value))
    is_few = len(words) <= 3 and len(values) > 3 * len(words)
    return words if is_few and not any(character.isdigit() for word in words for character in word) else []

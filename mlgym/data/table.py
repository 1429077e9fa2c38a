"""The user's own table."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Len

from datastack import ArrayDataset
from mlgym.core.data_record import TaskName
from mlgym.core.errors import InputError, suggest
from mlgym.core.given import Given
from mlgym.core.registry import register
from mlgym.data.arrays import TASK_ADVICE
from mlgym.data.columns import columns_of, positions_among, table_reader
from mlgym.data.combine import from_splits
from mlgym.data.labels import checked_labels
from mlgym.data.source import Data

if TYPE_CHECKING:
    from datastack.tables import Table

Name = str | int  # YAML reads a column called 2020 as a number
Names = list[Name] | Name | None
Marks = str | int | float | list[str | int | float]


@register("data", "table", earlier_defaults={"auto_drop": False})
def table(
    path: Path,
    target: Name | list[Name],
    task: TaskName | None = None,
    test: Path | None = None,
    drop: Names = None,
    numeric: Names = None,
    categorical: Names = None,
    text: Names = None,
    embedding: Any = None,
    group: Name | None = None,
    time: Name | None = None,
    unlabelled: Literal["error", "drop"] = "error",
    missing: Marks | dict[Name, Marks] | None = None,
    delimiter: Annotated[str, Len(1, 1)] | None = None,
    decimal: Literal[".", ","] | None = None,
    thousands: Literal[",", ".", " ", "'"] | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8",
    header: bool = True,
    skip_rows: Annotated[int, Ge(0)] | None = None,
    sheet: Name | None = None,
    auto_drop: bool = True,
    extra: Names = None,
) -> Data:
    """A CSV, TSV, Parquet, Excel, JSON Lines or ARFF file. Its columns are inputs, unless they have another role.

    Columns hold numbers, dates or categories, as their values show; `numeric` and `categorical` overrule that, and
    `text` columns go through the `embedding`. `auto_drop` leaves out unlisted columns that are empty, or only count or
    name the rows. `test` is a second file with the same columns. `missing` lists further values that stand for none, in
    all columns or by column. The settings from `delimiter` to `sheet` are needed only where a message asks for one.
    `target: []` is for a model that learns from its inputs alone. With `task: multilabel`, the target is a 0/1 column
    for each label, or one column of lists such as `a|b`. `extra` columns are no inputs, and reach the loss by name.
    """
    from datastack.tables import Format, Problems, encode, from_frame, read_table
    from mlgym.data.label_sets import read_label_sets
    from mlgym.data.roles import Roles, date_columns, spellings

    given = {"target": target, "group": group, "time": time, "drop": drop, "extra": extra}
    given |= {"numeric": numeric, "categorical": categorical, "text": text}
    names = {key: _listed(value) for key, value in given.items()}
    if not names["target"]:
        if task not in (None, "regression") or unlabelled == "drop":
            raise InputError("`target` names no column, so leave out `task` and `unlabelled`.")
        task = "regression"  # of no values: a loss that needs any then fails, and nothing is stratified
    if bool(names["text"]) != callable(embedding):
        raise InputError("`text` columns and an `embedding`, such as {use: glove}, are set together.")
    sheet_name = None if sheet is None else str(sheet)
    by_column = {str(name): _listed(marks) for name, marks in missing.items()} if isinstance(missing, dict) else {}
    absent = by_column if isinstance(missing, dict) else _listed(missing)
    written = Format(delimiter, decimal, thousands, encoding, header, skip_rows, sheet_name, absent, date_format)
    as_text = names["categorical"] + names["text"] + names["group"]

    def read(file: Path | Given, names: dict[str, list[str]], as_text: list[str]) -> tuple["Table", Roles]:
        target, precise = names["target"], names["target"] + names["time"] + names["extra"]
        labels = [] if task == "regression" else target
        if isinstance(file, Given):  # a dict config's `frame`
            source = from_frame(_frame(file), written)
        else:
            source = read_table(file, written, expected=target, as_text=as_text, labels=labels, precise=precise)
        roles = Roles(source, names)
        return (source.rows(~roles.unlabelled()) if unlabelled == "drop" else source), roles

    source, roles = read(path, names, as_text)
    for name in by_column:
        roles.find("missing", name)
    what = f"The target '{', '.join(names['target'])}'"
    problems = Problems()
    known = None
    with problems.noted():
        if task == "multilabel":
            targets = []
            labels, known = read_label_sets(source, roles.named["target"])
        else:
            targets = roles.target_fields(source)
            labels = roles.labels(source, targets)
    with problems.noted():
        relations = roles.beside_inputs(source)
    fields, left_out = roles.inputs(source, auto_drop, problems)
    x, fields = encode(source, fields, embedding, problems)
    labels, task = checked_labels(labels, task, what, TASK_ADVICE)
    if task == "multilabel":
        known = known or tuple(roles.named["target"])
    data = Data(ArrayDataset(x, labels), task, known=known, columns=columns_of(fields), **relations)
    reader = table_reader(fields, left_out)
    reader["target"], reader["group"], reader["time"] = (roles.named[key] for key in ("target", "group", "time"))
    reader["dates"] = date_columns(source, fields, left_out)
    reader["format"] = asdict(replace(written, skip_rows=None))
    reader["embedding"] = getattr(embedding, "node", None)
    if data.task_type.has_classes and len(targets) == 1:
        reader["spellings"] = spellings(source[targets[0].name], labels)
    if test is not None:
        as_text += [field.name for field in (*fields, *targets) if field.kind == "category"]
        as_text += [name for name, values in data.extra.items() if values.dtype.kind == "U"]
        needed = {key: names[key] for key in ("target", "group", "time", "extra")}
        exact = [field.name for field in targets if field.exact]
        exact += [name for name in roles.named["extra"] if name in roles.named["categorical"]]
        source, roles = read(test, needed | {"categorical": exact}, as_text)
        require_columns(source, [field.name for field in fields])
        if task == "multilabel":
            labels, _ = read_label_sets(source, roles.named["target"], known)
        else:
            labels, _ = checked_labels(roles.labels(source, targets), task, what, TASK_ADVICE)
        if data.task_type.has_classes:
            labels = _as_training_classes(labels, data, test.name, path.name)
        x, found = encode(source, fields, embedding)
        held_out = Data(
            ArrayDataset(x, labels), task, known=known, columns=columns_of(found), **roles.beside_inputs(source)
        )
        data = from_splits({"train": data, "test": held_out})
    return replace(data, reader=reader)


def _frame(given: Given) -> Any:
    if not hasattr(given.value, "iloc") or not hasattr(given.value, "columns"):
        raise InputError(f"`frame` takes a pandas data frame, not a {type(given.value).__name__}.")
    return given.value


def _as_training_classes(labels: np.ndarray, train: Data, name: str, train_name: str) -> np.ndarray:
    """A test file may spell a class a little differently, as `adult.test` does with a final full stop."""
    present, inverse = np.unique(labels, return_inverse=True)
    positions = positions_among([str(label) for label in present.tolist()], [str(label) for label in train.classes])
    if np.isnan(positions).any():
        new = present[np.isnan(positions)][0]
        raise InputError(f"{name} has the class '{new}', unlike {train_name}. {suggest(new, train.classes)}")
    return np.array(train.classes)[positions.astype(np.intp)][inverse]


def require_columns(source: "Table", names: list[str]) -> None:
    if absent := [name for name in names if source.find(name) is None]:
        used = set(map(source.find, names))
        others = [name for name in source.names if name not in used]
        hint = f" Its unused columns are {_quoted(others)}." if others else ""
        raise InputError(f"{source.source} lacks the column{'s' * (len(absent) > 1)} {_quoted(absent)}.{hint}")


def _quoted(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:10]) + (", …" if len(names) > 10 else "")


def _listed(value: Any) -> list[str]:
    return [] if value is None else [str(item) for item in (value if isinstance(value, list) else [value])]

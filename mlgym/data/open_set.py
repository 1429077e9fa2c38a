"""Open-set recognition: classes to learn, and rows that a model first meets when it is scored."""

from dataclasses import replace
from itertools import chain
from typing import Annotated

import numpy as np
from annotated_types import MinLen

import datastack
from mlgym.core.data_record import Label
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.data.combine import concatenate
from mlgym.data.labels import find_class
from mlgym.data.prepare import REST
from mlgym.data.source import Data

INLIER = "inlier"


@register("data", "open_set")
def open_set(
    source: Data,
    inliers: Annotated[list[Label], MinLen(1)],
    rest: list[Label] | None = None,
    outliers: list[Label] | None = None,
    shift: dict[str, Data] | None = None,
    multi_class: bool = False,
) -> Data:
    """Tells `inliers` from all else. `rest` classes are trained on; `outliers` and `shift` datasets are only scored.

    Classes that are named nowhere are left out. With `multi_class`, the inlier classes are also told apart.
    """
    if not source.task_type.has_classes or source.open_set:
        raise InputError("The `source` of an open set must have classes, and not be an open set itself.")
    classes = _classes(source, {"inliers": inliers, "rest": rest or [], "outliers": outliers or []})
    if multi_class and len(classes["inliers"]) < 2:
        raise InputError("`multi_class` needs at least two classes under `inliers`.")
    if not (rest or outliers or shift):
        raise InputError("Name something to tell the inliers from: `rest`, `outliers` or `shift`.")
    data = source.take(np.flatnonzero(np.isin(source.rows.labels, [*chain(*classes.values())])))
    labels = data.rows.labels
    is_inlier, is_outlier = np.isin(labels, classes["inliers"]), np.isin(labels, classes["outliers"])

    known: tuple[Label, ...] = (REST, INLIER)
    other: Label = REST
    if multi_class:
        known = tuple(label for label in source.classes if label in classes["inliers"])
        # A label that no known class has, since a shifted dataset's own labels may be those of inliers.
        if labels.dtype.kind == "U":
            other = "?" * (1 + max(len(str(label)) for label in known))
        else:
            other, labels = int(labels.min()) - 1, labels.astype(np.int64)
    labels = np.where(is_inlier, labels if multi_class else INLIER, other)
    data = replace(data, rows=datastack.with_labels(data.rows, labels), known=None, positive=None)

    splits = {name: rows[~is_outlier[rows]] for name, rows in data.splits.items() if not is_outlier[rows].all()}
    unseen = {"outliers": np.flatnonzero(is_outlier)} if outliers else {}
    if shift:
        if taken := shift.keys() & {"train", "val", "test", *splits, *unseen}:
            raise InputError(f"The name '{min(taken)}' under `shift` is that of another split. Choose another.")
        trained_on = data.origins[~is_outlier]
        parts = [_shifted(name, part, data, other, trained_on) for name, part in shift.items()]
        data, positions = concatenate([data, *parts])
        unseen |= dict(zip(shift, positions[1:], strict=True))
    positive = None if multi_class else INLIER
    return replace(data, splits=splits, unseen=unseen, known=known, positive=positive, open_set=True)


def _classes(source: Data, listed: dict[str, list[Label]]) -> dict[str, list[Label]]:
    classes = {key: [find_class(label, source.classes, key) for label in labels] for key, labels in listed.items()}
    owner: dict[Label, str] = {}
    for key, labels in classes.items():
        for label in labels:
            if owner.setdefault(label, key) != key:
                raise InputError(f"The class '{label}' is listed under both `{owner[label]}` and `{key}`.")
    return classes


def _shifted(name: str, part: Data, data: Data, label: Label, trained_on: np.ndarray) -> Data:
    """The rows of another dataset, all under one label. Their groups and times decide nothing."""
    if shared := np.isin(part.origins, trained_on).sum():
        raise InputError(f"{shared:,} rows of the shift '{name}' are also among the inliers or the rest.")
    count = len(part.rows)
    return Data(
        datastack.with_labels(part.rows, np.full(count, label)),
        groups=None if data.groups is None else np.char.add(f"{name} ", np.arange(count).astype(str)),
        times=None if data.times is None else np.full(count, data.times.max()),
        columns=part.columns,
        reader=part.reader,
        lineage=part.origins,
    )

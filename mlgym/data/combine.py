"""Joins rows, keeping all that belongs to them: splits, groups, times and categories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

import datastack
from mlgym.core.errors import InputError
from mlgym.core.task import MULTILABEL
from mlgym.data.columns import align, merge_columns
from mlgym.data.extra import joined_extra
from mlgym.data.source import Data


def concatenate(parts: Sequence[Data]) -> tuple[Data, list[np.ndarray]]:
    """All rows without any splits, and where each part's rows now are."""
    first = parts[0]
    for part in parts:
        _check_alike(first, part)
    columns = merge_columns([part.columns for part in parts])
    labels = [part.rows.labels for part in parts]
    if len({values.dtype.kind == "U" for values in labels}) > 1:
        labels = [values.astype(str) for values in labels]
    datasets = []
    for part, values in zip(parts, labels, strict=True):
        rows = part.rows
        if part.columns and _layout(part) != [(column.name, column.categories) for column in columns]:
            rows = datastack.ArrayDataset(align(np.asarray(rows), part.columns, columns), values)
        datasets.append(datastack.with_labels(rows, values))
    positives = {part.positive for part in parts} - {None}
    joined = replace(
        first,
        rows=datastack.join(datasets),
        splits={},
        known=first.known if all(part.known == first.known for part in parts) else None,
        positive=next(iter(positives)) if len(positives) == 1 else None,
        groups=_concatenated([part.groups for part in parts], "groups"),
        times=_concatenated([part.times for part in parts], "times"),
        spans=_concatenated([part.spans for part in parts], "windows"),
        extra=joined_extra([part.extra for part in parts]),
        columns=columns,
        lineage=np.concatenate([part.origins for part in parts]),
    )
    if len(positives) > 1 and len(joined.classes) == 2:
        raise InputError(f"The parts name different positive classes, {positives}. Name the same one in all.")
    return joined, np.split(np.arange(len(joined.rows)), np.cumsum([len(part.rows) for part in parts])[:-1])


def from_splits(parts: Mapping[str, Data]) -> Data:
    """One dataset whose splits are these parts. Scored splits may share rows, which are then held once."""
    if not parts:
        raise InputError("There are no splits.")
    for (name, part), (other_name, other) in combinations(parts.items(), 2):
        if {name, other_name} & {"train", "val"}:
            _check_apart(name, part, other_name, other)
    data, positions = concatenate(list(parts.values()))
    _, first, inverse = np.unique(data.origins, return_index=True, return_inverse=True)
    same = first[inverse]
    if not np.array_equal(data.rows.labels[same], data.rows.labels):
        raise InputError("Some rows are in several splits, with different labels.")
    data = replace(data, splits={name: same[rows] for name, rows in zip(parts, positions, strict=True)})
    return data if len(first) == len(same) else data.take(np.sort(first))


def shared_rows(one: Data, other: Data) -> int:
    return int(np.isin(one.origins, other.origins).sum())


def _check_apart(name: str, part: Data, other_name: str, other: Data) -> None:
    if shared := shared_rows(part, other):
        raise InputError(f"{shared:,} rows are in both '{name}' and '{other_name}', which would inflate the scores.")
    if _follow_in_time(part, other):  # the same series go on. A split by group checks the groups itself
        return
    if part.groups is not None and other.groups is not None and len(both := np.intersect1d(part.groups, other.groups)):
        raise InputError(
            f"{len(both):,} groups, such as '{both[0]}', are in both '{name}' and '{other_name}', which would inflate "
            "the scores. Split by group or, if that is meant, name no groups."
        )


def _follow_in_time(earlier: Data, later: Data) -> bool:
    return earlier.times is not None and later.times is not None and earlier.times.max() < later.times.min()


def _layout(data: Data) -> list[tuple[str, tuple[str, ...] | None]]:
    return [(column.name, column.categories) for column in data.columns]


def _check_alike(first: Data, part: Data) -> None:
    if part.open_set:
        raise InputError("An `open_set` cannot be combined with other data. Combine its sources instead.")
    if part.task != first.task:
        raise InputError(f"Data for {first.task} cannot be combined with data for {part.task}.")
    if first.task_type is MULTILABEL and part.classes != first.classes:
        raise InputError(f"Data with the labels {list(first.classes)} cannot be combined with {list(part.classes)}.")
    one, other = first.rows.samples([0]), part.rows.samples([0])
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        by_name = first.columns and part.columns  # `merge_columns` says more about these
        if not by_name and one.shape != other.shape:
            raise InputError(f"Samples of the shapes {one.shape[1:]} and {other.shape[1:]} cannot be combined.")
        if (one.dtype.kind == "f") != (other.dtype.kind == "f"):
            raise InputError(f"Samples of the types {one.dtype} and {other.dtype} cannot be combined.")
    embeddings = [data.reader.get("embedding") for data in (first, part)]
    if all(embeddings) and embeddings[0] != embeddings[1]:
        raise InputError(f"Texts must share one embedding, but these have {embeddings[0]} and {embeddings[1]}.")


def _concatenated(values: list[np.ndarray | None], what: str) -> np.ndarray | None:
    present = [value for value in values if value is not None]
    if present and len(present) < len(values):
        raise InputError(f"Only some of the parts have {what}. Give them to all or to none.")
    return np.concatenate(present) if present else None

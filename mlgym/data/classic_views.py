"""Views with the original's rules."""

import math
import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from annotated_types import Gt, MinLen
from pydantic import NonNegativeInt

import datastack
from mlgym.core.data_record import Label
from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import register
from mlgym.data import views
from mlgym.data.combine import from_splits
from mlgym.data.prepare import as_data
from mlgym.data.source import Data

MOST_CLASSES = 100_000


@register("data", "classic_part")
def part(source: Any, name: str) -> Data:
    """One split of a dataset. A dataset without splits is its own `train`, `full` or `all`."""
    if isinstance(source, Mapping):
        if name not in source:
            raise InputError(f"The data has no split '{name}'. {suggest(name, source)}")
        return as_data(source[name])
    data = as_data(source)
    return data if not data.splits and name in ("train", "full", "all") else data.part(name)


@register("data", "classic_unrelated")
def unrelated(source: Data) -> Data:
    """The source as it is, unless its rows have groups or times, which the original's folds would cut through."""
    if source.groups is not None or source.times is not None:
        raise InputError(
            "The original's splits and folds ignore the groups or times of these rows, which would inflate the scores. "
            "Leave this step out, and divide the rows with `validation: holdout` or `cv` at the top level."
        )
    return source


@register("data", "classic_split")
def split(
    source: Data,
    parts: Annotated[dict[str, Annotated[float, Gt(0)]], MinLen(1)],
    seed: NonNegativeInt = 1,
    stratified: bool = False,
) -> Data:
    """Like `split`, but draws as the original does: with Python's `random`, or scikit-learn if `stratified`.

    The last part gets all rows that are left.
    """
    if sum(parts.values()) > 1 + 1e-6:
        raise InputError(f"The shares {parts} add up to more than 1.")
    rest, dealt = list(range(len(unrelated(source).rows))), {}
    if not stratified:
        random.Random(seed).shuffle(rest)
    *first, last = parts
    for name in first:
        size = math.floor(parts[name] * len(source.rows))
        if stratified:
            from sklearn.model_selection import train_test_split

            dealt[name], rest = train_test_split(
                rest, train_size=size, stratify=source.targets[rest], random_state=seed
            )
        else:
            dealt[name], rest = rest[:size], rest[size:]
    if empty := [name for name, rows in (dealt | {last: rest}).items() if not rows]:
        raise InputError(f"The part '{empty[0]}' gets none of the {len(source.rows):,} rows.")
    return replace(source, splits={name: np.array(rows) for name, rows in (dealt | {last: rest}).items()})


@register("data", "classic_view")
def view(source: Data, rows: Annotated[list[NonNegativeInt], MinLen(1)]) -> Data:
    """The rows at these positions."""
    if max(rows) >= len(source.rows) or len(set(rows)) < len(rows):
        raise InputError(f"The positions must be below {len(source.rows):,}, and none may be repeated.")
    return source.take(np.array(rows))


@register("data", "classic_in_memory")
def in_memory(source: Data) -> Data:
    """Loads all rows once."""
    return replace(source, rows=datastack.in_memory(source.rows), lineage=source.origins)


@register("data", "classic_filter")
def filter_labels(source: Data, labels: list[Label]) -> Data:
    """Like `filter`, but the source need not hold all of the `labels`."""
    return views.filter_classes(source, [label for label in labels if label in source.classes] or labels)


@register("data", "classic_relabel")
def relabel(source: Data, old: list[Label], new: list[Label]) -> Data:
    """Like `relabel`, but the source need not hold all of the `old` labels."""
    pairs = dict(zip(old, new, strict=True))
    if source.classes and not any(isinstance(label, str) == isinstance(source.classes[0], str) for label in old):
        return views.relabel(source, pairs)  # which matches 1 with "1", or says what the labels are
    present = {label: to for label, to in pairs.items() if label in source.classes}
    return views.relabel(source, present) if present or not source.classes else source


@register("data", "classic_splits")
def splits(parts: dict[str, Data], classes: NonNegativeInt = 0, plain: bool = False) -> Data:
    """Like `splits`, but a whole-number label is the position of its logit, and of two labels 1 is the positive one.

    `classes` is the number of logits, if known. With `plain`, tables that bring their own categories are refused.
    """
    data = from_splits(parts)
    if plain and any(column.categories is not None for column in data.columns):
        raise InputError("This table's categories are encoded by themselves. Remove FEATURE_ENCODED_ITERATORS.")
    labels: Any = data.classes if data.task_type.has_classes else ()
    if labels and all(type(label) is int and 0 <= label < MOST_CLASSES for label in labels):
        if classes and max(labels) >= max(classes, 2):
            raise InputError(f"There are {classes} outputs, too few for the label {max(labels)}. Map the labels.")
        labels = tuple(range(max(max(labels) + 1, classes, 2))) if len(labels) > 1 else labels
        return replace(data, known=labels, positive=1 if labels == (0, 1) else None)
    return replace(data, positive=labels[1]) if len(labels) == 2 and data.positive is None else data

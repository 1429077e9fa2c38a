"""Data components that choose, relabel and combine the rows of others."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Gt, MinLen

import datastack
from datastack.transforms import positions_with_labels
from datastack.views import shuffled_positions
from mlgym.core.data_record import Label
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.core.task import MULTILABEL
from mlgym.data.combine import concatenate, from_splits
from mlgym.data.labels import find_class
from mlgym.data.source import Data

Seed = Annotated[int, Ge(0)]


@register("data", "split")
def split(
    source: Data,
    parts: Annotated[dict[str, Annotated[float, Gt(0)]], MinLen(1)],
    by: Literal["random", "class", "group"] | None = None,
    seed: Seed = 0,
) -> Data:
    """Deals all rows into named `parts`, whose shares add up to 1: by group if there are groups, else by class."""
    if source.open_set:
        raise InputError("An `open_set` cannot be split. Split its source instead.")
    if by is None and source.times is not None:
        raise InputError(
            "The source has times, and `split` would train on rows later than those that it scores. Let `validation` "
            "divide the rows, which keeps their order, or set `by` if the order does not matter."
        )
    if by is None and source.groups is not None:
        by = "group"
    by = by or ("class" if source.classes else "random")
    if (by == "group" and source.groups is None) or (by == "class" and not source.classes):
        raise InputError(f"`by: {by}` does not apply, since the source's rows have no {by}.")
    stratify = None if by == "random" else source.strata()
    dealt = datastack.split_indices(len(source.rows), parts, seed, stratify, source.groups if by == "group" else None)
    if empty := [name for name, rows in dealt.items() if not len(rows)]:
        raise InputError(f"The part '{empty[0]}' gets none of the {len(source.rows):,} rows.")
    return replace(source, splits=dealt)


@register("data", "part")
def part(source: Data, name: str) -> Data:
    """One named split of the source, such as its official `test` rows."""
    return source.part(name)


@register("data", "splits")
def splits(parts: dict[str, Data]) -> Data:
    """Names the data of each split, for `validation: {use: given}`. Those beyond `train` and `val` are only scored."""
    return from_splits(parts)


@register("data", "subset")
def subset(
    source: Data,
    rows: Annotated[int, Ge(1)] | None = None,
    share: Annotated[float, Gt(0)] | None = None,
    by: Literal["random", "class", "order"] | None = None,
    seed: Seed = 0,
) -> Data:
    """A number of `rows` or a `share` of them, drawn at random with each class in proportion, or the first in order."""
    total = len(source.rows)
    if (rows is None) == (share is None):
        raise InputError("Set either `rows` or `share`.")
    count = rows or max(1, round((share or 0) * total))
    if count > total:
        raise InputError(f"The source has only {total:,} rows, not {count:,}.")
    if by == "order":
        return source.take(np.arange(count))
    if by == "class" and source.task_type is not MULTILABEL:
        _require_classes(source, "by: class")
    stratify = None if by == "random" else source.strata()
    shares = {"kept": count / total, "left": 1 - count / total}
    return source.take(datastack.split_indices(total, shares, seed, stratify)["kept"])


@register("data", "shuffle")
def shuffle(source: Data, seed: Seed = 0) -> Data:
    """The source's rows in one fixed random order. Training shuffles its batches anyway."""
    return source.take(shuffled_positions(len(source.rows), seed))


@register("data", "filter")
def filter_classes(source: Data, labels: list[Label] | None = None, without: list[Label] | None = None) -> Data:
    """The rows that have one of the `labels`, or all rows `without` some."""
    _require_classes(source, "filter")
    if (labels is None) == (without is None):
        raise InputError("Set either `labels` or `without`.")
    key = "without" if labels is None else "labels"
    named = [find_class(label, source.classes, key) for label in labels or without or []]
    kept = tuple(label for label in source.classes if (label in named) == (without is None))
    if not kept:
        raise InputError("The filter leaves no rows.")
    return replace(source.take(positions_with_labels(source.rows, kept)), known=source.known and kept)


@register("data", "relabel")
def relabel(source: Data, labels: dict[Label, Label] | None = None, to: Label | None = None) -> Data:
    """Renames or merges classes: `labels` maps old ones to new ones, and all others become `to`, or else stay."""
    _require_classes(source, "relabel")
    if not labels and to is None:
        raise InputError("Set `labels`, `to`, or both.")
    named = {find_class(old, source.classes, "labels"): new for old, new in (labels or {}).items()}
    renamed = np.array([named.get(label, label if to is None else to) for label in source.classes])
    positive = renamed[source.classes.index(source.positive)].item() if source.positive in source.classes else None
    if renamed.tolist().count(positive) > 1:  # merged with another class
        positive = None
    rows = datastack.map_labels(source.rows, dict(zip(source.classes, renamed.tolist(), strict=True)))
    return replace(source, rows=rows, known=None, positive=positive, lineage=source.origins)


@register("data", "join")
def join(sources: Annotated[list[Data], MinLen(1)]) -> Data:
    """The rows of all sources, one after another. Splits that all of them name are joined too."""
    data, positions = concatenate(sources)
    if repeated := len(data.rows) - len(np.unique(data.origins)):
        raise InputError(f"{repeated:,} rows are in several sources, and so could be both trained on and scored.")
    if len(data.classes) > 2:  # one source's positive class would turn all others into `rest`
        data = replace(data, positive=None)
    names = sources[0].splits.keys()
    if any(source.splits.keys() != names for source in sources):
        return data
    pieces = list(zip(positions, sources, strict=True))
    joined = {name: np.concatenate([rows[source.splits[name]] for rows, source in pieces]) for name in names}
    return replace(data, splits=joined)


def _require_classes(source: Data, what: str) -> None:
    if not source.task_type.has_classes:
        raise InputError(f"`{what}` needs one class for each row, but the task is {source.task}.")
    if source.open_set:
        raise InputError(f"`{what}` cannot be applied to an `open_set`. Apply it to the set's source instead.")

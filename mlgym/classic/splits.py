"""A split on its way through the iterator components, and those components that change each split by itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from mlgym.classic.fields import Fields, node
from mlgym.config.tree import Map
from mlgym.core.data_record import Label
from mlgym.core.errors import suggest
from mlgym.core.problems import Location, refuse


@dataclass(frozen=True)
class Split:
    rows: Map  # a data node. For the part of a fold, the rows that the folds divide.
    fold: Literal["train", "held"] | None = None
    encoding: Map | None = None  # a preprocessing step
    one_hot: int | None = None
    shuffled: bool = False


Splits = dict[str, Split]


def check_splits(names: Any, splits: Any, at: Location) -> None:
    for name in names:
        if name not in splits:
            raise refuse(at, f"There is no split '{name}' here. {suggest(name, splits)}")


def _applied(config: Fields, splits: Splits, change: Callable[[str, Split], Split], others_pass: bool) -> Splits:
    names = config.get("applicable_splits", list[str])
    check_splits(names, splits, config.where("applicable_splits"))
    return (splits if others_pass else {}) | {name: change(name, splits[name]) for name in names}


def _view(split: Split, use: str, at: Location, **settings: Any) -> Split:
    return replace(split, rows=node(use, at, source=split.rows, **settings))


def _in_memory(config: Fields, splits: Splits) -> Splits:
    return {name: _view(split, "classic_in_memory", config.only().at) for name, split in splits.items()}


def _shuffled(config: Fields, splits: Splits) -> Splits:
    seeds = config.only("seeds", "applicable_splits").section("seeds", required=True)
    check_splits(seeds, splits, seeds.at)

    def change(name: str, split: Split) -> Split:
        seed = seeds.placed(name)
        return replace(split, shuffled=True) if split.fold else _view(split, "shuffle", seed.at, seed=seed)

    return _applied(config, splits, change, others_pass=True)


def _filtered(config: Fields, splits: Splits) -> Splits:
    labels = config.only("filtered_labels", "applicable_splits").placed("filtered_labels")
    return _applied(config, splits, lambda _, split: _view(split, "classic_filter", labels.at, labels=labels), True)


def _mapped(config: Fields, splits: Splits) -> Splits:
    pairs: dict[Label, Any] = {}
    for rule in config.only("mappings", "applicable_splits").each("mappings", required=True):
        for old in rule.only("previous_labels", "new_label").get("previous_labels", list[Label]):
            if pairs.setdefault(old, rule.placed("new_label").value) != rule.placed("new_label").value:
                raise refuse(rule.at, f"The label {old} is mapped twice. All rules apply at once, so keep one.")
    old, new, at = list(pairs), list(pairs.values()), config.where("mappings")
    return _applied(config, splits, lambda _, split: _view(split, "classic_relabel", at, old=old, new=new), True)


def _encoded(config: Fields, splits: Splits) -> Splits:
    columns: dict[str, list[int]] = {"categorical": [], "continuous": []}
    for entry in config.only("feature_encoding_configs", "applicable_splits").each("feature_encoding_configs", True):
        kind = entry.only("feature_type", "feature_names", "train_split").choice("feature_type", columns)
        columns[kind] += entry.get("feature_names", list[int])
        check_splits([entry.get("train_split", str)], splits, entry.where("train_split"))
    step = node("classic_encode", config.where("feature_encoding_configs"), **columns)
    if any(split.encoding for split in splits.values()):
        raise refuse(step.at, "These iterators are encoded already. List all columns in one component.")
    return _applied(config, splits, lambda _, split: replace(split, encoding=step), others_pass=False)


def _one_hot(config: Fields, splits: Splits) -> Splits:
    size = config.only("target_vector_size", "applicable_splits").get("target_vector_size", int)
    return _applied(config, splits, lambda _, split: replace(split, one_hot=size), others_pass=False)


PER_SPLIT = {
    "IN_MEMORY_DATASET_ITERATORS": _in_memory,
    "SHUFFLED_DATASET_ITERATORS": _shuffled,
    "FILTERED_LABELS_ITERATOR": _filtered,
    "MAPPED_LABELS_ITERATOR": _mapped,
    "FEATURE_ENCODED_ITERATORS": _encoded,
    "ONE_HOT_ENCODED_TARGETS_ITERATOR": _one_hot,
}

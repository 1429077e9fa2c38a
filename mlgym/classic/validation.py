"""Translates a cross-validation file, and gives each split its role: training, validation or scoring."""

from dataclasses import dataclass
from typing import Any

from mlgym.classic.fields import Fields, Placed, node
from mlgym.classic.graph import Graph, Part
from mlgym.classic.splits import Splits, check_splits
from mlgym.config.tree import Map
from mlgym.core.problems import Location, refuse

NESTED = ("NESTED_CROSS_VALIDATION", "NESTED_CV", "NestedCV")
VALIDATION_NAMES = ("val", "valid", "validation", "dev")
HELD_OUT = 0.1


class ValidationFile:
    def __init__(self, written: Map, at: Location) -> None:
        top = Fields(written, at, "A validation file").only("global_config", "CROSS_VALIDATION", *NESTED)
        schemes = [key for key in top if key != "global_config"]
        if len(schemes) != 1:
            raise refuse(written.at, "A validation file holds either CROSS_VALIDATION or NESTED_CROSS_VALIDATION.")
        self.fields = top.section(schemes[0]).only("iterator_key", "split_key", "config")
        self.nested = schemes[0] in NESTED

    def folded(self, graph: Graph, view: Part) -> tuple[str, str]:
        """Checks the view that takes the folds, and names its two splits."""
        fields, applied = self.fields, view.config.get("applicable_split", str)
        name = fields.get("iterator_key", str)
        graph.named(name, fields.where("iterator_key"))
        if name != view.requirement("iterators").component:
            graph.ignore(fields, "iterator_key", f"the folds divide the rows that the view at {view.at} receives")
        if fields.get("split_key", str) != applied:
            raise refuse(fields.where("split_key"), f"The view at {view.at} applies the folds to '{applied}' instead.")
        return "train", "test" if self.nested else "val"

    def validator(self) -> Map:
        counts = ["num_outer_loop_folds", "num_inner_loop_folds"] if self.nested else ["num_folds"]
        rules = ["outer_stratification", "inner_stratification"] if self.nested else ["stratification"]
        config = self.fields.section("config", required=True).only(*counts, *rules, "target_pos", "shuffle", "seed")
        check_label_position(config, "target_pos")
        folds, stratified = [config.placed(key) for key in counts], [config.get(key, bool) for key in rules]
        shuffle, seed = config.get("shuffle", bool), config.placed("seed", None)
        if not shuffle or len(set(stratified)) > 1:
            return node(
                "classic_folds",
                config.at,
                folds=[fold.value for fold in folds],
                stratified=stratified,
                shuffle=shuffle,
                seed=seed,
            )
        settings = dict(zip(("outer_folds", "inner_folds") if self.nested else ("folds",), folds, strict=True))
        by = "stratified" if stratified[0] else "random"
        return node("nested_cv" if self.nested else "cv", config.at, **settings, by=by, seed=seed)


def check_label_position(fields: Fields, key: str) -> None:
    if fields.get(key, int, 1) not in (1, 2):
        raise refuse(
            fields.where(key), f"`{key}` must be 1 or 2: a row is a sample and a target, which is its tag too."
        )


@dataclass(frozen=True)
class Roles:
    """The trainer's split, and all that the evaluator scores."""

    graph: Graph
    train: str
    splits: Splits
    evaluated: list[str]
    at: Location

    def validation_split(self, stopped_on: Placed | None) -> str | None:
        held = [name for name, split in self.splits.items() if split.fold == "held"]
        named = held or [name for name in self.evaluated if name.lower() in VALIDATION_NAMES and name != self.train]
        if stopped_on is None:
            return next(iter(named), None)
        name = stopped_on.value
        check_splits([name], self.evaluated, stopped_on.at)
        if name == self.train or (name not in held if held else "test" in name.lower()):
            what = "The training rows" if name == self.train else f"The test split '{name}'"
            remedy = f"Name '{named[0]}'." if named else "Split some off the training rows, and name that split."
            raise refuse(stopped_on.at, f"{what} may not stop training: only validation rows decide. {remedy}")
        return name

    def entries(self, val: str | None, file: ValidationFile | None, classes: int | None) -> dict[str, Any]:
        """The config's `data`, `validation`, `track` and `preprocess`."""
        train, at = self.splits[self.train], self.at
        scored = [name for name in self.evaluated if name not in (self.train, val)]
        if taken := [name for name in scored if name in ("train", "val")]:
            raise refuse(at, f"The split '{taken[0]}' is only scored here, so it needs another name.")
        if any(split.encoding != train.encoding for split in self.splits.values()):
            raise refuse(at, "All splits need the same feature encoding. List each in `applicable_splits`.")
        parts = {"train": train.rows} | {name: self.splits[name].rows for name in scored}
        if file:
            self._check_folds(val, scored, file)
            validator = file.validator()
        elif val:
            parts, validator = {"train": train.rows, "val": self.splits[val].rows} | parts, node("given", at)
        else:
            validator = node("holdout", at, val=HELD_OUT, test=0)
        for old, new in ((self.train, "train"), (val, "val")):
            if old not in (None, new):
                outer = ", and as `test` in the outer folds" if file and file.nested and new == "val" else ""
                self.graph.note(at, f"The split '{old}' is reported as `{new}`{outer}.")
        data = node(
            "classic_splits", at, parts=parts, classes=train.one_hot or classes or 0, plain=train.encoding and True
        )
        # Under cross-validation only the final model is scored on the other splits.
        track = ["train"] * (self.train in self.evaluated) + ([] if file else scored)
        return {
            "data": data,
            "validation": validator,
            "track": track,
            "preprocess": [train.encoding] if train.encoding else [],  # the original scales nothing by default
        }

    def _check_folds(self, val: str | None, scored: list[str], file: ValidationFile) -> None:
        train, held = self.splits[self.train], self.splits.get(val or "")
        if train.fold != "train" or not held or held.fold != "held" or any(self.splits[name].fold for name in scored):
            raise refuse(
                file.fields.at,
                "For cross-validation, the trainer takes the `train` split of an ITERATOR_VIEW whose `split_indices` "
                "are {injectable: {id: id_split_indices}}, and the evaluator takes its other split.",
            )
        if train.rows != held.rows:
            raise refuse(
                self.at,
                "Both parts of a fold must pass through the same views. To keep classes out of training, use "
                "`open_set` in the short spelling.",
            )

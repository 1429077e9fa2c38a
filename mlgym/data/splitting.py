"""Divides rows by one rule: stratified, at random, by group or in time order. Only labels, groups and times count."""

from typing import Literal

import numpy as np

import datastack
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN
from mlgym.data.source import Data

Rule = Literal["stratified", "random", "group", "time"]


class Splitter:
    """Takes and gives rows as rising positions in the data."""

    def __init__(self, data: Data, by: Rule | None, seed: int) -> None:
        self.data, self.seed = data, seed
        if (by := by or default_rule(data)) is None:
            raise InputError(
                "The data has both groups and times, and a split keeps to one. Set `by: group` or `by: time`."
            )
        self.by = by
        if self.by == "stratified" and not data.task_type.has_classes:
            raise InputError("`by: stratified` needs classes, and this is a regression. Use `by: random`.")
        if self.by == "group" and data.groups is None:
            raise InputError("`by: group` needs a group for each row, and the data has none. Name them under `data`.")
        if self.by == "time" and data.times is not None and (missing := int((data.times != data.times).sum())):
            raise InputError(f"{missing:,} rows have no time, so they cannot be put in order.")

    def divide(self, rows: np.ndarray, **shares: float) -> dict[str, np.ndarray]:
        """A part for each share above 0, and `train` with the rest. In time they follow `train` in the given order."""
        shares = {"train": 1 - sum(shares.values()), **{name: share for name, share in shares.items() if share}}
        if shares["train"] < 1e-9:
            raise InputError(f"`{'` and `'.join(list(shares)[1:])}` leave no rows to train on. Lower the shares.")
        if self.by == "time":
            parts = self._divide_in_time(rows, shares)
        else:
            parts = datastack.split_indices(len(rows), shares, self.seed, self._classes(rows), self._groups(rows))
        parts = {name: rows[part] for name, part in parts.items()}
        if self.by == "stratified" and len(self.data.classes) == 2:
            self._share_out_both_classes(parts)
        for name, part in parts.items():
            if not len(part):
                raise InputError(f"{self._count(rows)} are too few to set {shares[name]:.0%} aside as `{name}`.")
        return parts

    def folds(self, rows: np.ndarray, count: int, shuffle: bool = True) -> list[tuple[np.ndarray, np.ndarray]]:
        """The training rows and the held-out rows of each fold."""
        from sklearn import model_selection

        units = self._units(rows)
        if units.max(initial=-1) + 1 < count + (self.by == "time"):
            raise InputError(f"{self._count(rows)} are too few for {count} folds.")
        if self.by == "time":
            spans = model_selection.TimeSeriesSplit(count).split(np.arange(units.max() + 1))
            return [(rows[units < held[0]], rows[(units >= held[0]) & (units <= held[-1])]) for _, held in spans]
        classes, groups = self._classes(rows), self._groups(rows)
        if classes is not None:
            self._need_members(classes, count, f"{count} folds")
        if groups is None:
            kind = model_selection.KFold if classes is None else model_selection.StratifiedKFold
        else:
            kind = model_selection.GroupKFold if classes is None else model_selection.StratifiedGroupKFold
        splitter = kind(count, shuffle=shuffle, random_state=self.seed if shuffle else None)
        folds = [(rows[train], rows[held]) for train, held in splitter.split(rows, classes, groups)]
        if not all(len(held) for _, held in folds):
            raise InputError(f"{self._count(rows)} leave one of {count} folds empty. Use fewer folds.")
        return folds

    def _classes(self, rows: np.ndarray) -> np.ndarray | None:
        balanced = self.by in ("stratified", "group") and self.data.task_type.has_classes
        return self.data.targets[rows] if balanced else None

    def _groups(self, rows: np.ndarray) -> np.ndarray | None:
        return self._units(rows) if self.by == "group" else None

    def _units(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row, shared by rows that must stay together: those of one group, or of one time."""
        values = {"group": self.data.groups, "time": self.data.times}.get(self.by)
        return np.arange(len(rows)) if values is None else np.unique(values[rows], return_inverse=True)[1]

    def _count(self, rows: np.ndarray) -> str:
        unit = {"group": "in {:,} groups", "time": "at {:,} different times"}.get(self.by, "")
        return f"{len(rows):,} rows {unit.format(self._units(rows).max(initial=-1) + 1)}".strip()

    def _divide_in_time(self, rows: np.ndarray, shares: dict[str, float]) -> dict[str, np.ndarray]:
        units = self._units(rows)
        rows_before = np.r_[0, np.bincount(units).cumsum()]
        cuts = [0]
        for later_parts, share in zip(reversed(range(len(shares))), np.cumsum([*shares.values()]), strict=True):
            nearest = int(np.abs(rows_before - share * len(rows)).argmin())
            cuts.append(max(cuts[-1] + 1, min(nearest, len(rows_before) - 1 - later_parts)))
        return {name: np.flatnonzero((cuts[i] <= units) & (units < cuts[i + 1])) for i, name in enumerate(shares)}

    def _share_out_both_classes(self, parts: dict[str, np.ndarray]) -> None:
        """Rounding can leave a small part without the rarer class, and AUROC then picks no epoch."""
        targets = self.data.targets
        everything = targets[np.concatenate([*parts.values()])]
        self._need_members(everything[everything != UNKNOWN], len(parts), f"`{'`, `'.join(parts)}`")
        for name in parts:
            for label in np.setdiff1d(everything, [*np.unique(targets[parts[name]]), UNKNOWN]):
                donor = max(parts, key=lambda other: (targets[parts[other]] == label).sum())
                row = np.random.default_rng(self.seed).choice(parts[donor][targets[parts[donor]] == label])
                parts[donor], parts[name] = np.setdiff1d(parts[donor], row), np.union1d(parts[name], row)

    def _need_members(self, classes: np.ndarray, needed: int, purpose: str) -> None:
        for position, size in zip(*np.unique(classes, return_counts=True), strict=True):
            if size < needed:
                label = "unknown" if position == UNKNOWN else self.data.classes[position]
                remedy = "" if self.by == "group" else ", or split with `by: random`"
                raise InputError(
                    f"The class '{label}' has {size} of the {len(classes):,} rows to divide, too few for {purpose}. "
                    f"Use fewer parts, merge or drop the class{remedy}."
                )


def default_rule(data: Data) -> Rule | None:
    if data.groups is not None and data.times is not None:
        return None
    if data.groups is not None:
        return "group"
    if data.times is not None:
        return "time"
    return "stratified" if data.task_type.has_classes else "random"

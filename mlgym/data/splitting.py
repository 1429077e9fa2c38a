"""Divides rows by one rule: stratified, at random, by group or in time order. Only labels, groups and times count."""

import warnings
from typing import Literal

import numpy as np

import datastack
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN
from mlgym.data.source import Data

Rule = Literal["stratified", "random", "group", "time"]
Pair = tuple[np.ndarray, np.ndarray]


class Splitter:
    """Takes and gives rows as rising positions in the data."""

    def __init__(self, data: Data, by: Rule | None, seed: int, gap: int = 0) -> None:
        self.data, self.seed, self.gap = data, seed, gap
        if (by := by or default_rule(data)) is None:
            raise InputError(
                "The data has both groups and times, and a split keeps to one. Set `by: group` or `by: time`."
            )
        self.by = by
        if self.by == "stratified" and not data.classes:
            raise InputError("`by: stratified` needs classes, and this is a regression. Use `by: random`.")
        if gap and self.by != "time":
            raise InputError("`gap` is for rows in time order. Name a `time` under `data`, or set `by: time`.")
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
            parts = self._kept_apart(rows, self._divide_in_time(rows, shares))
        else:
            dealt = datastack.split_indices(len(rows), shares, self.seed, self._strata(rows), self._groups(rows))
            parts = {name: rows[part] for name, part in dealt.items()}
        if self.by == "stratified" and self.data.task_type.has_classes and len(self.data.classes) == 2:
            self._share_out_both_classes(parts)
        for name, part in parts.items():
            if not len(part):
                raise InputError(
                    f"{self._count(rows)} are too few to set {shares[name]:.0%} aside as `{name}`{self._between()}."
                )
        return parts

    def folds(self, rows: np.ndarray, count: int, shuffle: bool = True, repeats: int = 1) -> list[Pair]:
        """The training rows and the held-out rows of each fold. Each repeat shuffles anew, as in scikit-learn."""
        from sklearn import model_selection

        units = self._units(rows)
        if units.max(initial=-1) + 1 < count + (self.by == "time"):
            raise InputError(f"{self._count(rows)} are too few for {count} folds.")
        if self.by == "time":
            if repeats > 1:
                raise InputError("Rows in time order divide in only one way, so `repeats` would repeat the same folds.")
            spans = model_selection.TimeSeriesSplit(count).split(np.arange(units.max() + 1))
            return [self._fold_in_time(rows, units, held[0], held[-1], count) for _, held in spans]
        strata, groups = self._strata(rows), self._groups(rows)
        if strata is not None and self.data.task_type.has_classes:
            self._need_members(strata, count, f"{count} folds")
        elif strata is not None and np.bincount(strata).max() < count:  # which scikit-learn would refuse
            strata = None
        if groups is None:
            kind = model_selection.KFold if strata is None else model_selection.StratifiedKFold
        else:
            kind = model_selection.GroupKFold if strata is None else model_selection.StratifiedGroupKFold
        splitter = kind(count, shuffle=shuffle, random_state=np.random.RandomState(self.seed) if shuffle else None)
        with warnings.catch_warnings(action="ignore"):  # that one of many labels is too rare to be in every fold
            dealt = [pair for _ in range(repeats) for pair in splitter.split(rows, strata, groups)]
        if not all(len(held) for _, held in dealt):
            raise InputError(f"{self._count(rows)} leave one of {count} folds empty. Use fewer folds.")
        return [(rows[train], rows[held]) for train, held in dealt]

    def before(self, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The rows that may precede `held`: none within the gap, and no window that overlaps one of theirs."""
        if self.gap and len(held):
            units = self._units(rows)
            rows = rows[units <= units.max(initial=-1) - self.gap]
        return rows[~self.data.overlapping(rows, held)]

    def _fold_in_time(self, rows: np.ndarray, units: np.ndarray, first: int, last: int, count: int) -> Pair:
        held = rows[(units >= first) & (units <= last)]
        train = self.before(rows[units < first], held)
        if not len(train):
            raise InputError(f"{self._count(rows)} are too few for {count} folds{self._between()}.")
        return train, held

    def _kept_apart(self, rows: np.ndarray, lengths: dict[str, int]) -> dict[str, np.ndarray]:
        """From the newest part back. Each keeps its number of times, so what lies between them costs only `train`."""
        parts = {}
        for name in reversed([*lengths][1:]):
            units = self._units(rows)
            is_held = units > units.max(initial=-1) - lengths[name]
            parts[name] = rows[is_held]
            rows = self.before(rows[~is_held], parts[name])
        return {name: parts.get(name, rows) for name in lengths}

    def _between(self) -> str:
        if self.by != "time" or (not self.gap and self.data.spans is None):
            return ""
        return f", with {f'a gap of {self.gap:,}' if self.gap else 'the length of a window'} between the parts"

    def _strata(self, rows: np.ndarray) -> np.ndarray | None:
        return self.data.strata(rows) if self.by in ("stratified", "group") else None

    def _groups(self, rows: np.ndarray) -> np.ndarray | None:
        return self._units(rows) if self.by == "group" else None

    def _units(self, rows: np.ndarray) -> np.ndarray:
        """A number for each row, shared by rows that must stay together: those of one group, or of one time."""
        values = {"group": self.data.groups, "time": self.data.times}.get(self.by)
        return np.arange(len(rows)) if values is None else np.unique(values[rows], return_inverse=True)[1]

    def _count(self, rows: np.ndarray) -> str:
        unit = {"group": "in {:,} groups", "time": "at {:,} different times"}.get(self.by, "")
        return f"{len(rows):,} rows {unit.format(self._units(rows).max(initial=-1) + 1)}".strip()

    def _divide_in_time(self, rows: np.ndarray, shares: dict[str, float]) -> dict[str, int]:
        """How many of the distinct times each part gets."""
        units = self._units(rows)
        rows_before = np.r_[0, np.bincount(units).cumsum()]
        cuts = [0]
        for later_parts, share in zip(reversed(range(len(shares))), np.cumsum([*shares.values()]), strict=True):
            nearest = int(np.abs(rows_before - share * len(rows)).argmin())
            cuts.append(max(cuts[-1] + 1, min(nearest, len(rows_before) - 1 - later_parts)))
        lengths = np.diff(np.minimum(cuts, len(rows_before) - 1))
        return dict(zip(shares, lengths.tolist(), strict=True))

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
    if data.spans is not None:
        return "time"
    if data.groups is not None and data.times is not None:
        return None
    if data.groups is not None:
        return "group"
    if data.times is not None:
        return "time"
    return "stratified" if data.classes else "random"

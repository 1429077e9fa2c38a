"""What a validator returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np

Role = Literal["trial", "outer", "refit"]


class FoldDescription(TypedDict):
    """What the log keeps of a fold."""

    role: Role
    outer: int | None
    sizes: dict[str, int]  # the number of rows, by split


def split_sizes(fold: FoldDescription, keeps_val: bool) -> dict[str, int]:
    """As a job has them. See `Fold.without_val`."""
    sizes = dict(fold["sizes"])
    if fold["role"] != "trial" and not keeps_val:
        sizes["train"] += sizes.pop("val")
    return sizes


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows of one job, as positions in the data. `val` picks its epoch; `scored` splits decide nothing.

    Every config trains on each `trial` fold. An `outer` fold trains only the winner of the trials that have the same
    `outer` number, and a `refit` fold only the winner of all trials.
    """

    train: np.ndarray
    val: np.ndarray
    scored: dict[str, np.ndarray] = field(default_factory=dict)
    role: Role = "trial"
    outer: int | None = None
    is_final: bool = False  # a trial fold that stands for an outer or refit one, so an estimator trains on `val` too

    @property
    def splits(self) -> dict[str, np.ndarray]:
        return {"train": self.train, "val": self.val, **self.scored}

    @cached_property
    def without_val(self) -> "Fold":
        """For a winner that has no epoch to pick: it trains on those rows too."""
        return replace(self, train=np.sort(np.concatenate([self.train, self.val])), val=self.val[:0])

    def describe(self) -> FoldDescription:
        sizes = {name: len(rows) for name, rows in self.splits.items()}
        return FoldDescription(role=self.role, outer=self.outer, sizes=sizes)

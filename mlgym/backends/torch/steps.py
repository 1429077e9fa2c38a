"""Divides an epoch into steps. Batches are never padded, so a step takes neighbours with equally long ones."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.randomness import seed_globally

Item = TypeVar("Item")


@dataclass(frozen=True)
class Step:
    first: int
    stop: int
    rows: int
    share: float  # of the rows whose gradients are accumulated for one update
    fresh: bool  # the first of those batches
    update: bool  # the last of them

    @property
    def members(self) -> slice:
        return slice(self.first, self.stop)


@dataclass(frozen=True)
class Inputs:
    x: Any
    y: Tensor
    keys: Tensor  # one for each member
    shared: bool  # one batch serves all members, so `x` and `y` have no leading axis of members

    def cloned(self) -> "Inputs":
        return replace(self, x=self.x.clone(), y=self.y.clone(), keys=self.keys.clone())

    def take(self, other: "Inputs") -> None:
        """In place, where a recorded step will read them."""
        self.x.copy_(other.x)
        self.y.copy_(other.y)
        self.keys.copy_(other.keys)


def neighbours(items: Sequence[Item], key: Callable[[Item], Hashable]) -> Iterator[tuple[slice, Any]]:
    start = 0
    for value, run in groupby(items, key):
        stop = start + len(list(run))
        yield slice(start, stop), value
        start = stop


class RowTable:
    """Each member's rows. Members with the same rows share one line, and then one batch."""

    def __init__(
        self, members: list[Member], identity: Callable[[Member], Hashable], rows: Callable[[Member], np.ndarray]
    ):
        self.members, self.batch_source = members, members[0].batch_source
        identities = [identity(member) for member in members]
        owners = dict(zip(identities, members, strict=True))
        lines = [rows(member) for member in owners.values()]
        line_of = {value: line for line, value in enumerate(owners)}
        self.lines = [line_of[value] for value in identities]
        self.lengths = [len(lines[line]) for line in self.lines]
        table = np.zeros((len(lines), max(self.lengths)), dtype=np.int64)
        for line, own in enumerate(lines):
            table[line, : len(own)] = own
        self.table = torch.from_numpy(table).to(self.batch_source.device)
        self.line_index = torch.tensor(self.lines, device=self.batch_source.device)

    def fetch(self, members: slice, start: int, count: int, keys: Tensor) -> Inputs:
        columns, own, keys = self.table[:, start : start + count], self.members[members], keys[members]
        if self.batch_source.x is not None and not own[0].parts["collator"]:
            shared = len(set(self.lines[members])) == 1
            rows = columns[self.lines[members.start]] if shared else columns[self.line_index[members]]
            return Inputs(*self.batch_source.fetch(rows), keys, shared)
        batches = []
        for member, line, key in zip(own, self.lines[members], keys.tolist(), strict=True):
            seed_globally(key)  # the user's dataset or collator may draw random numbers
            batches.append(self.batch_source.fetch(columns[line], member.parts["collator"]))
        if len(batches) == 1:
            return Inputs(*batches[0], keys, shared=True)
        xs, ys = zip(*batches, strict=True)
        return Inputs(torch.stack(xs), torch.stack(ys), keys, shared=False)


class EpochPlan:
    def __init__(self, members: list[Member], epoch: int, table_type: type[RowTable] = RowTable) -> None:
        def identity(member: Member) -> Hashable:
            stateful = hasattr(member.parts["sampler"], "state_dict")
            return id(member) if stateful else (member.job.seed, id(member.job.fold))

        self.rows = table_type(members, identity, lambda member: member.order(epoch))
        self.size, self.accumulate = members[0].job_config["batch_size"], members[0].job_config["accumulate"]
        self.batches = math.ceil(max(self.rows.lengths) / self.size)
        self._cohorts = list(neighbours(self.rows.lengths, lambda length: length))

    def steps(self, batch: int) -> Iterator[Step]:
        start, window_start = batch * self.size, (batch - batch % self.accumulate) * self.size

        def shape(cohort: tuple[slice, int]) -> tuple[int, int, bool]:
            length = cohort[1]
            window = min(self.accumulate * self.size, length - window_start)
            rows = min(self.size, length - start)
            return rows, window, start + rows == window_start + window

        for cohorts, (rows, window, update) in neighbours(self._cohorts, shape):
            if rows > 0:  # a member that is out of batches takes no step: a zero gradient would still move Adam
                first, stop = self._cohorts[cohorts.start][0].start, self._cohorts[cohorts.stop - 1][0].stop
                yield Step(first, stop, rows, rows / window, start == window_start, update)

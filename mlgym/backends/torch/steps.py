"""Divides an epoch into steps. Batches are never padded, so a step takes neighbours with equally long ones."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.randomness import EVALUATION, TRAINING, seed_globally, step_keys
from mlgym.backends.torch.state.shared import SharedState
from mlgym.backends.torch.step_inputs import Inputs
from mlgym.core.errors import Unstackable

Item = TypeVar("Item")


class Step(NamedTuple):
    first: int
    stop: int
    rows: int
    share: float  # of the rows whose gradients are accumulated for one update
    fresh: bool  # the first of those batches
    update: bool  # the last of them

    @property
    def members(self) -> slice:
        return slice(self.first, self.stop)


def neighbours(items: Sequence[Item], key: Callable[[Item], Hashable]) -> Iterator[tuple[slice, Any]]:
    start = 0
    for value, run in groupby(items, key):
        stop = start + len(list(run))
        yield slice(start, stop), value
        start = stop


def evaluation_keys(members: list[Member], size: int) -> Callable[[int], Tensor]:
    """They are the same in every epoch."""
    return lambda rows: step_keys([member.job.seed for member in members], EVALUATION, 0, math.ceil(rows / size))


class RowTable:
    """Each member's rows, and its key for each batch. Members with the same rows share one line, and then one batch."""

    def __init__(
        self,
        members: list[Member],
        shared: SharedState,
        identity: Callable[[Member], Hashable],
        rows: Callable[[Member], np.ndarray],
        keys: Callable[[int], Tensor],
    ):
        """`keys` gives them for a number of rows."""
        self.members, self.shared, self.source = members, shared, members[0].source
        identities = [identity(member) for member in members]
        owners = dict(zip(identities, members, strict=True))
        lines = [rows(member) for member in owners.values()]
        line_of = {value: line for line, value in enumerate(owners)}
        self.lines = [line_of[value] for value in identities]
        self.lengths = [len(lines[line]) for line in self.lines]
        table = np.zeros((len(lines), max(self.lengths)), dtype=np.int64)
        for number, line in enumerate(lines):
            table[number, : len(line)] = line
        self.host_table, host_keys = torch.from_numpy(table), keys(max(self.lengths))
        self.is_resident = self.source.x is not None and not members[0].parts["collator"]
        with_inputs = self.host_table.device if self.source.x is None else self.source.x.device
        self.table, self.line_index = (
            t.to(with_inputs, non_blocking=True) for t in (self.host_table, torch.tensor(self.lines))
        )
        self.keys, self.seeds = host_keys.to(self.source.device, non_blocking=True), host_keys.numpy()

    def fetch(self, members: slice, batch: int, start: int, count: int) -> Inputs:
        keys, seeds, lines = self.keys[batch, members], self.seeds[batch, members], self.lines[members]
        if self.is_resident:
            one_batch = lines.count(lines[0]) == len(lines)
            rows = self.table[lines[0] if one_batch else self.line_index[members], start : start + count]
            return Inputs(*self.source.fetch(rows), keys, seeds, one_batch)
        batches = []

        def load(row: int) -> None:
            seed_globally(self.dataset_seed(int(seeds[row])))  # a dataset or a collator may draw random numbers
            collator = self.members[members.start + row].parts["collator"]
            batches.append(self.source.fetch(self.host_table[lines[row], start : start + count], collator))

        self.shared.for_each(range(len(lines)), load)
        if len(batches) == 1:
            return Inputs(*batches[0], keys, seeds, one_batch=True)
        try:
            x, y = tree_map(lambda *tensors: torch.stack(tensors), *batches)
        except (RuntimeError, TypeError, ValueError):
            raise Unstackable("its inputs are not tensors of one shape for all jobs") from None
        return Inputs(x, y, keys, seeds, one_batch=False)

    def dataset_seed(self, key: int) -> int:
        return key


class EpochPlan:
    def __init__(
        self, members: list[Member], shared: SharedState, epoch: int, table: type[RowTable] = RowTable
    ) -> None:
        def identity(member: Member) -> Hashable:
            return (member.job.seed, id(member.job.fold)) if member.drawn_order is None else id(member)

        def keys(rows: int) -> Tensor:
            return step_keys([member.job.seed for member in members], TRAINING, epoch, math.ceil(rows / self.size))

        self.size, self.accumulate = members[0].config["batch_size"], members[0].config["accumulate"]
        self.rows = table(members, shared, identity, lambda member: member.order(epoch), keys)
        self.batches = len(self.rows.keys)
        self._cohorts = list(neighbours(self.rows.lengths, lambda length: length))
        self._full_batches = min(self.rows.lengths) // self.size if self.accumulate == 1 else 0
        self._full_step = [Step(0, len(members), self.size, 1.0, True, True)]

    def fetch(self, step: Step, batch: int) -> Inputs:
        return self.rows.fetch(step.members, batch, batch * self.size, step.rows)

    def steps(self, batch: int) -> list[Step]:
        if batch < self._full_batches:
            return self._full_step
        start, window_start = batch * self.size, (batch - batch % self.accumulate) * self.size

        def shape(cohort: tuple[slice, int]) -> tuple[int, int, bool]:
            length = cohort[1]
            window = min(self.accumulate * self.size, length - window_start)
            rows = min(self.size, length - start)
            return rows, window, start + rows == window_start + window

        steps = []
        for cohorts, (rows, window, update) in neighbours(self._cohorts, shape):
            if rows > 0:  # a member that is out of batches takes no step: a zero gradient would still move Adam
                first, stop = self._cohorts[cohorts.start][0].start, self._cohorts[cohorts.stop - 1][0].stop
                steps.append(Step(first, stop, rows, rows / window, start == window_start, update))
        return steps

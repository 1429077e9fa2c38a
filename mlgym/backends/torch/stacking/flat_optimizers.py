"""The trainable weights of a stack in one buffer with a row for each member, and optimizer steps on it.

Each member keeps a real torch optimizer. It holds the member's numbers, which its scheduler changes, and its state, as
views of the stack's buffers. So a member can leave a stack, or train on alone, at any time.
"""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from mlgym.backends.torch.gpu import is_gpu
from mlgym.backends.torch.stacking.arrangement import Arrangement, padded
from mlgym.backends.torch.update_rules import Columns, Rule
from mlgym.core.errors import Unstackable


class FlatWeights:
    """Some parameters of all members, and their gradients."""

    def __init__(self, arrangement: Arrangement, indices: list[int]) -> None:
        self.arrangement, self.indices = arrangement, indices
        if len({arrangement.template.tensors[index].dtype for index in indices}) > 1:
            raise Unstackable("its parameters are of several types")
        self.offsets = [0, *accumulate(arrangement.shapes[index].numel() for index in indices)]
        self.weights = torch.cat(
            [arrangement.stacked(index).view(len(arrangement.layouts), -1) for index in indices], 1
        )
        self.grads = torch.zeros_like(self.weights)
        for index, stacked in self.split(self.weights).items():
            arrangement.adopt(index, stacked)

    def split(self, flat: Tensor) -> dict[int, Tensor]:
        """Each parameter of all members, as a view of a flat buffer."""
        return {
            index: flat[:, start:stop].view(len(flat), *self.arrangement.shapes[index])
            for index, (start, stop) in zip(self.indices, pairwise(self.offsets), strict=True)
        }


class FlatOptimizer(FlatWeights):
    """One group of parameters in the members' optimizers."""

    def __init__(
        self, arrangement: Arrangement, indices: list[int], optimizers: list[Optimizer], group: int, rule: Rule
    ) -> None:
        super().__init__(arrangement, indices)
        self.optimizers, self.group, self.rule = optimizers, group, rule
        self.columns: Columns = {}
        self._numbers: list[dict[str, float]] = []
        self._fused: dict[Any, list[Any]] = {}
        self._adopt_state()
        self.refresh()

    def _adopt_state(self) -> None:
        arrangement = self.arrangement
        pairs = list(zip(self.optimizers, arrangement.layouts, strict=True))
        states = {
            index: [optimizer.state[layout.tensors[index]] for optimizer, layout in pairs] for index in self.indices
        }
        self.slots = {slot: torch.zeros_like(self.weights) for slot in self.rule.slots}
        for slot, flat in self.slots.items():
            for index, stacked in self.split(flat).items():
                if any(state.get(slot) is not None for state in states[index]):
                    moments = [state.get(slot) for state in states[index]]
                    stacked.copy_(
                        torch.stack([stacked[0] if m is None else padded(m, stacked.shape[1:]) for m in moments])
                    )
                for state, row in zip(states[index], arrangement.rows(index, stacked), strict=True):
                    state[slot] = row
        self.steps = _step_counts(list(states.values()), self.weights.device)
        for column, index in zip(self.steps.T, self.indices, strict=True):
            for state, step in zip(states[index], column.unbind(), strict=True):
                state["step"] = step
        # Neighbours that have taken equally many steps are updated as one. A weight that was frozen has taken fewer.
        self._cuts = {0, len(self.indices), *self._where_counts_differ()}
        for optimizer in self.optimizers:
            vars(optimizer)["_opt_called"] = True  # else a scheduler warns that it steps before its optimizer

    def _where_counts_differ(self) -> set[int]:
        differs = [] if self.steps.is_meta else (self.steps[:, 1:] != self.steps[:, :-1]).any(0).tolist()
        return {position for position, differ in enumerate(differs, 1) if differ}

    def step_counts_have_parted(self) -> bool:
        """As when the user's code has reset the count of one weight in place."""
        return not self._where_counts_differ() <= self._cuts

    def refresh(self) -> None:
        """Take over the numbers that schedulers have changed, in place, where a CUDA graph will read them."""
        groups = [optimizer.param_groups[self.group] for optimizer in self.optimizers]
        numbers = [{"lr": float(group["lr"]), **self.rule.numbers(group)} for group in groups]
        if numbers != self._numbers:
            self._numbers, self._fused = numbers, {}
            if not self._is_fused:
                table = torch.tensor([list(row.values()) for row in numbers], dtype=self.weights.dtype)
                for name, column in zip(numbers[0], table.to(self.weights.device, non_blocking=True).T, strict=True):
                    self.columns.setdefault(name, column[:, None].clone()).copy_(column[:, None])

    @property
    def _is_fused(self) -> bool:
        """A CUDA graph would freeze the fused kernel's numbers, and there would be a launch for each set of them.

        torch's fused SGD gives wrong updates for weights of 16 bits.
        """
        is_wide = self.weights.dtype in (torch.float32, torch.float64)
        return self.rule.fused is not None and is_wide and not is_gpu(self.weights.device)

    @property
    def stretches(self) -> int:
        """Of neighbouring weights that are updated as one. Their number only grows."""
        return len(self._cuts) - 1

    def step(self, members: slice, unused: frozenset[int], keep_grads: bool) -> None:
        """A weight without a gradient takes no step: a zero would still move Adam, and weight decay would shrink it."""
        used = [index not in unused for index in self.indices]
        if unused:
            self._cuts |= {position for position in range(1, len(used)) if used[position] != used[position - 1]}
        for first, stop in pairwise(sorted(self._cuts)):
            if used[first]:
                self.steps[members, first:stop].add_(1)
                self._update(members, first, slice(self.offsets[first], self.offsets[stop]), keep_grads)

    def _update(self, members: slice, first: int, part: slice, keep_grads: bool) -> None:
        if self._is_fused:
            for call in self._fused_calls(members, first, part):
                call()
            return
        columns = {name: column[members] for name, column in self.columns.items()}
        columns |= {name: flat[members, part] for name, flat in self.slots.items()}
        columns["step"] = self.steps[members, first : first + 1]
        grads = self.grads[members, part]
        self.rule.update(self.weights[members, part], grads.clone() if keep_grads else grads, columns)

    def _fused_calls(self, members: slice, first: int, part: slice) -> list[Any]:
        """torch's one-pass kernel takes one set of numbers, so there is a call for each set."""
        key = members.start, members.stop, part.start, part.stop
        if key not in self._fused:
            rows_by_numbers = defaultdict(list)
            for row in range(members.start, members.stop):
                rows_by_numbers[tuple(self._numbers[row].values())].append(row)
            buffers = [self.weights, self.grads, *self.slots.values()]
            assert self.rule.fused
            self._fused[key] = [
                self.rule.fused(
                    [[buffer[row, part] for row in rows] for buffer in buffers],
                    [self.steps[row, first] for row in rows],
                    self.optimizers[rows[0]].param_groups[self.group],
                )
                for rows in rows_by_numbers.values()
            ]
        return self._fused[key]


def _step_counts(states: list[list[dict[str, Any]]], device: torch.device) -> Tensor:
    """Members by parameters. The counts are stacked where they lie, since reading each would wait for a GPU."""
    zero = torch.zeros((), dtype=torch.float32, device=device)
    counts = [torch.as_tensor(state.get("step", zero)).to(zero) for row in zip(*states, strict=True) for state in row]
    return torch.stack(counts).view(-1, len(states))

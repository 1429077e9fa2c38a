"""Adds up an epoch's training losses on the device, so that no step waits for their values."""

import numpy as np
import torch
from torch import Tensor

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.steps import Step
from mlgym.components.loss_terms import Terms


class LossSums:
    """It goes on from the members' sums, so the result does not depend on when they are written back."""

    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.sums = {"loss": self._on_device([member.loss_sum for member in members])}
        self.rows: dict[str, np.ndarray] = {}  # by named term, which a loss may give for some batches only

    def _on_device(self, sums: list[float]) -> Tensor:
        return torch.tensor(sums, dtype=torch.float64).to(self.members[0].source.device, non_blocking=True)

    def add(self, step: Step, means: Terms) -> None:
        is_whole = step.stop - step.first == len(self.members)
        for name, mean in means.items():
            if name not in self.sums:
                sums, rows = zip(*(member.progress.terms.get(name, (0.0, 0)) for member in self.members), strict=True)
                self.sums[name], self.rows[name] = self._on_device(list(sums)), np.array(rows)
            (self.sums[name] if is_whole else self.sums[name][step.members]).add_(mean, alpha=step.rows)
            if name != "loss":
                self.rows[name][step.members] += step.rows

    def write_back(self) -> None:
        for member, total in zip(self.members, self.sums["loss"].tolist(), strict=True):
            member.loss_sum = total
        for name, counts in self.rows.items():
            for member, total, rows in zip(self.members, self.sums[name].tolist(), counts.tolist(), strict=True):
                if rows:
                    member.progress.terms[name] = total, rows

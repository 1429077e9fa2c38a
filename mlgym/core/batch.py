"""What losses and hooks receive."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from mlgym.core.data_spec import DataSpec
from mlgym.core.task import UNKNOWN

Predictions = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    x: Any  # preprocessed inputs: a tensor, or what the collator made
    y: Tensor  # class positions, regression values, or 0 and 1 for each label
    data: DataSpec
    extra: dict[str, Tensor] = field(default_factory=dict)  # further columns by name, which the model does not get

    @property
    def positive(self) -> Tensor:
        """Which rows are of the positive class or, in a multi-class open set, of any known class."""
        return self.y != UNKNOWN if self.data.positive is None else self.y == self.data.positive

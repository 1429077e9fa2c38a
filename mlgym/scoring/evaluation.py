"""Scores predictions, whichever backend made them. Tensors here are members by rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlgym.config.schema import metric_name
from mlgym.core.batch import Predictions
from mlgym.core.builder import Builder
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.job_config import Node
from mlgym.core.task import UNKNOWN
from mlgym.scoring.metrics.base import Metric
from mlgym.scoring.outputs import complete

WIDEST_READ = 32  # values per row; built-in metrics read nothing wider, unless there are more classes
SHOWN = ("label", "value", "score", "reject", "probabilities")


@dataclass(frozen=True)
class Scored:
    """One member's results on one split."""

    metrics: dict[str, float]
    predictions: Predictions  # of all members that were scored together
    targets: Tensor
    row: int

    def arrays(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What the run folder keeps of each row: exactly the values that the metrics were computed from."""
        kept = {name: self.predictions[name][self.row] for name in SHOWN if name in self.predictions}
        kept |= {"row": torch.from_numpy(rows), "target": self.targets[self.row]}
        narrow = {name: value.int() if value.dtype == torch.int64 else value for name, value in kept.items()}
        return {name: value.contiguous().cpu().numpy() for name, value in narrow.items()}


class Scorer:
    def __init__(self, metrics: list[Node], builder: Builder, data: DataSpec) -> None:
        self.metrics, self.data = {metric_name(node): builder.build(node) for node in metrics}, data
        custom = not all(isinstance(metric, Metric) for metric in self.metrics.values())
        self.widest = math.inf if custom else max(WIDEST_READ, data.n_outputs)

    def needs(self, output: Tensor, losses: Tensor) -> bool:
        """Whether a metric may read this output of a model."""
        return output.shape[:2] == losses.shape and math.prod(output.shape[2:]) <= self.widest

    def score(self, outputs: Predictions, targets: Tensor, losses: Tensor) -> list[Scored]:
        """All rows of one split. The metrics' names do not have the split's yet."""
        predictions = complete(outputs, self.data, 2)
        columns = {"loss": self._mean_loss(losses.double(), targets).tolist()}
        columns |= {name: _measure(metric, predictions, targets) for name, metric in self.metrics.items()}
        return [
            Scored({name: column[row] for name, column in columns.items()}, predictions, targets, row)
            for row in range(len(targets))
        ]

    def _mean_loss(self, losses: Tensor, targets: Tensor) -> Tensor:
        """In a multi-class open set, rows of no known class count only for a loss that learns from such rows."""
        if not self.data.open_set or self.data.positive is not None:
            return losses.mean(1)
        if self.data.has_rest is None:  # a stored run's new epochs must compare with its earlier ones
            return losses.mean(1)
        counted = targets != UNKNOWN
        if self.data.has_rest:
            counted = counted | ((losses != 0) & ~counted).any(1, keepdim=True)
        return losses.where(counted, 0).sum(1) / counted.sum(1)


def joined(batches: Iterable[dict[Any, Tensor]], length: int) -> dict[Any, Tensor]:
    """What all batches have, as members by rows.

    Each batch is copied and let go: small tensors that stayed would split the heap, which then grows with every batch.
    """
    whole: dict[Any, Tensor] = {}
    start = 0
    for batch in batches:
        stop = start + next(iter(batch.values())).shape[1]
        if not start:
            whole = {name: value.new_empty(len(value), length, *value.shape[2:]) for name, value in batch.items()}
        whole = {
            name: value.to(torch.promote_types(value.dtype, batch[name].dtype))
            for name, value in whole.items()
            if name in batch and batch[name].shape[2:] == value.shape[2:]
        }
        for name, value in whole.items() if stop <= length else ():
            value[:, start:stop] = batch[name]
        start = stop
    if start != length:
        raise InputError(f"There are predictions for {start:,} of {length:,} rows. A collator must keep every row.")
    return whole


def _measure(metric: Any, predictions: Predictions, targets: Tensor) -> list[float]:
    if hasattr(metric, "stacked"):
        return metric.stacked(predictions, targets).tolist()
    on_cpu = {name: value.cpu() for name, value in predictions.items()}
    # Outputs with NaN have no score, whatever a metric would make of them.
    broken = [any(bool(value[row].isnan().any()) for value in on_cpu.values()) for row in range(len(targets))]
    return [
        math.nan if broken[row] else float(metric({name: value[row] for name, value in on_cpu.items()}, truth))
        for row, truth in enumerate(targets.cpu())
    ]

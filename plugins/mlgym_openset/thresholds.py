"""Thresholds that are fitted after training."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

import mlgym

Batches = Iterable[mlgym.Batch]


def collect(model: nn.Module, batches: Batches, key: str) -> tuple[Tensor, Tensor]:
    """One prediction of the model for all rows, and their targets."""
    values, targets = zip(*[(model(batch.x)[key], batch.y) for batch in batches], strict=True)
    return torch.cat(values), torch.cat(targets)

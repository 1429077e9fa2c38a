"""Brings any inputs to the scale that the losses' numbers are chosen for."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

import mlgym


class InputScaler(nn.Module):
    """Centres and scales flat rows, so that taking each training row for their mean has a mean squared error of 1.

    Each input is divided by its deviation. One that seldom leaves an end of its range, such as a dark pixel or a rare
    category, is divided by at least the median deviation: it would otherwise decide the error whenever it does.
    """

    scale: Tensor
    shift: Tensor

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(n_features))
        self.register_buffer("shift", torch.zeros(n_features))

    def fit(self, train: Iterable[mlgym.Batch]) -> None:
        mean, deviation, least, most = _statistics(train)
        varies = deviation > 0
        median = deviation.where(varies, torch.nan).nanmedian().nan_to_num(1)
        is_sparse = torch.minimum(mean - least, most - mean) <= deviation / 2
        unit = torch.where(is_sparse | ~varies, deviation.maximum(median), deviation)
        unit *= (deviation / unit).square().mean().sqrt().where(varies.any(), 1)
        # Products with a power of two are exact, so that a constant input becomes zero however large it is.
        self.scale.copy_(1 / unit.where(varies, unit.log2().round().exp2()))
        self.shift.copy_(-mean * self.scale)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x, self.scale)

    def undo(self, x: Tensor) -> Tensor:
        return (x - self.shift) / self.scale


def _statistics(batches: Iterable[mlgym.Batch]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each input's mean, deviation, minimum and maximum, with one batch in memory at a time."""
    rows = 0
    for batch in batches:
        x = batch.x.flatten(1).double()
        if not rows:  # sums around one of the rows stay precise, and are exactly zero for a constant input
            origin = least = most = x[0]
            total = squares = torch.zeros_like(origin)
        rows, least, most = rows + len(x), least.minimum(x.amin(0)), most.maximum(x.amax(0))
        x = x - origin
        total, squares = total + x.sum(0), squares + x.square().sum(0)
    offset = total / rows
    return origin + offset, (squares / rows - offset.square()).clamp(min=0).sqrt(), least, most

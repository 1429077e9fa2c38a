"""The thesis's preprocessing of tables."""

from collections.abc import Iterable

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

import mlgym


@mlgym.register("preprocess", "standardize_numbers")
class StandardizeNumbers(nn.Module):
    """Like `standardize` for each input, but those that are only ever 0 or 1 stay so. A rare category stays small.

    The first `numbers` inputs are scaled whatever their values.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, data: mlgym.DataSpec, numbers: NonNegativeInt = 0) -> None:
        super().__init__()
        self.numbers = numbers
        self.register_buffer("mean", torch.zeros(data.shape))
        self.register_buffer("deviation", torch.ones(data.shape))

    def fit(self, batches: Iterable[Tensor]) -> None:
        x = torch.cat(list(batches)).to(self.mean.dtype)
        flag, deviation = ((x == 0) | (x == 1)).all(0), x.std(0, correction=0)
        flag[..., : self.numbers] = False
        self.mean.copy_(x.mean(0).masked_fill(flag, 0))
        self.deviation.copy_(deviation.masked_fill(flag | (x == x[0]).all(0), 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.deviation

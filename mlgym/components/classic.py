"""The original's ways of naming an output, scaling a gradient, scheduling a rate and encoding columns."""

from collections.abc import Iterable
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from mlgym.components.loss_terms import Composed
from mlgym.components.preprocess import Standardize
from mlgym.core.batch import Batch, Predictions
from mlgym.core.registry import register
from mlgym.data.source import DataSpec


@register("loss", "classic_summed")
class Summed(Composed):
    """A `loss` with the gradient of its sum over the batch. Its reported value stays the mean."""

    def __init__(self, loss: Any) -> None:
        super().__init__([loss])

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        losses = self.total(predictions, batch)
        return losses.detach() + (losses - losses.detach()) * len(batch.y)


@register("post_processor", "classic_output")
def output(predictions: Predictions, name: str) -> Predictions:
    """Publishes a model's bare output as `name`, unless the model does so itself."""
    return {name: predictions["logits"]} if name not in predictions and "logits" in predictions else {}


@register("scheduler", "classic_lambda")
def lambda_lr(optimizer: Optimizer, lr_lambda: Any) -> lr_scheduler.LambdaLR:
    """torch's LambdaLR, with a function that is injected."""
    if not callable(lr_lambda):
        raise ValueError("`lr_lambda` must be an injected function of the epoch.")
    return lr_scheduler.LambdaLR(optimizer, lr_lambda)


@register("preprocess", "classic_encode")
class Encode(nn.Module):
    """Standardizes the `continuous` columns, and gives each value in a `categorical` one a 0/1 column in its place."""

    source: Tensor  # for each output, the column that it reads
    category: Tensor  # and the value that it stands for, or NaN where it passes a number on

    def __init__(self, data: DataSpec, categorical: list[NonNegativeInt], continuous: list[NonNegativeInt]) -> None:
        super().__init__()
        named = categorical + continuous
        if len(data.shape) != 1 or max(named, default=0) >= data.n_features or len(set(named)) < len(named):
            raise ValueError(f"Name each column once, by its position in a flat sample. Samples are {data.shape}.")
        self.categorical, self.width = categorical, data.n_features
        self.scaler = Standardize(data)
        self.scaler.categorical = sorted(set(range(self.width)) - set(continuous))  # which it leaves as they are
        self.register_buffer("source", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("category", torch.zeros(0))

    def fit(self, batches: Iterable[Tensor]) -> None:
        self.scaler.fit(batches)
        seen = torch.cat([batch[:, self.categorical] for batch in batches]).to(self.category)
        outputs = [self.category.new_full((1,), torch.nan)] * self.width
        for column, values in zip(self.categorical, seen.T, strict=True):
            outputs[column] = values.unique()
        self.source = torch.repeat_interleave(torch.tensor([len(own) for own in outputs]))
        self.category = torch.cat(outputs)

    def forward(self, x: Tensor) -> Tensor:
        values = self.scaler(x).gather(1, self.source.expand(x.shape[0], -1))
        return torch.where(self.category.isnan(), values, values == self.category)
